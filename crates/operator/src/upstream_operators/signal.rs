//! The pods and Leases that show that an upstream operator runs. No I/O and no clock.
//!
//! Any tenant can label a pod or name a Lease. Neither must be enough to stop the workloads of
//! others.

use client::{ListQuery, Versioned};
use diagnose::installation::{KindFlags, Operator, OperatorPod, Product};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use model::kind::Kind;
use model::meta::Meta;
use model::workload::Stored;

use super::sightings::{ObjectRef, UpstreamOperator};

/// A Lease does not show what its holder watches. The holder of a Lease in one of these namespaces
/// is assumed to watch all namespaces, and any other holder only the Lease's namespace.
const HOMES: [&str; 8] = [
    "jobset-system",
    "kube-system",
    "kubeflow",
    "kubeflow-system",
    "kuberay-operator",
    "kuberay-system",
    "mpi-operator",
    "ray-system",
];
/// The duration that all upstream operators use.
const LEASE_DURATION: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Pod(Product),
    /// For an operator whose pod has other labels, or that runs outside the cluster.
    Lease(Product),
}

/// One pod or Lease, reduced to what it claims.
pub struct Candidate {
    pub object: ObjectRef,
    resource_version: String,
    /// `None` if the object shows no running operator.
    pub claim: Option<Claim>,
}

/// The operator that a pod or Lease claims to be, before any access review.
pub struct Claim {
    pub operator: UpstreamOperator,
    /// A pod's service account. The claim holds only where this account may write workloads'
    /// status.
    pub account: Option<String>,
    pub until: Option<Timestamp>,
}

impl Versioned for Candidate {
    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}

impl Signal {
    /// The server does the filtering, so other pods and Leases cost nothing.
    pub fn query(self, namespace: Option<&str>) -> ListQuery {
        let query = match self {
            Signal::Pod(product) => {
                let (key, value) = product.pod_label();
                ListQuery::new(Kind::POD, namespace, &format!("{key}={value}"))
            }
            Signal::Lease(product) => {
                let fields = Some(format!("metadata.name={}", product.lease()));
                ListQuery { fields, ..ListQuery::new(Kind::LEASE, namespace, "") }
            }
        };
        ListQuery { allows_stale: true, ..query }
    }

    /// An object whose spec cannot be decoded claims nothing. Failing would let any tenant break
    /// the watch.
    pub fn decode(self, json: &str, now: Timestamp) -> serde_json::Result<Candidate> {
        let Meta { namespace, name, resource_version, .. } =
            serde_json::from_str::<Stored>(json)?.meta;
        let object = ObjectRef { signal: self, namespace: namespace.into(), name };
        let claim = match self {
            Signal::Pod(product) => {
                serde_json::from_str(json).ok().and_then(|pod| pod_claim(product, &object, &pod))
            }
            Signal::Lease(product) => serde_json::from_str(json)
                .ok()
                .and_then(|it| lease_claim(product, &object, it, now)),
        };
        Ok(Candidate { object, resource_version, claim })
    }
}

fn pod_claim(product: Product, object: &ObjectRef, pod: &OperatorPod) -> Option<Claim> {
    let Operator { watched, kinds, account, .. } =
        Operator::of_pod(pod).filter(|it| it.product == product)?;
    let seen_as = format!("Pod {}/{}", object.namespace, object.name);
    let operator = UpstreamOperator { product, seen_as, namespaces: watched, kinds };
    Some(Claim { operator, account: Some(account), until: None })
}

fn lease_claim(
    product: Product,
    object: &ObjectRef,
    lease: Lease,
    now: Timestamp,
) -> Option<Claim> {
    let (spec, namespace) = (lease.spec?, &object.namespace);
    spec.holder_identity.filter(|holder| !holder.is_empty())?;
    let until = spec
        .renew_time?
        .0
        .min(now)
        .checked_add(LEASE_DURATION)
        .ok()
        .filter(|until| *until > now)?;
    let seen_as = format!("Lease {namespace}/{}", object.name);
    let namespaces =
        if HOMES.contains(&&**namespace) { Vec::new() } else { vec![namespace.clone()] };
    let operator = UpstreamOperator { product, seen_as, namespaces, kinds: KindFlags::default() };
    Some(Claim { operator, account: None, until: Some(until) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_pod_claims_what_its_flags_say_until_it_has_ended() {
        let claim = |image: &str, phase: &str| {
            let operator =
                json!({"image": image, "args": ["--namespace=a", "--enable-scheme=tfjob"]});
            let pod = json!({"spec": {"containers": [{"name": "istio-proxy"}, operator]}, "status": {"phase": phase}});
            Signal::Pod(Product::TrainingOperator)
                .decode(&pod.to_string(), at(0))
                .unwrap()
                .claim
                .map(|claim| claim.operator)
        };
        let operator = claim("kubeflow/training-operator:v1", "Pending").unwrap();
        assert!(
            operator.serves(Kind::TF_JOB, "a")
                && !operator.serves(Kind::TF_JOB, "b")
                && !operator.serves(Kind::MPI_JOB, "a")
        );
        assert_eq!(claim("kubeflow/training-operator:v1", "Failed"), None);
        assert_eq!(claim("example.com/heliostat:1", "Running"), None);
    }

    #[test]
    fn a_lease_claims_a_bounded_time_and_in_a_tenants_namespace_only_that() {
        let claim = |namespace: &str, renewed| {
            let spec = json!({"holderIdentity": "a", "renewTime": at(renewed)});
            let claim = Signal::Lease(Product::KubeRay)
                .decode(
                    &json!({"metadata": {"namespace": namespace}, "spec": spec}).to_string(),
                    at(100),
                )
                .unwrap()
                .claim;
            claim.map(|claim| (claim.operator.namespaces, claim.until.unwrap().as_second()))
        };
        assert_eq!(claim("ray-system", 99), Some((vec![], 114)));
        assert_eq!(claim("team", 9999), Some((vec!["team".to_owned()], 115)));
        assert_eq!(claim("ray-system", 85), None);
    }
}
