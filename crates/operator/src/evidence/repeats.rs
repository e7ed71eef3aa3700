//! Paces the queries that are repeated for as long as a workload is stuck. Each repeat costs a
//! request and two reconciles, and thousands of workloads can be stuck at once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

/// Ten repeats a second, which the tenants share equally.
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
        let turns = u32::try_from(Arc::strong_count(&share) * tenants.len()).unwrap_or(u32::MAX);
        Repeat { interval: SPACING.saturating_mul(turns).min(LONGEST_INTERVAL), _share: share }
    }
}
