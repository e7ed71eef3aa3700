//! The Redis finalizer, and the claim of the embedded backend.

use super::*;

const CLAIM: Kind = Kind("v1", "persistentvolumeclaims");
const FINALIZERS: &str = "/metadata/finalizers";

fn on_redis(name: &str) -> Value {
    let options = json!({"redisAddress": "redis:6379", "redisPassword": {"valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}});
    ray_cluster(name, 1).with("/spec/gcsFaultToleranceOptions", options)
}

#[test]
fn a_deletion_waits_for_the_head_and_then_for_the_clean_up() {
    let Served { ns, operator: _operator } = &served();
    let cluster = ns.create(&on_redis("kept"));
    assert_eq!(
        *ns.run_cluster("kept").at(FINALIZERS),
        json!(["ray.io/gcs-ft-redis-cleanup-finalizer"])
    );
    ns.delete(RAY_CLUSTER, "kept");
    let cleaner = ns.wait_count(POD, "ray.io/node-type=redis-cleanup", 1).remove(0);
    assert_eq!(ns.list(POD, HEADS).len(), 0);
    let container = cleaner.at("/spec/containers/0");
    assert_eq!(container.variable("RAY_external_storage_namespace"), cluster.uid());
    assert_eq!(container.variable("REDIS_PASSWORD")["secretKeyRef"]["key"], "b");
    assert!(ns.find(RAY_CLUSTER, "kept").is_some());
    ns.end_pod(&cleaner, 0, "");
    ns.wait_gone(RAY_CLUSTER, "kept");
}

#[test]
fn the_finalizer_never_waits_without_bound() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&on_redis("slow").with("/metadata/annotations/ray.io~1gcs-ft-deletion-timeout", "2"));
    for name in ["invalid", "switched-off"] {
        ns.create(&on_redis(name));
    }
    ns.wait_count(POD, HEADS, 3);
    ns.set(RAY_CLUSTER, "invalid", &format!("{GROUP}/minReplicas"), -1);
    ns.patch(RAY_CLUSTER, "switched-off", json!({"spec": {"gcsFaultToleranceOptions": null}}));
    ns.wait_until(RAY_CLUSTER, "switched-off", FINALIZERS, ());
    for (name, cause) in [("slow", "did not end within 2 s"), ("invalid", "the spec is invalid")] {
        ns.delete(RAY_CLUSTER, name);
        ns.wait_gone(RAY_CLUSTER, name);
        assert_contains(&ns.wait_event(name, "ForceDeletedStuckCluster"), cause);
    }
}

#[test]
fn a_retained_claim_outlives_its_cluster_and_serves_the_next() {
    let Served { ns, operator: _operator } = &served();
    let cluster = ray_cluster("disk", 0).with(
        "/spec/gcsFaultToleranceOptions",
        json!({"backend": "rocksdb", "storage": {"size": "2Gi"}}),
    );
    let first = ns.create(&cluster);
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    assert_eq!(
        head.named("/spec/volumes", "gcs-storage").text("/persistentVolumeClaim/claimName"),
        "disk-gcs-pvc"
    );
    let claim =
        ns.wait_until(CLAIM, "disk-gcs-pvc", "/metadata/ownerReferences/0/uid", first.uid());
    assert_eq!(claim.text("/spec/resources/requests/storage"), "2Gi");

    ns.set(RAY_CLUSTER, "disk", "/spec/gcsFaultToleranceOptions/storage/deletionPolicy", "Retain");
    ns.wait_until(CLAIM, "disk-gcs-pvc", "/metadata/ownerReferences", ());
    assert_eq!(*ns.get(RAY_CLUSTER, "disk").at("/status/diagnosis"), Value::Null);
    ns.delete(RAY_CLUSTER, "disk");
    let second = ns.create(&cluster);
    assert_eq!(
        ns.wait_until(CLAIM, "disk-gcs-pvc", "/metadata/ownerReferences/0/uid", second.uid()).uid(),
        claim.uid()
    );
}
