//! Running training jobs, as the Training Operator leaves them.

use super::*;

const MPI_JOB: Kind = Kind("kubeflow.org/v1", "mpijobs");

fn running_job(ns: &Namespace, kind: Kind, framework: &str) -> Value {
    let manifest = example(&format!("training/{framework}.yaml"))
        .remove(1)
        .with("/metadata", json!({"name": "job"}));
    ns.create(
        &manifest.with("/spec/runPolicy", json!({"managedBy": "kubeflow.org/training-operator"})),
    );
    let conditions =
        [true_since_long("Created", "JobCreated"), true_since_long("Running", "JobRunning")];
    set_status(ns, kind, "job", json!({"startTime": LONG_AGO, "conditions": conditions}))
}

fn labels(job: &Value, role: &str, index: Option<u32>) -> Value {
    let labels = json!({
        "training.kubeflow.org/job-name": "job",
        "training.kubeflow.org/operator-name": format!("{}-controller", job.text("/kind").to_lowercase()),
        "training.kubeflow.org/replica-type": role,
    });
    labels.with("/training.kubeflow.org~1replica-index", index.map(|index| index.to_string()))
}

fn assert_adopts_and_completes(ns: &Namespace, kind: Kind, ending_pods: &[&str]) {
    let pods = ns.list(POD, "");
    let operator = Operator::start(ns);
    ns.wait_until(kind, "job", "/status/replicaStatuses/Worker/active", 2);
    operator.settle(ns, kind, "job");
    assert_eq!((ns.list(POD, ""), comings_and_goings(&operator)), (pods, vec![]));

    ending_pods.iter().for_each(|pod| ns.end_pod(&ns.get(POD, pod), 0, ""));
    let job = ns.wait_for(kind, "job", "it to succeed", |job| {
        job.condition("Succeeded")["status"] == "True"
    });
    assert_eq!(job.at("/status/startTime"), LONG_AGO);
}

#[test]
fn a_pytorch_job_runs_to_its_end_on_the_same_pods() {
    let ns = &Namespace::fresh();
    let job = running_job(ns, PYTORCH_JOB, "pytorch");
    for (role, index) in [("master", 0), ("worker", 0), ("worker", 1)] {
        let (name, labels) = (format!("job-{role}-{index}"), labels(&job, role, Some(index)));
        running_pod(ns, &job, &name, &labels, "pytorch");
        headless_service(ns, &job, &name, &labels, &labels);
    }
    assert_adopts_and_completes(ns, PYTORCH_JOB, &["job-master-0", "job-worker-0", "job-worker-1"]);
}

#[test]
fn an_mpi_launcher_keeps_its_account_and_its_files() {
    let ns = &Namespace::fresh();
    let job = running_job(ns, MPI_JOB, "mpi");
    for index in 0..2 {
        running_pod(
            ns,
            &job,
            &format!("job-worker-{index}"),
            &labels(&job, "worker", Some(index)),
            "mpi",
        );
    }
    running_pod(ns, &job, "job-launcher", &labels(&job, "launcher", None), "mpi");
    let equipment = |version, kind, name| child(&job, version, kind, name, &json!({"app": "job"}));
    let rbac = "rbac.authorization.k8s.io/v1";
    ns.create(&equipment("v1", "ServiceAccount", "job-launcher"));
    ns.create(&equipment("v1", "ConfigMap", "job-config").with("/data/hostfile", ""));
    ns.create(&equipment(rbac, "Role", "job-launcher"));
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "job-launcher"});
    ns.create(&equipment(rbac, "RoleBinding", "job-launcher").with("/roleRef", role));

    assert_adopts_and_completes(ns, MPI_JOB, &["job-launcher"]);
    assert_contains(ns.get(CONFIG_MAP, "job-config").text("/data/hostfile"), "job-worker-1 slots=");
    assert_eq!(
        *ns.get(ROLE, "job-launcher").at("/rules/1/resourceNames"),
        json!(["job-worker-0", "job-worker-1"])
    );
}

#[test]
fn a_job_that_ended_under_upstream_is_not_run_again() {
    let ns = &Namespace::fresh();
    running_job(ns, PYTORCH_JOB, "pytorch");
    // The Training Operator can leave both conditions true, with no completion time.
    let conditions =
        [true_since_long("Succeeded", "JobSucceeded"), true_since_long("Failed", "JobFailed")];
    set_status(ns, PYTORCH_JOB, "job", json!({"conditions": conditions}));
    let operator = Operator::start(ns);
    operator.settle(ns, PYTORCH_JOB, "job");
    assert_eq!(comings_and_goings(&operator), []);
}
