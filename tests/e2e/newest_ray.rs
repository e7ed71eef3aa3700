//! The newest release of Ray: both autoscalers, and the embedded fault-tolerance backend, which
//! 2.55 lacks.

use heliostat_tests::*;

use crate::autoscaling::grows_and_shrinks;
use crate::redis::an_actor_outlives_the_head;
use crate::support::{HEAD, RayNamespace, WORKER, cluster_folder};

const VERSION: &str = "2.61.0";

/// A cluster on the newest Ray, which needs a token to start. The manifest does not ask for one.
fn newest(name: &str, workers: u32) -> Value {
    let cluster = ray_cluster(name, workers).with("/spec/rayVersion", VERSION);
    let set_image = |cluster: Value, template| {
        cluster.with(
            &format!("{template}/spec/containers/0/image"),
            format!("rayproject/ray:{VERSION}"),
        )
    };
    [HEAD, WORKER].into_iter().fold(cluster, set_image)
}

#[test]
#[ignore = "slow"]
fn autoscaler_1_grows_and_shrinks_a_group() {
    grows_and_shrinks(&Namespace::fresh(), newest("scaled", 0), "v1");
}

#[test]
#[ignore = "slow"]
fn autoscaler_2_grows_and_shrinks_a_group() {
    grows_and_shrinks(&Namespace::fresh(), newest("scaled", 0), "v2");
}

#[test]
#[ignore = "slow"]
fn the_embedded_backend_keeps_an_actor_through_the_loss_of_the_head() {
    let ns = Namespace::fresh();
    let folder = json!({"path": cluster_folder().join("shared").join(&ns.name).join("gcs"), "type": "DirectoryOrCreate"});
    let claim = json!({"namespace": ns.name, "name": "durable-gcs-pvc"});
    let volume = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": folder, "claimRef": claim});
    api::call(
        "POST",
        "/api/v1/persistentvolumes",
        api::JSON,
        &json!({"metadata": {"name": ns.name}, "spec": volume}),
    );
    an_actor_outlives_the_head(
        &ns,
        newest("durable", 1).with("/spec/gcsFaultToleranceOptions/backend", "rocksdb"),
        "K8sJobMode",
    );
    assert_eq!(
        api::send("GET", &ns.dashboard_path("/api/jobs/"), api::JSON, &Value::Null)
            .unwrap_err()
            .code,
        401
    );
    let metrics = format!("{}:8080/proxy/metrics", ns.path(POD, ns.node("head").name()));
    assert_contains(&ns.kubectl(&["get", "--raw", &metrics]).run().ok(), "# TYPE");
}
