//! `doctor` on workloads, with no operator or another one, and with few permissions.

use super::*;

#[test]
fn with_no_operator_a_dry_run_finds_the_refusal_and_says_whose_identity_it_used() {
    let ns = &Namespace::fresh();
    restrict(ns);
    ns.create(&ray_job("job", "true", 2).with("/spec/rayClusterSpec/enableInTreeAutoscaling", true));
    let before = ns.get(RAY_JOB, "job");

    let report = doctor(ns, &["rayjob/job"]);
    let finding = report.finding("admission-denied", "violates PodSecurity");
    assert_eq!((report.exit, finding.text("/object/kind")), (1, "RayJob"));
    assert_contains(&finding["evidence"].to_string(), "server-side dry run, as you (kubernetes-");
    assert_eq!((ns.get(RAY_JOB, "job"), ns.list(POD, ""), ns.list(RAY_CLUSTER, "")), (before, vec![], vec![]));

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
            .with(&format!("{HEAD_CONTAINER}/ports"), json!([{"name": "http", "containerPort": port}]));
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
    let finding = report.finding("image-unavailable", &format!("RayCluster {cluster}: cannot pull"));
    assert_contains(&finding["evidence"].to_string(), "the kubelet said: rpc error: manifest unknown");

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
    ns.patch(RAY_JOB, "job/status", json!({"status": {"jobDeploymentStatus": "Failed", "message": "exit code 1"}}));
    assert_contains(&doctor(ns, &[]).unchecked(), "job failed; its status says: exit code 1");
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
    for gap in ["the pods of RayCluster", "whether one operator runs", "customresourcedefinitions"] {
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
    for (arguments, cause) in [(["--context", "absent"], "absent"), (["-n", "Not_A_Name"], "lower-case")] {
        let output = heliostat(&["doctor"]).args(arguments).run();
        assert_eq!(output.code, Some(2));
        assert_contains(&output.stderr, cause);
    }
}
