//! Fault tolerance on a real Redis server, in a cluster that wants a token.

use heliostat_tests::*;

use crate::support::{HEAD, RayNamespace, SharedFolder, on_cluster};

const PASSWORD: &str = "two words";

pub struct Redis<'a> {
    ns: &'a Namespace,
    address: String,
}

impl Redis<'_> {
    pub fn start(ns: &Namespace) -> Redis<'_> {
        let server = json!({"name": "redis", "image": "redis:7", "command": ["redis-server", "--requirepass", PASSWORD]});
        let spec = json!({"containers": [server], "terminationGracePeriodSeconds": 1});
        ns.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "redis"}, "spec": spec}));
        let pod = ns.wait_until(POD, "redis", "/status/phase", "Running");
        Redis { ns, address: format!("{}:6379", pod.text("/status/podIP")) }
    }

    /// As `gcsFaultToleranceOptions`.
    pub fn options(&self) -> Value {
        json!({"redisAddress": self.address, "redisPassword": {"value": PASSWORD}})
    }

    pub fn keys(&self) -> Vec<String> {
        let scan =
            ["exec", "redis", "--", "redis-cli", "--no-auth-warning", "-a", PASSWORD, "--scan"];
        self.ns.kubectl(&scan).run().ok().split_whitespace().map(str::to_owned).collect()
    }
}

/// The first job is submitted in `mode`.
pub fn an_actor_outlives_the_head(ns: &Namespace, cluster: Value, mode: &str) {
    let name = ns.create(&SharedFolder::new(ns).mount(cluster, HEAD)).name().to_owned();
    ns.create(&on_cluster(&name, "first", mode, "python /shared/counter.py 1"));
    ns.wait_success("first");
    let head = ns.node("head");
    api::call("DELETE", &ns.path(POD, head.name()), api::JSON, &json!({"gracePeriodSeconds": 1}));
    ns.wait_gone(POD, head.name());
    ns.create(&on_cluster(&name, "second", "HTTPMode", "python /shared/counter.py 2"));
    ns.wait_success("second");
}

#[test]
#[ignore = "slow"]
fn state_outlives_the_head_and_goes_with_the_cluster_and_callers_need_the_token() {
    let ns = Namespace::fresh();
    let redis = Redis::start(&ns);
    let cluster = ray_cluster("durable", 1)
        .with("/spec/gcsFaultToleranceOptions", redis.options())
        .with("/spec/authOptions/mode", "token");
    an_actor_outlives_the_head(&ns, cluster, "K8sJobMode");
    assert_eq!(
        api::send("GET", &ns.dashboard_path("/api/jobs/"), api::JSON, &Value::Null)
            .unwrap_err()
            .code,
        401
    );

    assert_ne!(redis.keys().len(), 0);
    ns.delete(RAY_CLUSTER, "durable");
    ns.wait_gone(RAY_CLUSTER, "durable");
    assert_eq!(redis.keys(), [""; 0]);
}
