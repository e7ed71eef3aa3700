//! Pods that are removed before the operator, or Kubernetes, knows what they did.

use model::kind::Kind;
use model::training::frameworks::PyTorch;
use serde_json::json;

use super::world::World;

fn pending(policy: &str) -> World<PyTorch> {
    let mut world = World::new(&[("Master", 1, policy), ("Worker", 1, policy)], json!({}));
    world.settle();
    world
}

#[test]
fn a_pod_that_is_forced_out_before_its_kubelet_reports_may_have_run() {
    let mut world = pending("Never");
    world.pod("j-worker-0")["spec"]["nodeName"] = json!("a");
    world.settle();
    world.remove("j-worker-0");
    assert_eq!(world.settle(), "Failed");
    assert!(world.message().contains("removed before its result was seen"), "{}", world.message());
}

#[test]
fn a_pod_that_is_known_not_to_have_started_is_replaced() {
    for (node, phase) in [("", "Pending"), ("a", "Failed")] {
        let mut world = pending("Never");
        world.pod("j-worker-0")["spec"]["nodeName"] = json!(node);
        world.settle();
        world.delete("j-worker-0");
        world.pod("j-worker-0")["status"]["phase"] = json!(phase);
        world.reap();
        assert_eq!(world.settle(), "Created", "{phase}");
        assert_eq!(world.names(Kind::POD), ["j-master-0", "j-worker-0"]);
    }
}

#[test]
fn a_pod_that_was_last_seen_unscheduled_may_have_run_since() {
    for (policy, expected) in [("Never", "Failed"), ("OnFailure", "Created")] {
        let mut world = pending(policy);
        world.remove("j-worker-0");
        world.departed.clear();
        assert_eq!(world.settle(), expected);
    }
}
