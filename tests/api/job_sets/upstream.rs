//! Beside JobSet's own controller, and after it.

use super::*;

#[test]
fn a_job_set_is_left_to_its_own_controller_and_then_taken_over() {
    let ns = &Namespace::fresh();
    let container = json!({"name": "manager", "image": "mirror.example/jobset/jobset:v0.12.0"});
    let metadata = json!({"name": "controller", "labels": {"app.kubernetes.io/name": "jobset"}});
    ns.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}));
    let set = ns.create(&job_set("set", 1, 1));
    let labels =
        json!({"jobset.sigs.k8s.io/jobset-name": "set", "jobset.sigs.k8s.io/restart-attempt": "0"});
    let metadata =
        json!({"name": "set-workers-0", "labels": labels, "ownerReferences": owned_by(&set)});
    let spec = set.at(SPEC).clone().with("/template/metadata/labels", labels);
    let job = ns.create(
        &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}),
    );
    let pod = &wait_pods(ns, "set", 0, 1)[0];
    ns.run_pod(pod);

    let operator = Operator::start(ns);
    operator.wait_log("JobSet's controller is running");
    operator.settle(ns, JOB_SET, "set");
    assert_eq!(operator.account.writes(), []);

    ns.delete(POD, "controller");
    ns.wait_until(JOB_SET, "set", "/status/replicatedJobsStatus/0/ready", 1);
    ns.end_pod(pod, 0, "");
    wait_condition(ns, "set", "Completed");
    assert_eq!(uids(&ns.list(JOB, "")), [job.uid()]);
}

#[test]
#[ignore = "slow"]
fn an_upgrade_leaves_the_job_set_projects_crd_and_its_job_sets_alone() {
    let ns = &Namespace::exclusive();
    assert_contains(&heliostat(&["crds", "--apply"]).run().ok(), "jobsets.jobset.x-k8s.io applied");
    let crd = Crd::borrow(ns, "jobsets");
    let diagnosis =
        "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/diagnosis";
    crd.install(
        &crd.shipped().with(diagnosis, ()).with("/spec/versions/0/additionalPrinterColumns", ()),
    );
    let printed = heliostat(&["crds", "--apply"]).run().ok();
    assert_contains(&printed, "jobsets.jobset.x-k8s.io left alone");
    ns.create(&job_set("set", 1, 1));
    let operator = Operator::start(ns);
    operator.wait_log("JobSets are left to their controller");
    ns.create(&ray_cluster("ours", 0));
    ns.wait_count(POD, HEADS, 1);
    assert_eq!(ns.list(JOB, ""), [] as [Value; 0]);

    heliostat(&["crds", "--apply", "--take-over"]).run().ok();
    wait_pods(ns, "set", 0, 1);
}
