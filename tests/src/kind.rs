//! Where objects live in the API.

use serde_json::Value;

use crate::Json;

/// An API version and a plural.
#[derive(Clone, Copy, Debug)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

pub const CERTIFICATE: Kind = Kind("cert-manager.io/v1", "certificates");
pub const CONFIG_MAP: Kind = Kind("v1", "configmaps");
pub const EVENT: Kind = Kind("v1", "events");
pub const INGRESS: Kind = Kind("networking.k8s.io/v1", "ingresses");
pub const JOB: Kind = Kind("batch/v1", "jobs");
pub const JOB_SET: Kind = Kind("jobset.x-k8s.io/v1alpha2", "jobsets");
pub const LEASE: Kind = Kind("coordination.k8s.io/v1", "leases");
pub const MPI_JOB_V2: Kind = Kind("kubeflow.org/v2beta1", "mpijobs");
pub const NETWORK_POLICY: Kind = Kind("networking.k8s.io/v1", "networkpolicies");
pub const POD: Kind = Kind("v1", "pods");
pub const PYTORCH_JOB: Kind = Kind("kubeflow.org/v1", "pytorchjobs");
pub const RAY_CLUSTER: Kind = Kind("ray.io/v1", "rayclusters");
pub const RAY_CRON_JOB: Kind = Kind("ray.io/v1", "raycronjobs");
pub const RAY_JOB: Kind = Kind("ray.io/v1", "rayjobs");
pub const RAY_SERVICE: Kind = Kind("ray.io/v1", "rayservices");
pub const RESOURCE_QUOTA: Kind = Kind("v1", "resourcequotas");
pub const ROLE: Kind = Kind("rbac.authorization.k8s.io/v1", "roles");
pub const RUN: Kind = Kind("heliostat.dev/v1alpha1", "runs");
pub const RUN_LOG: Kind = Kind("heliostat.dev/v1alpha1", "runlogs");
pub const SECRET: Kind = Kind("v1", "secrets");
pub const SERVICE: Kind = Kind("v1", "services");
pub const SERVICE_ACCOUNT: Kind = Kind("v1", "serviceaccounts");
pub const TRAINING_RUNTIME: Kind = Kind("trainer.kubeflow.org/v1alpha1", "trainingruntimes");
pub const TRAIN_JOB: Kind = Kind("trainer.kubeflow.org/v1alpha1", "trainjobs");

impl Kind<'_> {
    pub fn path(self, namespace: &str) -> String {
        let Kind(version, plural) = self;
        format!(
            "/{}/{version}/namespaces/{namespace}/{plural}",
            if version == "v1" { "api" } else { "apis" }
        )
    }
}

pub fn collection_of(manifest: &Value, namespace: &str) -> String {
    let kind = manifest.text("/kind").to_lowercase();
    let plural = if kind.ends_with('s') { kind + "es" } else { kind + "s" };
    Kind(manifest.text("/apiVersion"), &plural.replace("policys", "policies")).path(namespace)
}
