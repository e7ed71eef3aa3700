//! The names of Ray objects' children. They match KubeRay's names wherever those are valid.

use super::keys::NodeType;
use crate::names::{derive, is_label_value, is_service_name, is_subdomain, with_digest};

pub fn head_pod(cluster: &str, suffix: Option<&str>) -> String {
    pod(cluster, &suffix.map_or("-head".to_owned(), |suffix| format!("-head-{suffix}")))
}

pub fn worker_pod(cluster: &str, group: &str, suffix: &str) -> String {
    pod(&format!("{cluster}-{group}"), &format!("-worker-{suffix}"))
}

fn pod(stem: &str, ending: &str) -> String {
    let name = stem[..stem.floor_char_boundary(50)].to_lowercase() + ending;
    if is_subdomain(&name) { name } else { with_digest(stem, ending) }
}

/// For a RayCluster, and for the Service that outlives a RayJob's attempts.
pub fn head_service(owner: &str) -> String {
    derive(owner, "-head-svc", is_service_name)
}

pub fn headless_service(cluster: &str) -> String {
    derive(cluster, "-headless", is_service_name)
}

pub fn serve_service(cluster: &str) -> String {
    derive(cluster, "-serve-svc", is_service_name)
}

pub fn serve_label(cluster: &str) -> String {
    derive(cluster, "-serve", is_label_value)
}

pub fn ingress(cluster: &str) -> String {
    tail(&format!("{cluster}-head-ingress"), 50, char::is_ascii_alphabetic)
}

/// The name of the token's Secret, and of the autoscaler's ServiceAccount, Role and RoleBinding.
pub fn namesake(cluster: &str) -> String {
    tail(cluster, 50, char::is_ascii_alphabetic)
}

/// Shortened, since OpenShift joins a Route's name and namespace into one DNS label.
pub fn route(cluster: &str, namespace: &str) -> String {
    let name = format!("{cluster}-head-route");
    let kept =
        namesake(&name[..name.floor_char_boundary(51usize.saturating_sub(namespace.len()).max(1))]);
    if is_subdomain(&kept) { kept } else { with_digest(cluster, "") }
}

pub fn redis_cleanup(cluster: &str) -> String {
    tail(&format!("{cluster}-redis-cleanup"), 63, char::is_ascii_alphanumeric)
}

/// The cluster's name with a prefix and a suffix, sanitized if the result is not valid.
pub fn around(start: &str, cluster: &str, end: &str) -> String {
    let name = format!("{start}{cluster}{end}");
    if is_subdomain(&name) { name } else { with_digest(&name, "") }
}

pub fn identifier(owner: &str, node: NodeType) -> String {
    tail(&format!("{owner}-{}", node.as_str()), 63, char::is_ascii_alphanumeric)
}

/// The last `length` bytes, with `r` in place of a first character that may not start the name.
fn tail(name: &str, length: usize, may_start: fn(&char) -> bool) -> String {
    let mut kept = name[name.ceil_char_boundary(name.len().saturating_sub(length))..].chars();
    kept.next().filter(may_start).unwrap_or('r').to_string() + kept.as_str()
}

/// Names a multi-host replica, or an attempt's cluster or job id. The result is a valid label
/// value.
pub fn suffixed(stem: &str, suffix: &str) -> String {
    derive(stem, &format!("-{suffix}"), is_label_value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::names::label_value;

    #[test]
    fn valid_names_are_kuberays() {
        let long = "a123456789b123456789c123456789d123456789e123456789f12";
        assert_eq!(head_service(long), format!("{long}-head-svc"));
        assert_eq!(head_pod(long, Some("bcdfg")), format!("{}-head-bcdfg", &long[..50]));
        assert_eq!(head_pod("demo", None), "demo-head");
        assert_eq!(worker_pod("demo", "GPU", "bcdfg"), "demo-gpu-worker-bcdfg");
        assert_eq!(ingress("demo"), "demo-head-ingress");
        assert_eq!(ingress(long), "r789c123456789d123456789e123456789f12-head-ingress");
        assert_eq!(identifier("demo", NodeType::Worker), "demo-worker");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_name_that_the_api_accepts_gives_valid_children(
            name in "[a-z0-9]([-a-z0-9]{0,58}[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]{0,58}[a-z0-9])?){0,3}",
            group in "([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?",
        ) {
            for service in [head_service(&name), headless_service(&name), serve_service(&name)] {
                prop_assert!(is_service_name(&service), "{}", service);
            }
            let pods = [head_pod(&name, Some("bcdfg")), head_pod(&name, None), worker_pod(&name, &group, "bcdfg")];
            for object in pods.into_iter().chain([ingress(&name), namesake(&name), route(&name, "team"), redis_cleanup(&name), suffixed(&name, "bcdfg"), label_value(&name)]) {
                prop_assert!(is_subdomain(&object) && object.len() <= 63, "{}", object);
            }
            for label in [identifier(&name, NodeType::Head), serve_label(&name), suffixed(&group, "bcdfg")] {
                prop_assert!(is_label_value(&label), "{}", label);
            }
        }
    }
}
