//! RayService.

pub(crate) fn crd() -> Option<serde_json::Value> {
    None
}
