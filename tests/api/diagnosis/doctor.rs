//! `doctor` on workloads, with no operator or another one, and with few permissions.

use super::*;

#[test]
fn with_no_operator_a_dry_run_finds_the_refusal_and_says_whose_identity_it_used() {
    let ns = &Namespace::fresh();
    restrict(ns);
    ns.create(
        &ray_job("job", "true", 2).with("/spec/rayClusterSpec/enableInTreeAutoscaling", true),
    );
    let before = ns.get(RAY_JOB, "job");

    let report = doctor(ns, &["rayjob/job"]);
    let finding = report.finding("admission-denied", "violates PodSecurity");
    assert_eq!((report.exit, finding.text("/object/kind")), (1, "RayJob"));
    assert_contains(&finding["evidence"].to_string(), "server-side dry run, as you (kubernetes-");
    assert_eq!(
        (ns.get(RAY_JOB, "job"), ns.list(POD, ""), ns.list(RAY_CLUSTER, "")),
        (before, vec![], vec![])
    );

    let text = heliostat(&["doctor", "-n", &ns.name]).run().stdout;
    assert_contains(&text, &format!("\n  --> RayJob {}/job\n", ns.name));
    assert!(text.contains("error[admission-denied]: ") && !text.contains('\x1b'), "{text}");

    paste(finding);
    assert!(!doctor(ns, &["rayjob/job"]).has("admission-denied"));
}

#[test]
fn a_port_that_makes_kuberays_service_invalid_is_found() {
    let ns = &Namespace::fresh();
    let _kuberay = Upstream::kuberay(ns);
    let flytes = |name, port: u16| {
        let cluster = ray_cluster(name, 1)
            .with("/spec/headGroupSpec/serviceType", "NodePort")
            .with("/spec/headGroupSpec/enableIngress", true)
            .with(
                &format!("{HEAD_CONTAINER}/ports"),
                json!([{"name": "http", "containerPort": port}]),
            );
        ns.create(&ray_job(name, "true", 1).with("/spec/rayClusterSpec", cluster["spec"].clone()));
    };
    flytes("clash", 8080);
    flytes("apart", 8081);

    let report = doctor(ns, &[]);
    let finding = report.finding("child-rejected", "Duplicate value");
    assert_eq!(finding["object"]["name"], "clash");
    assert_contains(finding.text("/fix"), "KubeRay adds a port named metrics");
    assert_contains(
        &finding["evidence"].to_string(),
        &format!("as the operator (system:serviceaccount:{}:default)", ns.name),
    );
}

#[test]
fn a_cause_is_told_once_and_health_only_where_it_was_seen() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_job("job", "true", 0));
    let cluster = cluster_of(ns, "job");
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    let starting = doctor(ns, &[]);
    assert_eq!((starting.exit, starting.codes()), (0, vec![]));
    assert_contains(&starting.unchecked(), "still starting");

    report_container(ns, &head, "Pending", waiting("ErrImagePull", "rpc error: manifest unknown"));
    let report = doctor(ns, &[]);
    assert_eq!((report.exit, report.codes()), (1, vec!["image-unavailable"]));
    let finding =
        report.finding("image-unavailable", &format!("RayCluster {cluster}: cannot pull"));
    assert_contains(
        &finding["evidence"].to_string(),
        "the kubelet said: rpc error: manifest unknown",
    );

    ns.delete(RAY_JOB, "job");
    ns.wait_gone(RAY_CLUSTER, &cluster);
    ns.create(&ray_cluster("well", 1));
    ns.run_cluster("well");
    assert_eq!(doctor(ns, &[]).json, json!({"findings": [], "unchecked": []}));
}

#[test]
fn a_job_that_has_failed_is_not_called_healthy() {
    let ns = &Namespace::fresh();
    ns.create(&ray_job("job", "false", 0));
    ns.patch(
        RAY_JOB,
        "job/status",
        json!({"status": {"jobDeploymentStatus": "Failed", "message": "exit code 1"}}),
    );
    let report = doctor(ns, &[]);
    report.finding("job-failed", "the job failed: exit code 1");
    assert_eq!((report.exit, report.unchecked()), (1, "[]".to_owned()));
}

#[test]
fn a_proxy_that_was_injected_first_is_not_taken_for_ray() {
    let Served { ns, operator } = &mut served();
    ns.create(&ray_cluster("meshed", 0));
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    operator.stop();
    ns.delete(POD, head.name());
    ns.wait_gone(POD, head.name());
    let containers =
        json!([{"name": "any-proxy", "image": "proxy"}, head.at("/spec/containers/0")]);
    let head = ns.create(
        &head
            .with("/apiVersion", "v1")
            .with("/kind", "Pod")
            .with("/metadata/resourceVersion", ())
            .with("/spec/containers", containers),
    );

    // Any exit of the Ray container is a failure, even with code 0.
    let status = |name: &str, state: Value| json!({"name": name, "image": "a", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let ended = json!({"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": now()}});
    let statuses =
        [status("any-proxy", json!({"running": {"startedAt": now()}})), status("ray-head", ended)];
    ns.set_pod_status(&head, json!({"phase": "Running", "containerStatuses": statuses}));
    doctor(ns, &[]).finding("container-failing", "container ray-head");
}

#[test]
fn someone_who_may_only_view_gets_the_operators_finding_and_no_false_claim() {
    let ns = &Namespace::fresh();
    let account = Account::of(ns);
    let read = json!(["get", "list", "watch"]);
    let groups =
        json!(["ray.io", "kubeflow.org", "jobset.x-k8s.io", "trainer.kubeflow.org", "batch"]);
    let view = json!([
        {"apiGroups": groups, "resources": ["*"], "verbs": read},
        {"apiGroups": [""], "resources": ["pods", "services", "events"], "verbs": read},
    ]);
    ns.create(&ray_cluster("gpu", 0));
    let mut operator = Operator::start_with(&account, |command| command);
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    let verdict =
        json!({"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available"});
    ns.set_pod_status(&head, json!({"conditions": [verdict]}));
    ns.wait_diagnosis(RAY_CLUSTER, "gpu", "unschedulable");
    operator.stop();
    let seen_by_operator = json!({"severity": "error", "summary": "no node has a GPU"});
    ns.patch(RAY_CLUSTER, "gpu/status", json!({"status": {"diagnosis": seen_by_operator}}));
    ns.set(ROLE, &ns.name, "/rules", view);
    account.wait_until_allowed("create", "", "pods", false);

    let output = heliostat(&["doctor"]).env("KUBECONFIG", &account.kubeconfig).run();
    assert_eq!(output.code, Some(1), "{}", output.stdout);
    assert_contains(&output.stdout, "error[unschedulable]: no node has a GPU");
    assert_contains(&output.stdout, "not checked: what needs permission to list nodes\n");
    assert_contains(&output.stdout, "\nchecked 1 workload in namespace");
    assert!(output.stdout.matches("not checked:").count() <= 2, "{}", output.stdout);
}

#[test]
fn with_few_permissions_it_says_what_it_could_not_see() {
    let ns = &Namespace::fresh();
    let account = Account::of(ns);
    ns.create(&ray_cluster("wrong", 1).with(&format!("{GROUP}/minReplicas"), 200));
    ns.create(&ray_cluster("unknown", 1));
    let allowed_to = |rules: Value, lost: (&str, &str)| {
        ns.set(ROLE, &ns.name, "/rules", rules);
        account.wait_until_allowed("list", lost.0, lost.1, false);
        Report::of(heliostat(&["doctor"]).env("KUBECONFIG", &account.kubeconfig), "")
    };

    let only_workloads = json!([{"apiGroups": ["ray.io"], "resources": ["*"], "verbs": ["list"]}]);
    let report = allowed_to(only_workloads, ("", "pods"));
    assert_eq!((report.exit, report.codes()), (1, vec!["invalid-spec"]));
    for gap in ["the pods of RayCluster", "which you may not read", "list pods, "] {
        assert_contains(&report.unchecked(), gap);
    }
    let report = allowed_to(json!([]), ("ray.io", "rayclusters"));
    assert_eq!((report.exit, report.codes()), (2, vec![]));
}

#[test]
fn it_exits_with_2_when_it_cannot_do_its_job() {
    let ns = &Namespace::fresh();
    let absent = doctor(ns, &["rayjob/absent"]);
    assert_eq!(absent.exit, 2);
    assert_contains(&absent.unchecked(), "has no RayJob absent");
    for (arguments, cause) in
        [(["--context", "absent"], "absent"), (["-n", "Not_A_Name"], "lower-case")]
    {
        let output = heliostat(&["doctor"]).args(arguments).run();
        assert_eq!(output.code, Some(2));
        assert_contains(&output.stderr, cause);
    }
}
