//! Nodes beyond node1, and the faults that a fleet has.

use std::process::Command;

use serde_json::{Value, json};

use crate::api::{self, JSON};
use crate::{Json, Namespace, Output, POD, Run, checkout, eventually, kubectl};

/// Keeps off these nodes every pod that [`Nodes::place`] has not put there.
const TAINT: &str = "test.heliostat.dev/faulty";
const PRIORITY_CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
const PREEMPTOR: &str = "preemptor";

/// Dropping it removes the nodes and their pods. After a failure, the pods' logs are saved first.
pub struct Nodes<'a> {
    ns: &'a Namespace,
    names: Vec<String>,
}

impl<'a> Nodes<'a> {
    /// Adds `count` nodes, starting with node2.
    #[track_caller]
    pub fn add(ns: &'a Namespace, count: usize) -> Self {
        assert!(ns.is_exclusive(), "a test with more nodes needs Namespace::exclusive()");
        let class = json!({"metadata": {"name": ns.name}, "value": 1000});
        api::call("POST", PRIORITY_CLASSES, JSON, &class);
        let mut nodes = Nodes { ns, names: Vec::new() };
        (0..count).for_each(|_| nodes.add_one());
        nodes
    }

    #[track_caller]
    pub fn add_one(&mut self) {
        let name = format!("node{}", self.names.len() + 2);
        self.names.push(name.clone());
        script("add", &name).ok();
        kubectl(&["taint", "node", &name, &format!("{TAINT}:NoSchedule")]).run().ok();
    }

    /// Makes the pods of a template run only on these nodes.
    pub fn place(&self, manifest: Value, template: &str) -> Value {
        let elsewhere =
            json!({"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node1"]});
        let required = "affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
        manifest
            .with(
                &format!("{template}/spec/{required}/nodeSelectorTerms"),
                json!([{"matchExpressions": [elsewhere]}]),
            )
            .with(&format!("{template}/spec/tolerations/-"), toleration())
    }

    /// A power cut.
    #[track_caller]
    pub fn crash(&self, node: &str) {
        script("crash", node).ok();
    }

    /// Boots a node that has crashed.
    #[track_caller]
    pub fn boot(&self, node: &str) {
        script("add", node).ok();
    }

    /// A partition, in which the node's pods run on.
    #[track_caller]
    pub fn cut(&self, node: &str) {
        script("cut", node).ok();
    }

    #[track_caller]
    pub fn heal(&self, node: &str) {
        script("heal", node).ok();
    }

    /// Returns once the node's pods are gone. The node stays cordoned until [`Self::vacate`].
    #[track_caller]
    pub fn drain(&self, node: &str) {
        kubectl(&["drain", node, "--delete-emptydir-data", "--timeout=120s"]).run().ok();
    }

    /// Creates a pod of higher priority that needs all the node's processors. The pod stays until
    /// [`Self::vacate`].
    #[track_caller]
    pub fn preempt(&self, node: &str) {
        let cpus = node_object(node)["status"]["allocatable"]["cpu"].take();
        let container = json!({
            "name": "main",
            "image": "lab/busybox:1",
            "command": ["sleep", "86400"],
            "resources": {"requests": {"cpu": cpus}},
        });
        let spec = json!({
            "priorityClassName": self.ns.name,
            "nodeSelector": {"kubernetes.io/hostname": node},
            "tolerations": [toleration()],
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
        });
        let metadata = json!({"name": format!("{PREEMPTOR}-{node}")});
        self.ns.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        );
    }

    /// Makes a node available again after a drain or a preemption.
    #[track_caller]
    pub fn vacate(&self, node: &str) {
        let preemptor = format!("{PREEMPTOR}-{node}");
        if self.ns.find(POD, &preemptor).is_some() {
            self.ns.delete(POD, &preemptor);
            self.ns.wait_gone(POD, &preemptor);
        }
        kubectl(&["uncordon", node]).run().ok();
    }

    /// Whether Kubernetes takes the node to be up.
    pub fn is_ready(&self, node: &str) -> bool {
        node_object(node).condition("Ready")["status"] == "True"
    }

    /// Waits until the node has only the taint that it started with.
    #[track_caller]
    pub fn wait_schedulable(&self, node: &str) {
        let taints = || node_object(node).items("/spec/taints").to_vec();
        eventually(&format!("{node} to take pods"), taints, |taints| taints.len() == 1);
    }
}

impl Drop for Nodes<'_> {
    fn drop(&mut self) {
        let has_failed = std::thread::panicking();
        crate::clean_up(|| {
            has_failed.then(|| self.ns.save_evidence("-with-nodes"));
            let removals: Vec<_> = self.names.iter().map(|name| script("remove", name)).collect();
            let class = format!("{PRIORITY_CLASSES}/{}", self.ns.name);
            api::call("DELETE", &class, JSON, &Value::Null);
            removals.into_iter().for_each(|removal| drop(removal.ok()));
        });
    }
}

fn toleration() -> Value {
    json!({"key": TAINT, "operator": "Exists"})
}

#[track_caller]
fn node_object(name: &str) -> Value {
    api::get(&format!("/api/v1/nodes/{name}"))
}

fn script(action: &str, node: &str) -> Output {
    Command::new("bash").arg(checkout().join("xtask/lab/nodes.sh")).args([action, node]).run()
}
