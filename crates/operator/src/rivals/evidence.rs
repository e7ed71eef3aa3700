//! What gives an upstream operator away, and how far that is believed. No I/O and no clock.
//!
//! Any tenant can label a pod or name a Lease. Neither must be enough to stop the workloads of others.

use diagnose::installation::{Operator, Product};
use jiff::{SignedDuration, Timestamp};
use model::kind::Kind;
use serde_json::{Value, json};

use super::sightings::{Place, Rival};

/// A Lease does not tell what its holder watches. In these namespaces it is taken to be all; elsewhere, its own.
const HOMES: [&str; 5] = ["kube-system", "kubeflow", "kuberay-operator", "kuberay-system", "ray-system"];
/// As both upstreams set it.
const LEASE_DURATION: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trace {
    Pod(Product),
    /// For an operator whose pod has other labels, or that runs outside the cluster.
    Lease(Product),
}

impl Trace {
    /// The server does the filtering, so other pods and Leases cost nothing.
    pub fn path(self, namespace: Option<&str>) -> String {
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        match self {
            Trace::Pod(product) => {
                let (key, value) = product.pod_label();
                format!("/api/v1{scope}/pods?labelSelector={key}%3D{value}")
            }
            Trace::Lease(product) => {
                let name = product.lease();
                format!("/apis/coordination.k8s.io/v1{scope}/leases?fieldSelector=metadata.name%3D{name}")
            }
        }
    }

    pub fn place(self, object: &Value) -> Place {
        let field = |name| object["metadata"][name].as_str().unwrap_or_default().to_owned();
        Place { trace: self, namespace: field("namespace"), name: field("name") }
    }

    /// `None` if the object shows no running operator.
    pub fn claim(self, object: &Value, now: Timestamp) -> Option<Claim> {
        let Place { namespace, name, .. } = self.place(object);
        match self {
            Trace::Pod(product) => {
                let has_ended = matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
                let is_upstream = |it: &Operator| it.product == product && !has_ended;
                let Operator { watched, switched_off, account, .. } = Operator::of_pod(object).filter(is_upstream)?;
                let seen_as = format!("Pod {namespace}/{name}");
                let rival = Rival { product, seen_as, namespaces: watched, switched_off };
                Some(Claim { rival, account: Some(Account { user: account, namespace }), until: None })
            }
            Trace::Lease(product) => {
                object["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?;
                let renewed: Timestamp = object["spec"]["renewTime"].as_str()?.parse().ok()?;
                let until = renewed.min(now).checked_add(LEASE_DURATION).ok().filter(|until| *until > now)?;
                let seen_as = format!("Lease {namespace}/{name}");
                let namespaces = if HOMES.contains(&&*namespace) { Vec::new() } else { vec![namespace] };
                let rival = Rival { product, seen_as, namespaces, switched_off: Vec::new() };
                Some(Claim { rival, account: None, until: Some(until) })
            }
        }
    }
}

/// What an object says of itself.
pub struct Claim {
    pub rival: Rival,
    /// A pod is believed only where this may do an operator's work.
    pub account: Option<Account>,
    pub until: Option<Timestamp>,
}

pub struct Account {
    user: String,
    pub namespace: String,
}

impl Account {
    /// Asks whether it may write a status, which users' own roles seldom allow. An empty namespace means all.
    pub fn review(&self, rival: &Rival, namespace: &str) -> Value {
        let is_its = |kind: &Kind| rival.product.knows(*kind) && !rival.switched_off.contains(kind);
        let kind = Kind::ALL.into_iter().find(is_its).unwrap_or(Kind::RAY_CLUSTER);
        let groups =
            ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{}", self.namespace)];
        let attributes = json!({
            "namespace": namespace,
            // Upstream's roles have this verb, and so has ours, which replaces them in an upgrade of the release.
            "verb": "patch",
            "group": kind.group(),
            "resource": kind.plural(),
            "subresource": "status",
        });
        json!({"spec": {"user": self.user, "groups": groups, "resourceAttributes": attributes}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_pod_claims_what_its_flags_say_until_it_has_ended() {
        let claim = |image: &str, phase: &str| {
            let operator = json!({"image": image, "args": ["--namespace=a", "--enable-scheme=tfjob"]});
            let pod = json!({"spec": {"containers": [{"name": "istio-proxy"}, operator]}, "status": {"phase": phase}});
            Trace::Pod(Product::TrainingOperator).claim(&pod, at(0)).map(|claim| claim.rival)
        };
        let rival = claim("kubeflow/training-operator:v1", "Pending").unwrap();
        assert!(rival.serves(Kind::TF_JOB, "a") && !rival.serves(Kind::TF_JOB, "b") && !rival.serves(Kind::MPI_JOB, "a"));
        assert_eq!(claim("kubeflow/training-operator:v1", "Failed"), None);
        assert_eq!(claim("example.com/heliostat:1", "Running"), None);
    }

    #[test]
    fn a_lease_claims_a_bounded_time_and_in_a_tenants_namespace_only_that() {
        let claim = |namespace: &str, renewed| {
            let spec = json!({"holderIdentity": "a", "renewTime": at(renewed)});
            let claim = Trace::Lease(Product::KubeRay)
                .claim(&json!({"metadata": {"namespace": namespace}, "spec": spec}), at(100));
            claim.map(|claim| (claim.rival.namespaces, claim.until.unwrap().as_second()))
        };
        assert_eq!(claim("ray-system", 99), Some((vec![], 114)));
        assert_eq!(claim("team", 9999), Some((vec!["team".to_owned()], 115)));
        assert_eq!(claim("ray-system", 85), None);
    }
}
