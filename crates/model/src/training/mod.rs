//! The `kubeflow.org` kinds.

pub(crate) fn crds() -> Vec<serde_json::Value> {
    Vec::new()
}
