//! Fields that the API accepts and this release does not act on.

use super::cluster::RayClusterSpec;
use super::keys;
use super::options::{AuthMode, UpgradeType};
use crate::meta::Meta;

#[derive(Debug, PartialEq)]
pub struct Unsupported {
    pub path: String,
    /// What the cluster lacks as a result.
    pub feature: &'static str,
    /// Running without it would expose the cluster or lose its state, so no pod is created.
    pub blocks: bool,
}

impl RayClusterSpec {
    /// The unsupported fields in use, those that block first. `path` is where this spec stands in its object.
    pub fn unsupported(&self, path: &str, meta: &Meta) -> Vec<Unsupported> {
        let field = |name: &str| format!("{path}.{name}");
        let authenticates = self.auth_options.as_ref().is_some_and(|auth| auth.mode != Some(AuthMode::Disabled));
        let encrypts = self.tls_options.as_ref().is_some_and(|tls| tls.enabled);
        let recreates = self.upgrade_strategy.as_ref().is_some_and(|it| it.r#type == Some(UpgradeType::Recreate));
        let annotation = crate::annotations::path(keys::FAULT_TOLERANT);
        let fields = [
            (authenticates, field("authOptions"), "token authentication", true),
            (encrypts, field("tlsOptions"), "mutual TLS", true),
            (self.network_policy.is_some(), field("networkPolicy"), "network isolation", true),
            (self.gcs_fault_tolerance_options.is_some(), field("gcsFaultToleranceOptions"), "fault tolerance", true),
            (meta.annotation_is_true(keys::FAULT_TOLERANT), annotation, "fault tolerance", true),
            (self.enable_in_tree_autoscaling, field("enableInTreeAutoscaling"), "autoscaling", false),
            (recreates, field("upgradeStrategy"), "replacing pods when the spec changes", false),
            (self.history_server_options.is_some(), field("historyServerOptions"), "the history collector", false),
        ];
        let in_use = fields.into_iter().filter(|(is_used, ..)| *is_used);
        in_use.map(|(_, path, feature, blocks)| Unsupported { path, feature, blocks }).collect()
    }

    pub fn is_blocked(&self, meta: &Meta) -> bool {
        self.unsupported("spec", meta).iter().any(|field| field.blocks)
    }
}
