//! MPIJob `v2beta1`. Each test swaps the CRD, and waits up to a minute for Kubernetes to notice.

use super::*;

const LAUNCHERS: &str = "training.kubeflow.org/job-role=launcher";
const WORKERS: &str = "training.kubeflow.org/job-role=worker";

fn mpi_job() -> Value {
    example("training/mpi-v2beta1.yaml").remove(0).with("/metadata", json!({"name": "job"}))
}

fn start_operator(ns: &Namespace) -> Operator {
    let values = "singleNamespaceInstall=true,training.mpiJobVersion=v2beta1";
    Operator::start_with(&Account::with_chart_values(ns, values), |command| command)
}

#[track_caller]
fn wait_launcher_after(ns: &Namespace, old: &Value) -> Value {
    let is_new = |pods: &[Value]| matches!(pods, [pod] if pod.uid() != old.uid());
    ns.wait_list(POD, LAUNCHERS, "a new launcher", is_new).remove(0)
}

#[test]
#[ignore = "slow"]
fn a_launcher_is_retried_suspended_and_keeps_its_log() {
    let ns = &Namespace::exclusive();
    let _crd = Crd::mpi_job_v2(ns);
    let operator = start_operator(ns);
    ns.create(&mpi_job().with("/spec/runPolicy", json!({"cleanPodPolicy": "All"})));
    let first = run_ranks(ns, MPI_JOB_V2, 3).remove(0);
    let hosts = [0, 1].map(|index| format!("job-worker-{index}.job.{}.svc", ns.name));
    let echoes = format!("#!/bin/sh\necho {}\necho {}\n", hosts[0], hosts[1]);
    let config = ns.wait_until(CONFIG_MAP, "job-config", "/data/discover_hosts.sh", echoes);
    assert_eq!(config["data"]["hostfile"], format!("{} slots=2\n{} slots=2\n", hosts[0], hosts[1]));
    assert_eq!(ns.get(SECRET, "job-ssh")["type"], "kubernetes.io/ssh-auth");
    assert_contains(&heliostat(&["status", "mpijob/job", "-n", &ns.name]).run().ok(), first.name());
    let report = heliostat(&["doctor", "mpijob/job", "-n", &ns.name]).run().stdout;
    assert!(!report.contains("mpijobs.kubeflow.org") && !report.contains("missing"), "{report}");

    let workers = ns.list(POD, WORKERS);
    ns.end_pod(&first, 1, "");
    let second = wait_launcher_after(ns, &first);
    assert_eq!(uids(&ns.list(POD, WORKERS)), uids(&workers));

    ns.set(MPI_JOB_V2, "job", "/spec/runPolicy/suspend", true);
    ns.wait_count(POD, RANKS, 0);
    ns.wait_gone(JOB, "job-launcher");
    ns.set(MPI_JOB_V2, "job", "/spec/runPolicy/suspend", false);
    let third = wait_launcher_after(ns, &second);
    run_ranks(ns, MPI_JOB_V2, 3);
    ns.end_pod(&third, 0, "");
    wait_stage(ns, MPI_JOB_V2, "Succeeded");
    assert_eq!(uids(&ns.wait_count(POD, RANKS, 1)), [third.uid()]);
    let warnings = operator.warnings();
    let reasons: Vec<_> = warnings.iter().map(|it| it.text("/reason")).collect();
    assert_eq!(reasons, ["ContainerFailing", "MPIJobRestarting"]);
}

#[test]
#[ignore = "slow"]
fn the_mpi_operators_crd_and_its_job_are_left_alone_and_then_taken_over() {
    let ns = &Namespace::exclusive();
    let crd = Crd::borrow(ns, "mpijobs");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v2beta1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    crd.install(&crd.shipped().with("/spec/versions", json!([version])));
    let path = format!("{CRDS}/mpijobs.kubeflow.org");
    let theirs = api::get(&path);

    let job = ns.create(&mpi_job().with("/spec/mpiReplicaSpecs/Worker", ()));
    let labels = json!({RANKS: "job", "training.kubeflow.org/operator-name": "mpi-operator", "training.kubeflow.org/job-role": "launcher"});
    let template = job.at("/spec/mpiReplicaSpecs/Launcher/template").clone();
    let template =
        template.with("/metadata/labels", labels).with("/spec/restartPolicy", "OnFailure");
    let metadata = json!({"name": "job-launcher", "labels": {"app": "job"}, "ownerReferences": owned_by(&job)});
    ns.create(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}));
    let launcher = ns.wait_count(POD, LAUNCHERS, 1).remove(0);
    ns.run_pod(&launcher);

    assert_contains(&heliostat(&["crds", "--apply"]).run().ok(), "mpijobs.kubeflow.org left alone");
    let refused = heliostat(&["crds", "--apply", "--take-over", "--mpijob-version=v1"]).run();
    assert_contains(&refused.stderr, "is installed as v2beta1, and is never replaced by v1");
    assert_eq!(api::get(&path)["spec"], theirs["spec"]);
    let operator = start_operator(ns);
    operator.wait_log("MPIJobs are left to their controller");
    assert_eq!(operator.account.writes(), []);

    heliostat(&["crds", "--apply", "--take-over"]).run().ok();
    wait_stage(ns, MPI_JOB_V2, "Running");
    ns.end_pod(&launcher, 0, "");
    wait_stage(ns, MPI_JOB_V2, "Succeeded");
    assert_eq!(uids(&ns.list(POD, LAUNCHERS)), [launcher.uid()]);
}
