//! Simulates the kubelet's pod status updates, for the cluster that has no node.

use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Json, Namespace, POD, RAY_CLUSTER, api};

/// Every pod's address. It is on loopback, so that a call to a pod reaches no other machine.
pub const POD_IP: &str = "127.0.0.2";

pub const HEADS: &str = "ray.io/node-type=head";
pub const WORKERS: &str = "ray.io/node-type=worker";
pub const RAY_PODS: &str = "ray.io/node-type";

impl Namespace {
    pub fn set_pod_status(&self, pod: &Value, status: Value) -> Value {
        self.patch(POD, &format!("{}/status", pod.name()), json!({"status": status}))
    }

    /// Running and ready.
    pub fn run_pod(&self, pod: &Value) {
        self.report(pod, "Running", json!({"running": {"startedAt": now()}}));
    }

    /// The same, for a pod that the test plays with [`listen_as_a_pod`].
    pub fn run_pod_at(&self, pod: &Value, ip: IpAddr) {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now()});
        self.set_pod_status(
            pod,
            json!({"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [ready]}),
        );
    }

    /// Terminates every container with `exit_code`. `message` is the termination message.
    pub fn end_pod(&self, pod: &Value, exit_code: i32, message: &str) {
        let (phase, reason) =
            if exit_code == 0 { ("Succeeded", "Completed") } else { ("Failed", "Error") };
        let end = json!({"exitCode": exit_code, "reason": reason, "message": message, "finishedAt": now()});
        self.report(pod, phase, json!({"terminated": end}));
    }

    /// Runs all of a RayCluster's pods, and returns it once it is ready.
    #[track_caller]
    pub fn run_cluster(&self, name: &str) -> Value {
        let cluster = self.wait_for(RAY_CLUSTER, name, "a head", |it| {
            !it.text("/status/head/podName").is_empty()
        });
        let count =
            cluster.at("/status/desiredWorkerReplicas").as_u64().unwrap_or_default() as usize + 1;
        let is_its_own =
            |pod: &&Value| pod.text("/metadata/ownerReferences/0/uid") == cluster.uid();
        let pods = self.wait_list(POD, RAY_PODS, "all pods", |pods| {
            pods.iter().filter(is_its_own).count() == count
        });
        pods.iter().filter(is_its_own).for_each(|pod| self.run_pod(pod));
        self.wait_for(RAY_CLUSTER, name, "all pods to count as ready", |it| {
            let workers =
                it.at("/status/readyWorkerReplicas").as_u64().unwrap_or_default() as usize;
            it.at("/status/state") == "ready"
                && it.condition("HeadPodReady")["status"] == "True"
                && workers + 1 == count
        })
    }

    fn report(&self, pod: &Value, phase: &str, state: Value) {
        let is_ready = phase == "Running";
        let status_of = |container: &Value| {
            let (name, image) = (&container["name"], &container["image"]);
            json!({"name": name, "image": image, "imageID": "", "ready": is_ready, "restartCount": 0, "state": state})
        };
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let status = json!({
            "phase": phase,
            "podIP": POD_IP,
            "podIPs": [{"ip": POD_IP}],
            "conditions": [ready.with("/lastTransitionTime", now())],
            "containerStatuses": pod.items("/spec/containers").iter().map(status_of).collect::<Value>(),
        });
        self.set_pod_status(pod, status);
    }
}

/// Listens on the node's address, because the API server's proxy refuses loopback and the test
/// cluster has no other address.
pub fn listen_as_a_pod() -> TcpListener {
    let slice = api::get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes");
    TcpListener::bind((slice.text("/endpoints/0/addresses/0"), 0)).unwrap()
}

/// Gives every HTTP request the same answer, for as long as the tests run.
pub fn answer_as_a_pod(
    answer: impl Fn(&mut TcpStream) -> io::Result<()> + Copy + Send + 'static,
) -> SocketAddr {
    let listener = listen_as_a_pod();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            std::thread::spawn(move || answer(&mut stream));
        }
    });
    address
}

/// The current time, in the API's format.
pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
