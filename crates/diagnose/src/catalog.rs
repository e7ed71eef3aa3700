//! The kinds that this release serves. Manifests and installed CRDs are checked against them.

use model::kind::Kind;
use serde_json::{Value, json};

use crate::read::crd::Crd;
use crate::read::json::decode;

pub struct Catalog {
    entries: Vec<Entry>,
    children: Vec<Kind>,
}

struct Entry {
    kind: Kind,
    /// The storage version's schema, with a schema for `metadata` added.
    schema: Value,
    served_api_versions: Vec<String>,
}

impl Catalog {
    /// Takes each workload kind with its CRD, and the kinds of their children.
    pub fn new(workloads: impl IntoIterator<Item = (Kind, Value)>, children: Vec<Kind>) -> Catalog {
        let entry = |(kind, mut crd): (Kind, Value)| {
            let served =
                decode::<Crd>(&crd).spec.versions.into_iter().filter(|version| version.served);
            let served_api_versions =
                served.map(|version| format!("{}/{}", kind.group(), version.name)).collect();
            let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
            schema["properties"]["metadata"] = metadata_schema();
            // The API server ignores a status that is sent with the object.
            schema["properties"]["status"] = json!({});
            Entry { kind, schema, served_api_versions }
        };
        Catalog { entries: workloads.into_iter().map(entry).collect(), children }
    }

    pub(crate) fn workloads(&self) -> impl Iterator<Item = Kind> + Clone {
        self.entries.iter().map(|entry| entry.kind)
    }

    /// The workload kinds, and then the kinds of their children.
    pub(crate) fn all_kinds(&self) -> impl Iterator<Item = Kind> {
        self.workloads().chain(self.children.iter().copied())
    }

    /// Null for a kind that is not a workload.
    pub(crate) fn schema(&self, kind: Kind) -> &Value {
        self.entries
            .iter()
            .find(|entry| entry.kind == kind)
            .map_or(&Value::Null, |entry| &entry.schema)
    }

    /// The workload kind that is served under exactly this version and name.
    pub(crate) fn served_as(&self, api_version: &str, name: &str) -> Option<Kind> {
        let mut named = self.entries.iter().filter(|entry| entry.kind.name() == name);
        named
            .find(|entry| entry.served_api_versions.iter().any(|served| served == api_version))
            .map(|entry| entry.kind)
    }
}

/// A CRD has no schema for `metadata`, which the API server validates itself.
fn metadata_schema() -> Value {
    let string = json!({"type": "string"});
    let map = json!({"type": "object", "additionalProperties": string});
    json!({"type": "object", "properties": {
        "name": string, "generateName": string, "namespace": string,
        "labels": map, "annotations": map,
        "finalizers": {"type": "array", "items": string}, "ownerReferences": {"type": "array"},
        "uid": {}, "resourceVersion": {}, "generation": {}, "selfLink": {}, "managedFields": {},
        "creationTimestamp": {}, "deletionTimestamp": {}, "deletionGracePeriodSeconds": {},
    }})
}
