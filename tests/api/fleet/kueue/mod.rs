//! Every kind that Kueue supports, under real Kueue. Only `cargo xtask test --kueue` runs these.

mod install;

use super::*;
use crate::ray_service::head::Head;

const API: &str = "kueue.x-k8s.io/v1beta2";
const WORKLOAD: Kind = Kind(API, "workloads");
const FLAVOR: &str = "spot";
/// The pods that a queue may hold: enough for its workload, or for a rival, but not for both.
const QUOTA: u32 = 3;

/// A workload of two pods, alone in a queue of its own.
struct Queued<'a> {
    fleet: &'a Fleet,
    manifest: Value,
    plural: String,
    /// Answers for a RayService's head.
    head: Option<Head>,
}

fn object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": API, "kind": kind, "metadata": {"name": name}})
}

fn with_kueue() -> Fleet {
    // Kueue knows only this version. No other tests run on this cluster.
    static MPI_JOBS: std::sync::Once = std::sync::Once::new();
    MPI_JOBS.call_once(|| std::mem::forget(Crd::mpi_job_v2(&Namespace::exclusive())));
    let fleet = Fleet::with_chart_values("useKubernetesProxy=true,training.mpiJobVersion=v2beta1");
    std::sync::LazyLock::force(&install::KUEUE);
    fleet
}

/// Creates a workload of each kind, in queues that have this quota.
fn every_kind(fleet: &Fleet, quota: u32) -> Vec<Queued<'_>> {
    fleet.ns.create(&torch_runtime());
    let head = Head::answering();
    let service =
        head.service("a", "a").with("/spec/rayClusterConfig/workerGroupSpecs/0/replicas", 1);
    let ray_job = ray_job("a", "true", 1).with("/spec/shutdownAfterJobFinishes", true);
    let examples = ["tensorflow", "xgboost", "paddle", "jax"]
        .map(|name| example(&format!("training/{name}.yaml")).remove(1));
    let mpi_job = example("training/mpi-v2beta1.yaml").remove(0);
    let mpi_job = mpi_job.with("/spec/mpiReplicaSpecs/Worker/replicas", 1);
    let others =
        [ray_cluster("a", 1), ray_job, mpi_job, job("a", 1), job_set("a", 1, 2), train_job("a", 2)]
            .into_iter()
            .chain(examples);
    let all = others.map(|manifest| (manifest, None)).chain([(service, Some(head))]);
    all.map(|(manifest, head)| Queued::create(fleet, manifest, head, quota)).collect()
}

impl<'a> Queued<'a> {
    fn create(fleet: &'a Fleet, manifest: Value, head: Option<Head>, quota: u32) -> Queued<'a> {
        let name = manifest.text("/kind").to_lowercase();
        let metadata = json!({"name": name, "labels": {"kueue.x-k8s.io/queue-name": name}});
        let manifest = manifest.with("/metadata", metadata);
        let mut queued = Queued { fleet, manifest, plural: format!("{name}s"), head };
        queued.set_quota(quota);
        fleet.ns.create(&object("LocalQueue", &name).with("/spec/clusterQueue", queued.queue()));
        queued.manifest = fleet.ns.create(&queued.manifest);
        queued
    }

    fn name(&self) -> &str {
        self.manifest.name()
    }

    fn kind(&self) -> Kind<'_> {
        Kind(self.manifest.text("/apiVersion"), &self.plural)
    }

    fn queue(&self) -> String {
        format!("{}-{}", self.fleet.ns.name, self.name())
    }

    fn set_quota(&self, pods: u32) {
        let quotas = [("cpu", json!(100)), ("memory", json!("100Gi")), ("pods", json!(pods))]
            .map(|(name, quota)| json!({"name": name, "nominalQuota": quota}));
        let spec = json!({
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{
                "coveredResources": ["cpu", "memory", "pods"],
                "flavors": [{"name": FLAVOR, "resources": quotas}],
            }],
        });
        let path = format!("/apis/{API}/clusterqueues/{}?fieldManager=test", self.queue());
        let queue = object("ClusterQueue", &self.queue()).with("/spec", spec);
        api::call("PATCH", &path, api::APPLY, &queue);
    }

    /// Waits until Kueue's Workload for this object has the condition.
    #[track_caller]
    fn wait_condition(&self, name: &str, reason: &str) {
        let selector = format!("kueue.x-k8s.io/job-uid={}", self.manifest.uid());
        let holds = |workload: &Value| {
            let condition = workload.condition(name);
            condition["status"] == "True" && condition.text("/reason").contains(reason)
        };
        let what = format!("{name} for the {}", self.name());
        self.fleet.ns.wait_list(WORKLOAD, &selector, &what, |all| all.iter().any(holds));
    }

    /// The head or the first rank comes first. A RayJob's submitter is left out.
    fn pods(&self) -> Vec<Value> {
        let pods = self.fleet.ns.list(POD, "").into_iter();
        let is_submitter = |pod: &Value| pod.label("job-name") == "rayjob";
        let mut own: Vec<_> =
            pods.filter(|pod| pod.name().starts_with(self.name()) && !is_submitter(pod)).collect();
        own.sort_by_key(|pod| pod.name().contains("-launcher"));
        own
    }

    #[track_caller]
    fn wait_for_pods_other_than(&self, old: &[Value]) -> Vec<Value> {
        let are_new = |pods: &Vec<Value>| {
            pods.len() == 2 && uids(pods).iter().all(|uid| !uids(old).contains(uid))
        };
        eventually(&format!("new pods of the {}", self.name()), || self.pods(), are_new)
    }

    /// Runs the first pod on node `a` and the second on `b`.
    fn start(&self, pods: &[Value]) {
        for (pod, node) in pods.iter().zip(["a", "b"]) {
            assert_eq!(pod.at("/spec/nodeSelector/pool"), FLAVOR, "{}", pod.name());
            self.fleet.start_pod(pod, node);
        }
        if let Some(head) = &self.head {
            self.fleet.ns.run_pod_at(&pods[0], head.ip);
        }
    }

    /// Queues a Workload of higher priority that needs the whole quota.
    fn add_rival(&self) {
        let containers = json!([{"name": "main", "image": "none"}]);
        let pods = json!({"name": "main", "count": QUOTA, "template": {"spec": {"containers": containers}}});
        let spec = json!({"queueName": self.name(), "priority": 100, "podSets": [pods]});
        self.fleet.ns.create(&object("Workload", &self.rival()).with("/spec", spec));
    }

    fn rival(&self) -> String {
        format!("rival-of-{}", self.name())
    }

    #[track_caller]
    fn wait_for_rival(&self) {
        self.fleet.ns.wait_for(WORKLOAD, &self.rival(), "admission", |rival| {
            rival.condition("Admitted")["status"] == "True"
        });
    }
}

/// Starts the next pods of all workloads, and waits until Kueue finds them ready.
fn run_all(all: &[Queued], old: &[Vec<Value>]) -> Vec<Vec<Value>> {
    let start = |(index, queued): (usize, &Queued)| {
        let pods = queued.wait_for_pods_other_than(old.get(index).map_or(&[], Vec::as_slice));
        queued.start(&pods);
        pods
    };
    let pods = all.iter().enumerate().map(start).collect();
    all.iter().for_each(|queued| queued.wait_condition("PodsReady", ""));
    pods
}

#[test]
fn a_workload_waits_with_kueues_reason_runs_is_preempted_and_runs_again() {
    let fleet = &with_kueue();
    let (ns, all) = (&fleet.ns, every_kind(fleet, 0));
    for queued in &all {
        ns.wait_diagnosis_with(
            queued.kind(),
            queued.name(),
            "queued",
            "insufficient quota for pods",
        );
    }
    assert_eq!(ns.list(POD, ""), [] as [Value; 0]);

    all.iter().for_each(|queued| queued.set_quota(QUOTA));
    let first = run_all(&all, &[]);
    for (queued, pods) in all.iter().zip(&first) {
        queued.add_rival();
        queued.wait_condition("Evicted", "Preempted");
        pods.iter().for_each(|pod| fleet.confirm_deletion(pod));
        queued.wait_for_rival();
        ns.wait_diagnosis(queued.kind(), queued.name(), "queued");
        assert_eq!(queued.pods(), [] as [Value; 0]);
    }

    all.iter().for_each(|queued| ns.delete(WORKLOAD, &queued.rival()));
    for (queued, pods) in all.iter().zip(run_all(&all, &first)) {
        match queued.name() {
            "raycluster" | "rayservice" => continue,
            "rayjob" => {
                ns.wait_until(RAY_JOB, "rayjob", STAGE, "Running");
                end_submitter(ns, "rayjob", "SUCCEEDED");
            }
            _ => pods.iter().for_each(|pod| ns.end_pod(pod, 0, "")),
        }
        queued.wait_condition("Finished", "Succeeded");
    }
}

#[test]
fn pods_that_do_not_become_ready_are_evicted_and_the_workload_starts_again() {
    let fleet = &with_kueue();
    let all = every_kind(fleet, QUOTA);
    let stuck: Vec<_> = all.iter().map(|queued| queued.wait_for_pods_other_than(&[])).collect();
    run_all(&all, &stuck);
    for workload in fleet.ns.wait_count(WORKLOAD, "", all.len()) {
        let evictions = json!([{"reason": "PodsReadyTimeout", "count": 1}]);
        assert_fields(workload.at("/status/schedulingStats/evictions"), evictions);
    }
}

#[test]
fn the_quota_returns_although_a_pod_is_on_a_lost_node() {
    let fleet = &with_kueue();
    let all = every_kind(fleet, QUOTA);
    let pods = run_all(&all, &[]);
    all.iter().for_each(Queued::add_rival);
    // The node dies while its pods are being stopped, so no kubelet confirms their end.
    for pods in &pods {
        fleet.ns.wait_for(POD, pods[1].name(), "its deletion", is_terminating);
    }
    silence("b");
    pods.iter().for_each(|pods| fleet.confirm_deletion(&pods[0]));
    all.iter().for_each(Queued::wait_for_rival);
}
