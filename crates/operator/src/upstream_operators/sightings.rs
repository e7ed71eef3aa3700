//! Tracks the running upstream operators from their pods and Leases. No I/O and no clock.

use std::collections::BTreeMap;

use diagnose::installation::{KindFlags, Product};
use jiff::{SignedDuration, Timestamp};
use model::kind::Kind;
use text::some_of;

use super::signal::Signal;

/// How long a sighting outlives its object. This covers the gap between a Deployment's old pod and
/// its new one.
const LINGER: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UpstreamOperator {
    pub product: Product,
    /// Such as `Pod ray-system/kuberay-operator-5d8f`.
    pub seen_as: String,
    /// The namespaces that it watches. Empty means all.
    pub namespaces: Vec<String>,
    pub kinds: KindFlags,
}

impl UpstreamOperator {
    pub fn serves(&self, kind: Kind, namespace: &str) -> bool {
        let watches =
            self.namespaces.is_empty() || self.namespaces.iter().any(|it| it == namespace);
        watches && self.product.knows(kind) && self.kinds.allow(kind)
    }

    /// An empty `scope` means all namespaces.
    pub fn serves_all_of(&self, scope: &[String]) -> bool {
        self.namespaces.is_empty()
            || (!scope.is_empty() && scope.iter().all(|it| self.namespaces.contains(it)))
    }

    /// Restricts the operator to `scope`, where empty means all. `None` if they do not overlap.
    pub fn within(mut self, scope: &[String]) -> Option<UpstreamOperator> {
        if self.namespaces.is_empty() {
            self.namespaces = scope.to_vec();
        } else if !scope.is_empty() {
            self.namespaces.retain(|namespace| scope.contains(namespace));
            self.namespaces.first()?;
        }
        Some(self)
    }

    pub fn summary(&self) -> String {
        let scope = if self.namespaces.is_empty() {
            "all namespaces".to_owned()
        } else {
            some_of(&self.namespaces)
        };
        format!("{} is running, so its workloads in {scope} are left to it", self.product)
    }

    pub fn fix(&self) -> &'static str {
        "Scale its Deployment to zero, and Heliostat takes over; running pods are not affected. If it serves other \
         workloads than these, pass --ignore-upstream-operators."
    }
}

/// The object that shows that an upstream operator runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectRef {
    pub signal: Signal,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct Sighting {
    /// Absent for an upstream operator that serves none of our workloads.
    pub operator: Option<UpstreamOperator>,
    /// When the sighting expires, unless the object is seen again.
    pub until: Option<Timestamp>,
}

#[derive(Default)]
pub struct Sightings(BTreeMap<ObjectRef, Sighting>);

impl Sightings {
    pub fn operators(&self) -> impl Iterator<Item = &UpstreamOperator> {
        self.0.values().flat_map(|sighting| &sighting.operator)
    }

    /// Records a sighting. A pod overrides a Lease in the same namespace, because only the pod
    /// shows which namespaces the operator watches.
    pub fn saw(&mut self, object: ObjectRef, sighting: Sighting) {
        let is_beside = |other: &ObjectRef, signal| {
            other.signal == signal && other.namespace == object.namespace
        };
        match object.signal {
            Signal::Pod(product) => {
                self.0.retain(|other, _| !is_beside(other, Signal::Lease(product)))
            }
            Signal::Lease(product)
                if self.0.keys().any(|other| is_beside(other, Signal::Pod(product))) =>
            {
                return;
            }
            Signal::Lease(_) => {}
        }
        self.0.insert(object, sighting);
    }

    pub fn lost(&mut self, is_gone: impl Fn(&ObjectRef) -> bool, now: Timestamp) {
        let end = now.saturating_add(LINGER).unwrap_or(now);
        for (_, sighting) in self.0.iter_mut().filter(|(object, _)| is_gone(object)) {
            sighting.until = Some(sighting.until.map_or(end, |until| until.min(end)));
        }
    }

    /// Drops the expired sightings, and returns when the next one expires.
    pub fn forget_lapsed(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.0.retain(|_, sighting| sighting.until.is_none_or(|until| until > now));
        self.0.values().filter_map(|sighting| sighting.until).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn kuberay(namespaces: &[&str]) -> UpstreamOperator {
        let namespaces = namespaces.iter().map(ToString::to_string).collect();
        UpstreamOperator {
            product: Product::KubeRay,
            seen_as: String::new(),
            namespaces,
            kinds: KindFlags::default(),
        }
    }

    fn see(
        sightings: &mut Sightings,
        signal: Signal,
        operator: Option<UpstreamOperator>,
        until: Option<i64>,
    ) {
        let object = ObjectRef { signal, namespace: "ray-system".to_owned(), name: "a".to_owned() };
        sightings.saw(object, Sighting { operator, until: until.map(at) });
    }

    #[test]
    fn an_operator_counts_only_where_it_overlaps() {
        let ours = ["a", "b"].map(str::to_owned);
        assert_eq!(kuberay(&[]).within(&ours), Some(kuberay(&["a", "b"])));
        assert_eq!(kuberay(&["b", "c"]).within(&ours), Some(kuberay(&["b"])));
        assert_eq!(kuberay(&["c"]).within(&ours), None);
        assert_eq!(kuberay(&["c"]).within(&[]), Some(kuberay(&["c"])));
        assert!(kuberay(&[]).serves_all_of(&[]) && kuberay(&["b", "a"]).serves_all_of(&ours));
        let operator = kuberay(&["a"]);
        assert!(!operator.serves_all_of(&[]) && !operator.serves_all_of(&ours));
        assert!(
            operator.serves(Kind::RAY_JOB, "a")
                && !operator.serves(Kind::RAY_JOB, "b")
                && !operator.serves(Kind::TF_JOB, "a")
        );
    }

    #[test]
    fn a_pod_counts_a_little_longer_than_it_exists() {
        let mut sightings = Sightings::default();
        see(&mut sightings, Signal::Pod(Product::KubeRay), Some(kuberay(&[])), None);
        assert_eq!(sightings.forget_lapsed(at(100)), None);
        sightings.lost(|_| true, at(100));
        sightings.lost(|_| true, at(102));
        assert_eq!(
            (sightings.forget_lapsed(at(102)), sightings.operators().count()),
            (Some(at(103)), 1)
        );
        assert_eq!((sightings.forget_lapsed(at(103)), sightings.operators().count()), (None, 0));
    }

    #[test]
    fn a_lease_counts_only_without_a_pod_beside_it() {
        let mut sightings = Sightings::default();
        see(&mut sightings, Signal::Lease(Product::KubeRay), Some(kuberay(&[])), Some(15));
        assert_eq!(sightings.operators().count(), 1);
        see(&mut sightings, Signal::Pod(Product::KubeRay), None, None);
        see(&mut sightings, Signal::Lease(Product::KubeRay), Some(kuberay(&[])), Some(17));
        assert_eq!(sightings.operators().count(), 0);
    }
}
