//! Real Ray Serve, changed under a steady stream of requests of which none may fail. Most are on
//! kept-alive connections.

mod client;
mod node_faults;
mod redis;

use client::Client;
use heliostat_tests::api::{self, JSON};
use heliostat_tests::*;

const NAME: &str = "greeter";
const CONFIG: &str = "/spec/serveConfigV2";
const HEAD: &str = "/spec/rayClusterConfig/headGroupSpec";
const RELEASE: &str = "/spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/env/0/value";
const ACTIVE: &str = "/status/activeServiceStatus/rayClusterName";
const PENDING: &str = "/status/pendingServiceStatus/rayClusterName";

/// Runs the example, as `edit` changes it. Returns its `serveConfigV2` too.
fn serve(ns: &Namespace, edit: impl FnOnce(Value) -> Value) -> (Client, String) {
    let [code, service] = example("ray-service.yaml").try_into().unwrap();
    ns.create(&code);
    let config = ns.create(&edit(service)).text(CONFIG).to_owned();
    ns.wait_until(RAY_SERVICE, NAME, "/status/serviceStatus", "Running");
    let client = Client::start(ns, "greeter-serve-svc");
    client.wait_reply("Hello from release 1");
    (client, config)
}

fn edit(ns: &Namespace, config: &str, release: &str) {
    let add = |path: &str, value: &str| json!({"op": "add", "path": path, "value": value});
    let mut patch = vec![add(CONFIG, config), add(RELEASE, release)];
    let worker_release = RELEASE.replace("headGroupSpec", "workerGroupSpecs/0");
    patch.extend(
        ns.get(RAY_SERVICE, NAME).pointer(&worker_release).map(|_| add(&worker_release, release)),
    );
    ns.patch(RAY_SERVICE, NAME, patch.into());
}

fn wait_well(ns: &Namespace) -> Value {
    ns.wait_for(RAY_SERVICE, NAME, "all to be well", |it| {
        it.at("/status/diagnosis").is_null()
            && it.at("/status/activeServiceStatus/applicationStatuses/greeter/status") == "RUNNING"
            && it.condition("UpgradeInProgress")["status"] == "False"
    })
}

#[test]
#[ignore = "slow"]
fn no_request_fails_across_a_config_change_and_a_cluster_upgrade() {
    let ns = Namespace::fresh();
    let (client, config) = serve(&ns, |service| service);
    let first = wait_well(&ns).text(ACTIVE).to_owned();

    edit(&ns, &config.replace("route_prefix: /", "route_prefix: no-slash"), "1");
    let refusal = ns.wait_diagnosis(RAY_SERVICE, NAME, "serve-unhealthy");
    assert_contains(refusal.text("/summary"), "DEPLOY_FAILED: ValueError");
    // The exception's text stays out of the status, and a user who may read it gets it.
    assert_contains(&heliostat(&["doctor", "-n", &ns.name]).run().stdout, "route_prefix");

    edit(&ns, &config.replace("Hello", "Hi"), "1");
    client.wait_reply("Hi from release 1");
    assert_eq!(wait_well(&ns).text(ACTIVE), first);

    // Change the config and the cluster at once. The old cluster must never get the new config.
    edit(&ns, &config.replace("Hello", "Ahoy"), "2");
    client.wait_reply("Ahoy from release 2");
    ns.wait_gone(RAY_CLUSTER, &first);
    client.wait_reply("Ahoy from release 2");
    assert_eq!(
        client.finish(),
        ["Hello from release 1", "Hi from release 1", "Ahoy from release 2"]
    );

    ns.delete(RAY_SERVICE, NAME);
    ns.wait_gone(RAY_SERVICE, NAME);
    assert_eq!(ns.list(RAY_CLUSTER, "").len(), 0);
}

/// Moves the head's `serve` port to 9000, without saying so in `serveConfigV2`.
fn on_port_9000(service: Value) -> Value {
    service.with(
        &format!("{HEAD}/template/spec/containers/0/ports"),
        json!([{"name": "serve", "containerPort": 9000}]),
    )
}

/// The replica runs on a worker, and only workers get requests. Only the head names Serve's port.
fn on_a_worker(service: Value) -> Value {
    let group = worker_group("workers", 1).with("/template", service.at(HEAD)["template"].clone());
    on_port_9000(service)
        .with(&format!("{HEAD}/rayStartParams/num-cpus"), "0")
        .with("/spec/rayClusterConfig/workerGroupSpecs", json!([group]))
        .with("/spec/excludeHeadPodFromServeSvc", true)
}

fn kill_operator() {
    api::call("DELETE", &POD.path("heliostat-system"), JSON, &json!({"gracePeriodSeconds": 0}));
}

#[test]
#[ignore = "slow"]
fn no_request_fails_across_a_broken_upgrade_and_a_killed_operator() {
    let ns = Namespace::exclusive();
    let (client, config) = serve(&ns, on_a_worker);
    let first = wait_well(&ns).text(ACTIVE).to_owned();

    edit(&ns, &config.replace("greeter:app", "nowhere:app"), "2");
    let failed = ns.wait_for(RAY_SERVICE, NAME, "Ray's error", |it| {
        it.text("/status/diagnosis/summary").contains("DEPLOY_FAILED: ModuleNotFoundError")
    });
    assert_eq!(
        [failed.text("/status/diagnosis/code"), failed.text(ACTIVE)],
        ["serve-unhealthy", &first]
    );
    assert!(!failed["status"].to_string().contains("nowhere"), "{failed}");
    assert_contains(
        &heliostat(&["doctor", "rayservice/greeter", "-n", &ns.name]).run().stdout,
        "No module named 'nowhere'",
    );
    client.wait_reply("Hello from release 1");
    edit(&ns, &config, "1");
    ns.wait_gone(RAY_CLUSTER, failed.text(PENDING));
    assert_eq!(wait_well(&ns).text(ACTIVE), first);

    edit(&ns, &config.replace("Hello", "Hi"), "3");
    let deploying = "/status/pendingServiceStatus/applicationStatuses/greeter/status";
    let second = ns.wait_until(RAY_SERVICE, NAME, deploying, "DEPLOYING").text(PENDING).to_owned();
    kill_operator();
    ns.wait_until(RAY_SERVICE, NAME, ACTIVE, second.as_str());
    ns.wait_gone(RAY_CLUSTER, &first);
    client.wait_reply("Hi from release 3");
    assert_eq!(client.finish(), ["Hello from release 1", "Hi from release 3"]);
    assert_eq!(names(&ns.list(RAY_CLUSTER, "")), [second]);
}
