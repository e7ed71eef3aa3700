//! The JobSet CRD. Its defaults and CEL rules replace the upstream controller's webhooks.

use serde_json::{Value, json};

use super::spec::JobSetSpec;
use super::validate::MOST_REPLICATED_JOBS;
use crate::crd::{Column, WHY, require, require_unchanged, without_categories};

const COLUMNS: [Column; 6] = [
    Column::new("TerminalState", "string", ".status.terminalState"),
    Column::new("Restarts", "string", ".status.restarts"),
    Column::new("Completed", "string", r#".status.conditions[?(@.type=="Completed")].status"#),
    Column::new("Suspended", "string", ".spec.suspend"),
    Column::new("Age", "date", ".metadata.creationTimestamp"),
    WHY,
];

pub fn crd() -> Value {
    let mut crd = without_categories(crate::crd::of::<JobSetSpec>(&COLUMNS));
    let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    for field in ["network", "successPolicy", "failurePolicy", "startupPolicy", "managedBy"] {
        require_unchanged(spec, field);
    }
    restrict_jobs(&mut spec["properties"]["replicatedJobs"]);
    crd
}

/// Templates are not compared. A typed client, such as Kueue, respells their quantities.
fn restrict_jobs(jobs: &mut Value) {
    jobs["maxItems"] = json!(MOST_REPLICATED_JOBS);
    let same_names = "self.map(job, job.name) == oldSelf.map(job, job.name)";
    require(jobs, same_names, "replicated jobs cannot be added, removed or reordered");
    let job = &mut jobs["items"];
    require_unchanged(job, "replicas");
    require_unchanged(job, "dependsOn");
    let spec = &mut job["properties"]["template"]["properties"]["spec"]["properties"];
    spec["completionMode"]["default"] = json!("Indexed");
    let pod = &mut spec["template"]["properties"]["spec"]["properties"];
    pod["restartPolicy"]["default"] = json!("OnFailure");
}
