//! Paces the queries that are repeated for as long as a workload is stuck. Each repeat costs a
//! request and two reconciles, and thousands of workloads can be stuck at once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

/// Up to ten repeats a second, none waits. Beyond that, a tenant keeps an equal share of the ten.
const SPACING: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Repeats {
    tenants: Mutex<HashMap<String, Weak<()>>>,
}

/// A query that waits for its next repeat. It counts against its tenant until it is dropped.
pub struct Repeat {
    pub interval: Duration,
    _share: Arc<()>,
}

impl Repeats {
    pub fn add(&self, tenant: &str) -> Repeat {
        let mut tenants = self.tenants.lock();
        tenants.retain(|_, share| share.strong_count() > 0);
        let share = tenants.get(tenant).and_then(Weak::upgrade).unwrap_or_default();
        tenants.insert(tenant.to_owned(), Arc::downgrade(&share));
        let all: usize = tenants.values().map(Weak::strong_count).sum();
        let turns = all.min(Arc::strong_count(&share) * tenants.len());
        let turns = u32::try_from(turns).unwrap_or(u32::MAX);
        Repeat { interval: SPACING.saturating_mul(turns).min(LONGEST_INTERVAL), _share: share }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_tenants_cost_a_larger_one_only_the_repeats_that_they_make() {
        let repeats = Repeats::default();
        let small: Vec<_> = (0..40).map(|tenant| repeats.add(&tenant.to_string())).collect();
        let larger: Vec<_> = (0..24).map(|_| repeats.add("larger")).collect();
        assert_eq!(larger[23].interval, 64 * SPACING);
        drop((small, larger));
        assert_eq!(repeats.add("larger").interval, SPACING);
    }
}
