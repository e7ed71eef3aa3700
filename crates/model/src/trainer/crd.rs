//! The CRDs of TrainJob and the runtimes.

use serde_json::{Value, json};

use super::MANAGER;
use super::spec::TrainJobSpec;
use crate::crd::{Column, WHY, require, require_unchanged, without_categories};

const STATE: Column = Column::new("State", "string", ".status.conditions[-1:].type");
const AGE: Column = Column::new("Age", "date", ".metadata.creationTimestamp");

/// The fields of a patch that the JobSet takes only when it is created.
const FIXED_FIELDS: [&str; 6] = [
    "serviceAccountName",
    "volumes",
    "initContainers",
    "containers",
    "imagePullSecrets",
    "securityContext",
];

pub fn train_job() -> Value {
    let mut crd = without_categories(crate::crd::of::<TrainJobSpec>(&[STATE, AGE, WHY]));
    let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    for field in ["runtimeRef", "trainer", "initializer", "activeDeadlineSeconds", "managedBy"] {
        require_unchanged(spec, field);
    }
    let fields = &mut spec["properties"];
    fields["suspend"]["default"] = json!(false);
    fields["managedBy"]["default"] = json!(MANAGER);
    fields["managedBy"]["enum"] = json!([MANAGER, "kueue.x-k8s.io/multikueue"]);
    let patch = &mut fields["runtimePatches"]["items"];
    let jobs = property(patch, "trainingRuntimeSpec.template.spec.replicatedJobs");
    jobs["x-kubernetes-list-type"] = json!("map");
    jobs["x-kubernetes-list-map-keys"] = json!(["name"]);
    let pod = property(&mut jobs["items"], "template.spec.template.spec");
    for field in FIXED_FIELDS {
        let schema = &mut pod["properties"][field];
        // The API server rejects a CEL rule over an unbounded value.
        match schema["type"].as_str() {
            Some("array") => schema["maxItems"] = json!(128),
            Some("string") => schema["maxLength"] = json!(253),
            _ => {}
        }
        require(schema, "self == oldSelf", "is immutable");
    }
    crd
}

/// A runtime has no status.
pub fn runtime(crd: Value) -> Value {
    let mut crd = without_categories(crd);
    let version = &mut crd["spec"]["versions"][0];
    version.as_object_mut().map(|fields| fields.remove("subresources"));
    let fields = &mut version["schema"]["openAPIV3Schema"]["properties"];
    fields.as_object_mut().map(|fields| fields.remove("status"));
    crd
}

fn property<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(schema, |schema, field| &mut schema["properties"][field])
}
