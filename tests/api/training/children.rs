//! A training job's children other than pods.

use super::*;

const AUTOSCALER: Kind = Kind("autoscaling/v2", "horizontalpodautoscalers");

#[test]
fn an_elastic_job_scales_and_has_an_autoscaler_unless_suspended() {
    let Served { ns, operator: _operator } = &served();
    let target = json!({"type": "Utilization", "averageUtilization": 80});
    let metrics = json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}]);
    let policy = json!({"minReplicas": 1, "maxReplicas": 4, "metrics": metrics});
    ns.create(
        &pytorch_job()
            .with("/spec/pytorchReplicaSpecs/Master", ())
            .with("/spec/elasticPolicy", policy),
    );
    run_ranks(ns, PYTORCH_JOB, 2);
    let autoscaler = ns.wait_until(AUTOSCALER, "job", "/spec/maxReplicas", 4);
    assert_fields(
        &autoscaler["spec"],
        json!({"scaleTargetRef": {"kind": "PyTorchJob", "name": "job"}, "metrics": metrics}),
    );
    ns.wait_until(PYTORCH_JOB, "job", "/status/replicaStatuses/Worker/active", 2);
    ns.set(PYTORCH_JOB, "job", "/spec/elasticPolicy/maxReplicas", 5);
    ns.wait_until(AUTOSCALER, "job", "/spec/maxReplicas", 5);

    let scale = ns.wait_until(PYTORCH_JOB, "job/scale", "/status/replicas", 2);
    assert_eq!(ns.list(POD, scale.text("/status/selector")).len(), 2);
    ns.patch(PYTORCH_JOB, "job/scale", json!({"spec": {"replicas": 1}}));
    for kind in [POD, SERVICE] {
        assert_eq!(names(&ns.wait_count(kind, RANKS, 1)), ["job-worker-0"]);
    }
    assert_eq!(ns.get(PYTORCH_JOB, "job").condition("Running")["status"], "True");

    ns.set(PYTORCH_JOB, "job", "/spec/runPolicy", json!({"suspend": true}));
    ns.wait_gone(AUTOSCALER, "job");
}

#[test]
fn an_mpi_launcher_may_exec_in_its_workers_alone() {
    let Served { ns, operator: _operator } = &served();
    let command = "/spec/mpiReplicaSpecs/Launcher/template/spec/containers/0/command";
    let elastic = json!(["horovodrun", "--host-discovery-script", "/etc/mpi/discover_hosts.sh"]);
    ns.create(&example_job("mpi").with("/spec/slotsPerWorker", 4).with(command, elastic));
    run_ranks(ns, MPI_JOB, 3);
    let config = ns.wait_until(
        CONFIG_MAP,
        "job-config",
        "/data/discover_hosts.sh",
        "#!/bin/sh\necho job-worker-0:4\necho job-worker-1:4\n",
    );
    assert_eq!(config["data"]["hostfile"], "job-worker-0 slots=4\njob-worker-1 slots=4\n");
    assert_contains(config.text("/data/kubexec.sh"), "--container mpi --");
    assert!(ns.list(SERVICE, "").is_empty());

    let account = format!("--as=system:serviceaccount:{}:job-launcher", ns.name);
    let may_exec = |pod: &str| {
        ns.kubectl(&[
            "auth",
            "can-i",
            "create",
            &format!("pods/{pod}"),
            "--subresource=exec",
            &account,
        ])
        .run()
        .code
            == Some(0)
    };
    eventually("the binding", || may_exec("job-worker-1"), |may| *may);
    assert!(!may_exec("another"));
    ns.set(MPI_JOB, "job", "/spec/mpiReplicaSpecs/Worker/replicas", 0);
    eventually("the narrower role", || may_exec("job-worker-1"), |may| !may);
    assert!(!may_exec("another"));
}

#[test]
fn a_launchers_own_account_is_used_or_made() {
    let Served { ns, operator: _operator } = &served();
    let field = "/spec/mpiReplicaSpecs/Launcher/template/spec/serviceAccountName";
    let there = ns.create(
        &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "there"}}),
    );
    for account in ["there", "absent"] {
        ns.create(&example_job("mpi").with("/metadata/name", account).with(field, account));
        ns.wait_until(POD, &format!("{account}-launcher"), "/spec/serviceAccountName", account);
    }
    assert_eq!(ns.get(SERVICE_ACCOUNT, "there"), there);
    assert!(!ns.events("there").iter().any(|event| event.starts_with("Warning")));
}

/// As the Training Operator leaves it: no label or annotation of ours on anything.
#[test]
fn a_running_job_is_adopted_without_a_restart() {
    let ns = &Namespace::fresh();
    let job = ns.create(&example_job("jax").with("/spec/jaxReplicaSpecs/Worker/replicas", 1));
    let labels = json!({
        "training.kubeflow.org/operator-name": "jaxjob-controller",
        RANKS: "job",
        "training.kubeflow.org/replica-type": "worker",
        "training.kubeflow.org/replica-index": "0",
    });
    let metadata =
        json!({"name": "job-worker-0", "labels": labels, "ownerReferences": owned_by(&job)});
    let child = |kind, spec| {
        ns.create(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}))
    };
    let pod = child("Pod", json!({"containers": [{"name": "jax", "image": "older"}]}));
    let service = child("Service", json!({"clusterIP": "None", "selector": labels}));
    ns.run_pod(&pod);

    let (operator, kind) = (Operator::start(ns), Kind("kubeflow.org/v1", "jaxjobs"));
    wait_stage(ns, kind, "Running");
    ns.wait_count(SERVICE, "heliostat.dev/managed", 1);
    operator.settle(ns, kind, "job");
    assert_eq!(
        [ns.get(POD, "job-worker-0").uid(), ns.get(SERVICE, "job-worker-0").uid()],
        [pod.uid(), service.uid()]
    );
    let writes = operator.account.writes();
    operator.settle(ns, kind, "job");
    assert_eq!(operator.account.writes(), writes);
}
