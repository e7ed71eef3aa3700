//! The `ray.io` kinds.

pub mod auth;
pub mod cluster;
pub mod cluster_status;
pub mod cron_job;
pub mod dashboard;
pub mod drift;
pub mod job;
pub mod job_status;
pub mod keys;
pub mod names;
pub mod node;
pub mod options;
pub mod release;
pub mod schedule;
pub mod service;
pub mod lifecycle;
pub(crate) mod validate;

use schemars::Schema;
use serde_json::json;

/// The `managedBy` value that means this operator.
pub const MANAGER: &str = "ray.io/kuberay-operator";

pub(crate) fn managed_by_rules(schema: &mut Schema) {
    let managers = format!("['{MANAGER}', 'kueue.x-k8s.io/multikueue']");
    let rules = json!([
        {"rule": "self == oldSelf", "message": "the managedBy field is immutable"},
        {"rule": format!("self in {managers}"), "message": format!("managedBy must be one of {managers}")},
    ]);
    schema.insert("x-kubernetes-validations".to_owned(), rules);
}
