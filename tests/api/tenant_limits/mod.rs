//! What one tenant can do to the shared operator. Each abuse must have a bounded, clear outcome.

mod heads;

use super::*;

const MEBIBYTE: usize = 1 << 20;
const RESIDENT: &str = "process_resident_memory_bytes";

struct Tenants {
    operator: Operator,
    offender: Namespace,
    neighbour: Namespace,
    resident_at_first: f64,
}

impl Tenants {
    fn with_variables(variables: &[(&str, &str)]) -> Tenants {
        let (offender, neighbour) = (Namespace::fresh(), Namespace::fresh());
        let account = Account::with_chart_values(&offender, "useKubernetesProxy=true");
        let operator = Operator::start_with(&account, |command| {
            command.args(["--watch-namespace", &neighbour.name]).envs(variables.iter().copied())
        });
        Tenants { resident_at_first: operator.metric(RESIDENT), operator, offender, neighbour }
    }

    fn new() -> Tenants {
        Tenants::with_variables(&[])
    }

    fn assert_neighbour_is_served(&self) {
        self.neighbour.create(&ray_cluster("neighbour", 1));
        self.neighbour.run_cluster("neighbour");
        let growth = (self.operator.metric(RESIDENT) - self.resident_at_first) as usize / MEBIBYTE;
        assert!(growth < 96, "the operator grew by {growth} MiB");
    }

    /// Asserts that the workload is diagnosed as over `limit`, and gets no pod.
    fn assert_refused(&self, kind: Kind, workload: &Value, limit: &str) {
        self.offender.create(workload);
        let diagnosis = self.offender.wait_diagnosis(kind, workload.name(), "invalid-spec");
        assert_contains(&diagnosis.to_string(), limit);
        assert_eq!(names(&self.offender.list(POD, "")), [""; 0]);
    }
}

/// A RayCluster, and the kinds that embed its spec.
fn ray_kinds_around(cluster: Value) -> [(Kind<'static>, Value); 3] {
    let around = |kind, spec| cluster.clone().with("/kind", kind).with("/spec", spec);
    [
        (
            RAY_JOB,
            around("RayJob", json!({"entrypoint": "true", "rayClusterSpec": cluster["spec"]})),
        ),
        (
            RAY_SERVICE,
            around(
                "RayService",
                json!({"serveConfigV2": "applications: []", "rayClusterConfig": cluster["spec"]}),
            ),
        ),
        (RAY_CLUSTER, cluster),
    ]
}

#[test]
fn two_billion_replicas_are_refused_with_the_limit() {
    const MANY: u32 = 2_000_000_000;
    let tenants = Tenants::new();
    for field in ["replicas", "minReplicas", "numOfHosts"] {
        let cluster =
            ray_cluster(&field.to_lowercase(), 1).with(&format!("{GROUP}/maxReplicas"), MANY);
        for (kind, workload) in ray_kinds_around(cluster.with(&format!("{GROUP}/{field}"), MANY)) {
            tenants.assert_refused(kind, &workload, "20000");
        }
    }
    tenants.assert_refused(PYTORCH_JOB, &sleeping_pytorch_job("ranks", MANY), "10000");
    tenants.assert_neighbour_is_served();
}

#[test]
fn a_template_of_a_megabyte_is_refused_and_one_near_the_limit_runs() {
    let tenants = Tenants::new();
    let padded = |name, bytes| {
        ray_cluster(name, 8)
            .with(&format!("{GROUP}/template/spec/containers/0/env"), padding(bytes))
    };
    for (kind, workload) in ray_kinds_around(padded("huge", MEBIBYTE)) {
        tenants.assert_refused(kind, &workload, "the limit is 512 KiB");
    }
    let variables = "/spec/pytorchReplicaSpecs/Worker/template/spec/containers/0/env";
    let job = sleeping_pytorch_job("huge", 8).with(variables, padding(MEBIBYTE));
    tenants.assert_refused(PYTORCH_JOB, &job, "the limit is 512 KiB");

    tenants.offender.create(&padded("large", MEBIBYTE * 2 / 5));
    tenants.assert_neighbour_is_served();
    tenants.offender.wait_count(POD, WORKERS, 8);
}

fn padding(bytes: usize) -> Value {
    json!([{"name": "PADDING", "value": "x".repeat(bytes)}])
}

#[test]
fn a_template_that_names_another_namespace_stays_in_its_own() {
    let tenants = Tenants::new();
    let Tenants { offender, neighbour, .. } = &tenants;
    let elsewhere = || json!({"namespace": neighbour.name});
    let cluster = ray_cluster("cluster", 1)
        .with("/spec/headGroupSpec/template/metadata", elsewhere())
        .with("/spec/headGroupSpec/headService/metadata", elsewhere())
        .with(&format!("{GROUP}/template/metadata"), elsewhere());
    let [(_, job), (_, service), (_, cluster)] = ray_kinds_around(cluster);
    let submitter = json!({"metadata": elsewhere(), "spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    offender
        .create(&job.with("/metadata/name", "job").with("/spec/submitterPodTemplate", submitter));
    offender.create(
        &service.with("/metadata/name", "service").with("/spec/serveService/metadata", elsewhere()),
    );
    offender.create(&cluster);
    offender.create(
        &sleeping_pytorch_job("ranks", 1)
            .with("/spec/pytorchReplicaSpecs/Worker/template/metadata", elsewhere()),
    );
    run_job(offender, "job");

    // Three clusters of two pods, a submitter, and two ranks.
    offender.wait_count(POD, "", 3 * 2 + 1 + 2);
    assert_eq!([POD, SERVICE, JOB, RAY_CLUSTER].map(|kind| neighbour.list(kind, "").len()), [0; 4]);
    tenants.assert_neighbour_is_served();
}

#[test]
fn a_foreign_pod_with_our_labels_is_neither_counted_nor_touched() {
    let Served { ns, operator } = &served();
    let workloads =
        [(RAY_CLUSTER, ray_cluster("ours", 1)), (PYTORCH_JOB, sleeping_pytorch_job("ours", 1))];
    workloads.iter().for_each(|(_, workload)| drop(ns.create(workload)));
    let imitate = |pod: &Value| {
        let metadata =
            json!({"name": format!("not-{}", pod.name()), "labels": pod["metadata"]["labels"]});
        let imitation = ns.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}),
        );
        ns.run_pod(&imitation);
        ns.get(POD, imitation.name())
    };
    let foreign: Vec<_> = ns.wait_count(POD, "", 4).iter().map(imitate).collect();
    workloads.iter().for_each(|(kind, _)| operator.settle(ns, *kind, "ours"));
    assert_fields(
        &ns.get(RAY_CLUSTER, "ours")["status"],
        json!({"state": null, "readyWorkerReplicas": null}),
    );
    assert_eq!(*ns.get(PYTORCH_JOB, "ours").condition("Running"), Value::Null);

    ns.set(RAY_CLUSTER, "ours", "/spec/suspend", true);
    ns.set(PYTORCH_JOB, "ours", "/spec/runPolicy", json!({"suspend": true}));
    ns.wait_until(RAY_CLUSTER, "ours", "/status/state", "suspended");
    ns.wait_count(POD, "", foreign.len());
    assert_eq!(foreign.iter().map(|pod| ns.get(POD, pod.name())).collect::<Vec<_>>(), foreign);
}
