//! The seven kinds: their schemas, and which are served.

use super::*;

#[test]
fn every_example_runs_to_its_end() {
    let Served { ns, operator } = &served();
    let examples = [
        ("pytorch", 3),
        ("tensorflow", 2),
        ("mpi", 3),
        ("xgboost", 2),
        ("paddle", 2),
        ("jax", 2),
        ("mxnet", 4),
    ];
    for (framework, count) in examples {
        let job = ns.create(&example_job(framework).with("/metadata/name", framework));
        let plural = job.text("/kind").to_lowercase() + "s";
        for pod in ns.wait_count(POD, &format!("{RANKS}={framework}"), count) {
            assert_fields(pod.at("/metadata/ownerReferences"), owned_by(&job));
            // Skip the MPI workers, which are deleted as soon as the launcher ends.
            if !pod.name().starts_with("mpi-worker") {
                ns.end_pod(&pod, 0, "");
            }
        }
        let is_done = |it: &Value| it.condition("Succeeded")["status"] == "True";
        let job = ns.wait_for(Kind("kubeflow.org/v1", &plural), framework, "success", is_done);
        let since = |stage| job.condition(stage).text("/lastTransitionTime");
        assert!(since("Created") < since("Succeeded"), "Flyte would not see the end of {job}");
    }
    assert_eq!(operator.warnings(), [] as [Value; 0]);
    for series in [
        "heliostat_training_jobs",
        "training_operator_jobs_created_total",
        "training_operator_jobs_successful_total",
    ] {
        eventually(series, || operator.metric(series), |jobs| *jobs == 7.0);
    }
}

#[test]
fn the_schema_refuses_bad_jobs() {
    let ns = Namespace::fresh();
    let container = format!("{WORKER}/template/spec/containers/0");
    let role = pytorch_job().at(WORKER).clone();
    let elastic = pytorch_job().with("/spec/elasticPolicy/nProcPerNode", 2);
    let chief = example_job("tensorflow").at("/spec/tfReplicaSpecs/Worker").clone();
    for (job, words) in [
        (pytorch_job().with("/metadata/name", "1st"), "must start with a letter"),
        (pytorch_job().with("/spec/pytorchReplicaSpecs/Boss", role), "are Master and Worker"),
        (
            pytorch_job().with("/spec/pytorchReplicaSpecs/Master/replicas", 2),
            "Master.replicas must be 1",
        ),
        (pytorch_job().with(&format!("{WORKER}/replicas"), 0), "1 or more"),
        (pytorch_job().with(&format!("{WORKER}/restartPolicy"), "Sometimes"), "restartPolicy"),
        (pytorch_job().with(&format!("{container}/name"), "main"), "named pytorch"),
        (pytorch_job().with(&format!("{container}/image"), ()), "needs an image"),
        (pytorch_job().with("/spec/runPolicy/managedBy", "other"), "managedBy"),
        (pytorch_job().with("/spec/runPolicy/cleanPodPolicy", "none"), "cleanPodPolicy"),
        (elastic.clone().with("/spec/nprocPerNode", "2"), "cannot be used with nprocPerNode"),
        (elastic.with(WORKER, ()), "needs the role Worker"),
        (example_job("mpi").with("/spec/mpiReplicaSpecs/Launcher", ()), "Launcher is required"),
        (example_job("xgboost").with("/spec/xgbReplicaSpecs/Master", ()), "Master is required"),
        (example_job("mxnet").with("/spec/jobMode", ()), "jobMode"),
        (
            example_job("tensorflow")
                .with("/spec/tfReplicaSpecs", json!({"Chief": chief, "Master": chief})),
            "not both",
        ),
    ] {
        assert_contains(&ns.try_create(&job).unwrap_err().message, words);
    }
    ns.create(&pytorch_job());
    let patch = json!({"spec": {"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue"}}});
    let refusal =
        api::try_call("PATCH", &ns.path(PYTORCH_JOB, "job"), api::MERGE_PATCH, &patch).unwrap_err();
    assert_contains(&refusal.message, "immutable");
}

#[test]
fn a_job_that_only_the_operator_can_fault_creates_nothing_until_corrected() {
    let Served { ns, operator } = &served();
    let scope = "/metadata/annotations/heliostat.dev~1restart-scope";
    ns.create(&pytorch_job().with(scope, "All"));
    let job = ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis/code", "invalid-spec");
    assert_contains(job.condition("Created").text("/message"), "restart-scope");
    assert_ne!(job.text("/status/startTime"), "");
    operator.settle(ns, PYTORCH_JOB, "job");
    assert!(ns.list(POD, "").is_empty() && ns.list(SERVICE, "").is_empty());

    ns.set(PYTORCH_JOB, "job", scope, "Job");
    let _ = run_ranks(ns, PYTORCH_JOB, 3);
    assert_eq!(
        ns.get(PYTORCH_JOB, "job").condition("Created")["message"],
        "The PyTorchJob is created."
    );
}

#[test]
fn another_controllers_job_is_left_alone() {
    let Served { ns, operator } = &served();
    ns.create(&pytorch_job().with("/spec/runPolicy/managedBy", "kueue.x-k8s.io/multikueue"));
    operator.settle(ns, PYTORCH_JOB, "job");
    assert_eq!(operator.account.writes(), []);
}

#[test]
fn a_kind_that_is_switched_off_needs_no_permission() {
    let ns = &Namespace::fresh();
    let account =
        Account::with_chart_values(ns, "singleNamespaceInstall=true,disabledKinds={MPIJob}");
    account.wait_until_allowed("list", "kubeflow.org", "mpijobs", false);
    assert!(!ns.get(ROLE, &ns.name).to_string().contains("pods/exec"));
    let operator = Operator::start_with(&account, |command| command.arg("--disable=ray,MPIJob"));
    ns.create(&example_job("mpi"));
    ns.create(&ray_cluster("small", 1));
    ns.create(&pytorch_job());
    run_ranks(ns, PYTORCH_JOB, 3);
    assert_eq!(ns.list(POD, "").len(), 3);
    assert!(
        !account
            .requests()
            .iter()
            .any(|it| it.resource.starts_with("ray") || it.resource == "mpijobs")
    );
    assert_eq!(operator.warnings(), [] as [Value; 0]);
}
