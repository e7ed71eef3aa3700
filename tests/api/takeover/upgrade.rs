//! Upgrading Heliostat. The objects that a release stored are restored, and this build takes over.

use std::fs;

use super::*;

/// Owners come before their children.
const KINDS: [Kind; 14] = [
    RAY_SERVICE,
    RAY_JOB,
    RAY_CLUSTER,
    PYTORCH_JOB,
    Kind("kubeflow.org/v1", "tfjobs"),
    Kind("kubeflow.org/v1", "mpijobs"),
    SERVICE_ACCOUNT,
    ROLE,
    Kind("rbac.authorization.k8s.io/v1", "rolebindings"),
    CONFIG_MAP,
    SECRET,
    SERVICE,
    JOB,
    POD,
];
/// Stands for the namespace in a recording.
const NAMESPACE: &str = "recorded-namespace";
const WORKLOAD_KINDS: usize = 6;
const TRAINING_PODS: &str = "training.kubeflow.org/replica-type";
const STRATEGY: &str = "/metadata/annotations/heliostat.dev~1upgrade-strategy";

#[test]
fn an_upgrade_from_each_release_restarts_no_pod() {
    let folder = checkout().join("tests/api/takeover/releases");
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        assert_taken_over(&fs::read_to_string(file).unwrap());
    }
}

/// Also leaves the recording in the cluster's folder, to be added to `releases/` at a release.
#[test]
fn objects_that_are_restored_from_a_backup_keep_their_pods() {
    let recording = record();
    fs::write(cluster_folder().join("release.jsonl"), &recording).unwrap();
    assert_taken_over(&recording);
}

/// Runs a workload of each shape, and returns all their objects, one on each line.
fn record() -> String {
    let Served { ns, operator } = &served();
    let named = |file: &str, name: &str| {
        example(file).pop().unwrap().with("/metadata", json!({"name": name}))
    };
    // These replace their pods as soon as a digest differs.
    let rolling = |file, name| named(file, name).with(STRATEGY, "RollingUpdate");
    ns.create(&rolling("ray-cluster.yaml", "rolling"));
    ns.create(&rolling("ray/autoscaling.yaml", "autoscaling"));
    ns.create(&rolling("ray/token-auth.yaml", "token"));
    ns.create(&ray_cluster("recreate", 2).with("/spec/upgradeStrategy/type", "Recreate"));
    ns.create(&named("ray-service.yaml", "service"));
    ns.create(&ray_job("job", "true", 1));
    run_job(ns, "job");
    ns.wait_count(JOB, "", 1);
    for cluster in ns.wait_count(RAY_CLUSTER, "", 6) {
        ns.run_cluster(cluster.name());
    }

    let jobs = ["pytorch", "tensorflow", "mpi"]
        .map(|name| ns.create(&named(&format!("training/{name}.yaml"), name)));
    for (job, kind) in jobs.iter().zip(&KINDS[3..]) {
        ns.wait_for(*kind, job.name(), "it to run", |job| {
            let pods = ns.list(POD, TRAINING_PODS);
            let pending = pods.iter().filter(|pod| pod.at("/status/phase") == "Pending");
            pending.for_each(|pod| ns.run_pod(pod));
            job.condition("Running")["status"] == "True"
        });
    }
    settle(ns, operator);
    let line = |object: Value| object.to_string().replace(&ns.name, NAMESPACE) + "\n";
    KINDS
        .iter()
        .flat_map(|&kind| ns.list(kind, "").into_iter().filter_map(move |it| backup(kind, it)))
        .map(line)
        .collect()
}

/// Drops the fields and objects that the API server or the built-in controllers would recreate.
fn backup(kind: Kind, mut object: Value) -> Option<Value> {
    let owner = object.text("/metadata/ownerReferences/0/kind");
    let is_workload = KINDS[..WORKLOAD_KINDS].iter().any(|workload| workload.1 == kind.1);
    if owner == "Job" || (owner.is_empty() && !is_workload) {
        return None;
    }
    let mut remove = |parent: &str, fields: &[&str]| {
        if let Some(Value::Object(parent)) = object.pointer_mut(parent) {
            parent.retain(|field, value| !fields.contains(&&**field) || value == "None");
        }
    };
    remove("/metadata", &["managedFields", "resourceVersion", "creationTimestamp", "generation"]);
    remove("/spec", &["clusterIP", "clusterIPs"]);
    if kind.1 == JOB.1 {
        remove("", &["status"]);
        remove("/spec", &["selector"]);
        remove(
            "/spec/template/metadata/labels",
            &["controller-uid", "batch.kubernetes.io/controller-uid"],
        );
    }
    if kind.1 == SECRET.1 {
        object["data"]["auth_token"] = json!("cmVjb3JkZWQ=");
    }
    Some(json!({"apiVersion": kind.0, "plural": kind.1, "object": object}))
}

/// Creates the recorded objects. They get new UIDs, which replace the old ones wherever those occur.
fn restore(ns: &Namespace, recording: &str) {
    let mut recording = recording.replace(NAMESPACE, &ns.name);
    let entry = |recording: &str, index| -> Value {
        serde_json::from_str(recording.lines().nth(index).unwrap()).unwrap()
    };
    let count = recording.lines().count();
    for index in 0..count {
        let entry = entry(&recording, index);
        let (kind, old) =
            (Kind(entry.text("/apiVersion"), entry.text("/plural")), &entry["object"]);
        let new = api::call(
            "POST",
            &kind.path(&ns.name),
            api::JSON,
            &old.clone().with("/metadata/uid", ""),
        );
        recording = recording.replace(old.uid(), new.uid());
    }
    for index in 0..count {
        let entry = entry(&recording, index);
        let (kind, old) =
            (Kind(entry.text("/apiVersion"), entry.text("/plural")), &entry["object"]);
        ns.patch(
            kind,
            old.name(),
            json!({"metadata": {"annotations": old["metadata"]["annotations"]}}),
        );
        if old["status"].is_object() {
            // No Ray answers here, and the recording is older than the limit on such an outage.
            let status = old["status"].clone().with("/jobStatusCheckFailureStartTime", ());
            set_status(ns, kind, old.name(), status);
        }
    }
}

fn assert_taken_over(recording: &str) {
    let ns = &Namespace::fresh();
    restore(ns, recording);
    let pods = || [RAY_PODS, TRAINING_PODS].map(|selector| ns.list(POD, selector)).concat();
    let before = pods();
    assert!(before.len() >= 20, "{} pods", before.len());

    let operator = Operator::start(ns);
    settle(ns, &operator);
    let after = pods();
    assert_eq!((uids(&after), comings_and_goings(&operator)), (uids(&before), vec![]));
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(after["spec"], before["spec"]);
    }
    ns.wait_until(RAY_JOB, "job", STAGE, "Running");
    for &kind in &KINDS[..WORKLOAD_KINDS] {
        for workload in ns.list(kind, "") {
            let code = workload.text("/status/diagnosis/code");
            assert!(
                !["pods-outdated", "edit-not-applied", "invalid-spec"].contains(&code),
                "{workload}"
            );
        }
    }
}

fn settle(ns: &Namespace, operator: &Operator) {
    for &kind in &KINDS[..WORKLOAD_KINDS] {
        ns.list(kind, "").iter().for_each(|workload| operator.settle(ns, kind, workload.name()));
    }
}
