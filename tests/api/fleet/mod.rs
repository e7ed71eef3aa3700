//! Disruptions and lost nodes. The tests play the kubelets, and Kubernetes' own controllers react.

mod job_sets;
mod kueue;
mod nodes;
mod ray;
mod training;

use super::*;

const NODES: &str = "/api/v1/nodes";
const NODE_LOSS_TIMEOUT: &str = "/metadata/annotations/heliostat.dev~1node-loss-timeout";

/// Nodes `a`, `b` and `c`, and an operator. Other tests expect a cluster without nodes.
struct Fleet {
    operator: Operator,
    ns: Namespace,
}

impl Fleet {
    fn new() -> Fleet {
        Fleet::with_chart_values("singleNamespaceInstall=false")
    }

    fn with_chart_values(values: &'static str) -> Fleet {
        let ns = Namespace::exclusive();
        for name in ["a", "b", "c"] {
            api::call("POST", NODES, api::JSON, &json!({"metadata": {"name": name}}));
            set_condition(name, "Ready", "True");
        }
        let account = Account::with_chart_values(&ns, values);
        Fleet { operator: Operator::start_with(&account, |command| command), ns }
    }

    fn start_pod(&self, pod: &Value, node: &str) {
        let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": node}});
        api::call("POST", &(self.ns.path(POD, pod.name()) + "/binding"), api::JSON, &binding);
        self.ns.run_pod(pod);
    }

    /// Runs a PyTorchJob with one rank on each of these nodes, the master first.
    fn run_ranks(&self, job: Value, nodes: &[&str]) -> Vec<Value> {
        self.ns.create(&job);
        let pods = self.ns.wait_count(POD, &format!("{RANKS}={}", job.name()), nodes.len());
        pods.iter().zip(nodes).for_each(|(pod, node)| self.start_pod(pod, node));
        self.wait_stage(job.name(), "Running");
        self.operator.settle(&self.ns, PYTORCH_JOB, job.name());
        pods
    }

    #[track_caller]
    fn wait_stage(&self, job: &str, stage: &str) -> Value {
        let job =
            self.ns.wait_for(PYTORCH_JOB, job, stage, |it| it.condition(stage)["status"] == "True");
        job.condition(stage).clone()
    }

    fn evict(&self, pod: &Value) {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
        api::call("POST", &(self.ns.path(POD, pod.name()) + "/eviction"), api::JSON, &eviction);
    }

    /// Ends the pod's container as a signal does. The pod keeps its `DisruptionTarget` condition.
    fn stop_pod(&self, pod: &Value, exit_code: i32) {
        let end = json!({"terminated": {"exitCode": exit_code, "finishedAt": now()}});
        let container = self.ns.get(POD, pod.name()).at("/status/containerStatuses/0").clone();
        let phase = if exit_code == 0 { "Succeeded" } else { "Failed" };
        let containers = [container.with("/state", end).with("/ready", false)];
        self.ns.set_pod_status(pod, json!({"phase": phase, "containerStatuses": containers}));
    }

    /// Waits until the pod is being deleted, and then removes it as its kubelet would.
    #[track_caller]
    fn confirm_deletion(&self, pod: &Value) {
        self.ns.wait_for(POD, pod.name(), "its deletion", is_terminating);
        self.remove(pod);
    }

    fn remove(&self, pod: &Value) {
        let path = self.ns.path(POD, pod.name()) + "?gracePeriodSeconds=0";
        api::call("DELETE", &path, api::JSON, &Value::Null);
    }

    #[track_caller]
    fn wait_replaced(&self, old: &Value) -> Value {
        self.ns.wait_for(POD, old.name(), "a new pod", |pod| pod.uid() != old.uid())
    }

    #[track_caller]
    fn assert_untouched(&self, pod: &Value) {
        let now = self.ns.get(POD, pod.name());
        assert_eq!((now.uid(), is_terminating(&now)), (pod.uid(), false));
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        // Deleting thousands of nodes can outlast one request.
        while api::try_call("DELETE", NODES, api::JSON, &Value::Null)
            .is_err_and(|it| it.code == 504)
        {}
    }
}

fn is_terminating(object: &Value) -> bool {
    !object.at("/metadata/deletionTimestamp").is_null()
}

fn set_condition(node: &str, r#type: &str, status: &str) {
    let time = now();
    let condition = json!({"type": r#type, "status": status, "lastTransitionTime": time, "lastHeartbeatTime": time});
    let (path, patch) =
        (format!("{NODES}/{node}/status"), json!({"status": {"conditions": [condition]}}));
    api::call("PATCH", &path, "application/strategic-merge-patch+json", &patch);
}

/// What the node controller does when a kubelet has not reported for 50 s.
fn silence(node: &str) {
    set_condition(node, "Ready", "Unknown");
}

/// A master and this many workers, with one retry.
fn job(name: &str, workers: u32) -> Value {
    let job =
        sleeping_pytorch_job(name, workers).with("/spec/runPolicy", json!({"backoffLimit": 1}));
    if workers == 0 { job.with("/spec/pytorchReplicaSpecs/Worker", ()) } else { job }
}
