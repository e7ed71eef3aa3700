//! RBAC for Ray's autoscaler, which scales its own cluster and reads pods.

use model::kind::Kind;
use model::ray::cluster::RayCluster;
use model::ray::{keys, names};
use serde_json::json;

use super::{ClusterPlan, Observed, metadata};
use crate::Child;
use crate::ray::pod::sidecars::own_account;

/// Returns whether the ServiceAccount, Role and RoleBinding exist.
pub fn grant(cluster: &RayCluster, head: &str, seen: &Observed, plan: &mut ClusterPlan) -> bool {
    if !cluster.spec.enable_in_tree_autoscaling {
        return true;
    }
    let name = names::namesake(&cluster.meta.name);
    let child = |kind: Kind, fields| {
        Child::without_spec(cluster, kind, kind.name(), metadata(cluster, name.clone()), fields)
    };
    let mut rules = vec![
        json!({"apiGroups": ["ray.io"], "resources": ["rayclusters"], "resourceNames": [cluster.meta.name], "verbs": ["get", "patch"]}),
        // Old Ray releases annotate the head pod to get a fresh resource version.
        json!({"apiGroups": [""], "resources": ["pods"], "resourceNames": [head], "verbs": ["patch"]}),
        // RBAC cannot restrict a list by label, and a get reveals no more than a list. This rule
        // names no pod, since after a rollback KubeRay would never update the Role.
        json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}),
    ];
    if cluster.meta.annotation(keys::RESIZE_IN_PLACE).is_some() {
        rules.push(json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"]}));
        rules.push(json!({"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]}));
    }
    let account = own_account(cluster);
    let binding = json!({
        "roleRef": {"apiGroup": Kind::ROLE.group(), "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account.unwrap_or(&name), "namespace": cluster.meta.namespace}],
    });
    let has_account =
        account.is_some() || seen.ensure(child(Kind::SERVICE_ACCOUNT, json!({})), plan);
    // Bind only after we own the Role. An existing Role of that name could grant anything.
    seen.create_or_update(child(Kind::ROLE, json!({"rules": rules})), plan)
        && seen.create_or_update(child(Kind::ROLE_BINDING, binding), plan)
        && has_account
}
