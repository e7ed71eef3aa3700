//! `doctor`, `check` and `render` on every kind of workload.

use std::collections::BTreeSet;
use std::fs;

use super::*;

/// One example of each kind.
fn one_of_each() -> Vec<Value> {
    let files = |folder: &str| {
        let entries = fs::read_dir(checkout().join("examples").join(folder)).unwrap();
        let names = entries
            .map(|entry| format!("{folder}/{}", entry.unwrap().file_name().to_str().unwrap()));
        names.filter(|name| name.ends_with(".yaml")).collect::<BTreeSet<_>>()
    };
    let mut kinds = BTreeSet::new();
    let mut all: Vec<Value> =
        [".", "training"].into_iter().flat_map(files).flat_map(|file| example(&file)).collect();
    all.retain(|it| {
        ["ray.io/v1", "kubeflow.org/v1"].contains(&it.text("/apiVersion"))
            && kinds.insert(it.text("/kind").to_owned())
    });
    all
}

fn refused(report: &Report) -> Vec<&Value> {
    report
        .json
        .items("/findings")
        .iter()
        .filter(|finding| finding["code"] == "admission-denied")
        .collect()
}

#[test]
fn pod_security_is_foreseen_found_and_cured_for_every_kind() {
    let ns = &Namespace::fresh();
    restrict(ns);
    let kinds_of = |findings: Vec<&Value>| {
        findings.iter().map(|it| it.text("/object/kind").to_owned()).collect::<BTreeSet<_>>()
    };
    let workloads = one_of_each();
    let mut kinds: BTreeSet<String> =
        workloads.iter().map(|it| it.text("/kind").to_owned()).collect();
    assert_eq!(kinds_of(refused(&check_server::check(ns, &Vec::from_iter(&workloads)))), kinds);

    for workload in &workloads {
        ns.create(workload);
    }
    // A RayCronJob has no missing child until its first run is due.
    kinds.remove("RayCronJob");
    let report = doctor(ns, &[]);
    assert_eq!(kinds_of(refused(&report)), kinds);
    refused(&report).into_iter().for_each(paste);
    let report = doctor(ns, &[]);
    assert!(!report.has("admission-denied") && !report.has("child-rejected"), "{:#}", report.json);
}

#[test]
#[ignore = "slow"]
fn children_of_rarer_kinds_are_seen_and_a_secret_is_not_missed() {
    let Served { ns, operator: _operator } = &served();
    // The user's own account, which the cluster does not own.
    ns.create(&object("ServiceAccount", "rich"));
    let cluster = ray_cluster("rich", 0).with("/spec/enableInTreeAutoscaling", true);
    ns.create(
        &cluster
            .with("/spec/authOptions/mode", "token")
            .with("/spec/networkPolicy/mode", "DenyAll"),
    );
    ns.run_cluster("rich");
    ns.wait_count(Kind("networking.k8s.io/v1", "networkpolicies"), "", 2);
    let file = bundles::scratch_file("rich");
    assert_eq!(doctor(ns, &["--bundle", &file]).json, json!({"findings": [], "unchecked": []}));
    let bundle: Value = fs::read_to_string(file).unwrap().parse().unwrap();
    let kinds = bundle.at("/evidence/objects");
    assert!(kinds["Secret"].is_null() && !kinds.items("/RoleBinding").is_empty(), "{kinds}");
}

#[test]
fn a_cron_job_is_rendered_with_its_first_run() {
    let spec = json!({"schedule": "0 3 * * *", "jobTemplate": ray_job("a", "true", 1)["spec"]});
    let cron_job = ray_job("nightly", "", 0).with("/kind", "RayCronJob").with("/spec", spec);
    let children =
        documents(&heliostat(&["render", "-f", "-"]).run_with_input(&cron_job.to_string()).ok());
    let count = |kind: &str| children.iter().filter(|child| child["kind"] == kind).count();
    assert_eq!(["RayJob", "RayCluster", "Pod", "Job"].map(count), [1, 1, 2, 1]);
}

#[test]
fn of_the_training_operators_pods_the_rank_that_failed_first_is_named() {
    let ns = &Namespace::fresh();
    let _operator = Upstream::training_operator(ns);
    let spec = json!({"containers": [{"name": "pytorch", "image": "a"}], "restartPolicy": "Never"});
    let role = |replicas: u32| json!({"replicas": replicas, "restartPolicy": "Never", "template": {"spec": spec}});
    let job = object("PyTorchJob", "train").with("/apiVersion", "kubeflow.org/v1");
    let job = ns.create(
        &job.with("/spec/pytorchReplicaSpecs", json!({"Master": role(1), "Worker": role(2)})),
    );
    let echo = "RuntimeError: Connection closed by peer";
    for (role, index, last_words) in
        [("master", "0", echo), ("worker", "0", echo), ("worker", "1", "ValueError: nan")]
    {
        let label = |name| format!("/metadata/labels/training.kubeflow.org~1{name}");
        let pod = object("Pod", &format!("train-{role}-{index}"))
            .with(&label("job-name"), "train")
            .with(&label("replica-type"), role)
            .with(&label("replica-index"), index)
            .with("/metadata/ownerReferences", owned_by(&job))
            .with("/spec", spec.clone());
        ns.end_pod(&ns.create(&pod), 1, last_words);
    }
    doctor(ns, &["pytorchjob/train"])
        .finding("container-failing", "pod train-worker-1 exited with code 1: ValueError");
}
