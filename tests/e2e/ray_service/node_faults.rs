use std::process::Command;
use std::time::Instant;

use heliostat_tests::*;

use super::{ACTIVE, CONFIG, Client, HEAD, NAME, serve, wait_well};
use crate::support::NODE_LOSS_TIMEOUT;

const WORKERS: &str = "ray.io/node-type=worker";
const SERVE_SERVICE: &str = "greeter-serve-svc";

/// Two replicas, each on a worker with a node to itself. The head stays on node1.
fn on_two_nodes(service: Value, nodes: &Nodes) -> Value {
    let apart = json!({
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"ray.io/node-type": "worker"}},
    });
    let template = service.at(HEAD)["template"].clone().with(
        "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/-",
        apart,
    );
    let group = worker_group("workers", 2).with("/template", nodes.place(template, ""));
    let config = service.text(CONFIG).replace("num_replicas: 1", "num_replicas: 2");
    service
        .with(CONFIG, config)
        .with(NODE_LOSS_TIMEOUT, "10s")
        .with(&format!("{HEAD}/rayStartParams/num-cpus"), "0")
        .with("/spec/rayClusterConfig/workerGroupSpecs", json!([group]))
}

#[test]
#[ignore = "slow"]
fn requests_are_served_while_a_lost_worker_is_replaced() {
    let ns = Namespace::exclusive();
    let nodes = Nodes::add(&ns, 3);
    let (client, _) = serve(&ns, |service| on_two_nodes(service, &nodes));
    let cluster = wait_well(&ns).text(ACTIVE).to_owned();
    client.finish();
    let [lost, survivor] = ns.wait_count(POD, WORKERS, 2).try_into().unwrap();
    let (node, began) = (lost.text("/spec/nodeName"), Instant::now());

    // Until Kubernetes notices, it sends a share of the requests to the dead node.
    nodes.crash(node);
    Client::wait_any_reply(&ns, SERVE_SERVICE);
    assert!(nodes.is_ready(node), "nothing was served until Kubernetes noticed the loss");
    let route = format!("--to-destination {}:8000", lost.text("/status/podIP"));
    let is_routed = || Command::new("iptables-save").run().ok().contains(&route);
    eventually("Kubernetes to notice", || nodes.is_ready(node) || is_routed(), |&it| !it);

    let client = Client::start(&ns, SERVE_SERVICE);
    ns.wait_diagnosis_with(RAY_SERVICE, NAME, "node-lost", node);
    let workers = ns.wait_list(POD, WORKERS, "a replacement", |pods| {
        let is_well = |pod: &Value| pod.condition("Ready")["status"] == "True";
        pods.len() == 2 && !uids(pods).contains(&lost.uid()) && pods.iter().all(is_well)
    });
    let application = "/status/activeServiceStatus/applicationStatuses/greeter/status";
    let service = ns.wait_until(RAY_SERVICE, NAME, application, "RUNNING");
    eprintln!("Both workers served {} s after a power cut", began.elapsed().as_secs());
    client.wait_reply("Hello from release 1");
    client.finish();
    assert!(uids(&workers).contains(&survivor.uid()));
    assert_eq!(service.text(ACTIVE), cluster);
}
