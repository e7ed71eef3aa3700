//! The operator as a process: its lease, log, metrics and settings.

use std::time::{Duration, Instant};

use super::*;

const LEASE_NAME: &str = "heliostat-leader";

#[test]
fn a_standby_does_nothing_until_the_leader_releases_the_lease() {
    let Served { ns, operator: leader } = &mut served();
    let identity = leader.wait_log("leading")["identity"].take();
    let standby = Operator::start_with(&leader.account, |command| command);
    standby.wait_log("standing by");
    ns.create(&ray_cluster("small", 1));
    ns.run_cluster("small");
    assert_eq!(ns.get(LEASE, LEASE_NAME)["spec"]["holderIdentity"], identity);
    assert_eq!(
        [&*leader, &standby].map(|it| it.metric("leader_election_master_status")),
        [1.0, 0.0]
    );
    assert_eq!(standby.metric("controller_runtime_reconcile_total"), 0.0);
    ns.create(&sleeping_pytorch_job("job", 1));
    ns.create(&ray_cluster("invalid", 0).with("/spec", ()));
    for (series, count) in [
        ("kuberay_cluster_info", 2.0),
        ("heliostat_training_jobs", 1.0),
        ("heliostat_diagnoses", 1.0),
    ] {
        eventually(series, || leader.metric(series), |sum| *sum == count);
        assert_eq!(standby.metric(series), 0.0, "{series}");
    }

    let stopped = Instant::now();
    leader.stop();
    ns.set(RAY_CLUSTER, "small", &format!("{GROUP}/replicas"), 2);
    ns.wait_count(POD, WORKERS, 2);
    assert!(
        stopped.elapsed() < Duration::from_secs(10),
        "the standby waited for the lease to lapse"
    );
    assert_eq!(standby.metric("kuberay_cluster_info"), 2.0);
    let warnings = [leader.warnings(), standby.warnings()].concat();
    assert!(warnings.iter().all(|warning| warning["name"] == "invalid"), "{warnings:#?}");
}

#[test]
fn the_lease_of_a_killed_leader_lapses() {
    let Served { ns, operator } = &mut served();
    operator.wait_log("leading");
    operator.kill();
    ns.set(LEASE, LEASE_NAME, "/spec/leaseDurationSeconds", 2);
    let successor = Operator::start_with(&operator.account, |command| command);
    successor.wait_log("standing by");
    ns.create(&ray_cluster("small", 0));
    ns.wait_count(POD, HEADS, 1);
    assert_eq!(ns.get(LEASE, LEASE_NAME)["spec"]["leaseTransitions"], 1);
}

#[test]
fn an_idle_operator_writes_and_logs_nothing_even_after_a_restart() {
    let Served { ns, operator } = &mut served();
    ns.create(&ray_cluster("small", 2).with("/spec/headGroupSpec/enableIngress", true));
    ns.run_cluster("small");
    ns.create(&ray_job("done", "true", 0));
    run_job(ns, "done");
    end_submitter(ns, "done", "SUCCEEDED");
    ns.wait_until(RAY_JOB, "done", STAGE, "Complete");
    let settle = |operator: &Operator| {
        operator.settle(ns, RAY_CLUSTER, "small");
        operator.settle(ns, RAY_JOB, "done");
    };
    settle(operator);
    let (writes, log) = (operator.account.writes(), operator.log());
    settle(operator);
    assert_eq!(operator.log(), log);
    assert_eq!(operator.warnings(), [] as [Value; 0]);

    operator.restart();
    settle(operator);
    assert_eq!(operator.account.writes(), writes);
    const LINES_AT_START: usize = 5;
    assert!(operator.log().len() <= LINES_AT_START, "{:#?}", operator.log());
}

#[test]
fn metrics_have_kuberays_names_and_go_with_their_workload() {
    let Served { ns, operator } = &served();
    ns.create(&ray_job("job", "true", 0));
    let cluster = run_job(ns, "job");
    end_submitter(ns, "job", "SUCCEEDED");
    let job = ns.wait_until(RAY_JOB, "job", STAGE, "Complete");
    operator.settle(ns, RAY_JOB, "job");

    let metrics = operator.http("metrics", "/metrics").1;
    let of_job = format!(r#"name="job",namespace="{}",uid="{}""#, ns.name, job.uid());
    let series = [
        format!(r#"kuberay_cluster_info{{name="{cluster}""#),
        format!(r#"kuberay_cluster_condition_provisioned{{name="{cluster}""#),
        format!(r#"kuberay_cluster_provisioned_duration_seconds{{name="{cluster}""#),
        format!("kuberay_job_info{{{of_job}}} 1"),
        format!(r#"kuberay_job_deployment_status{{{of_job},deployment_status="Complete"}} 1"#),
        format!(
            r#"kuberay_job_execution_duration_seconds{{{of_job},job_deployment_status="Complete",retry_count="0"}}"#
        ),
        r#"workqueue_depth{controller="rayjob",name="rayjob"}"#.to_owned(),
        r#"controller_runtime_reconcile_total{controller="raycluster",result="success"}"#
            .to_owned(),
        r#"rest_client_requests_total{code="201",method="POST"}"#.to_owned(),
        "process_resident_memory_bytes".to_owned(),
    ];
    series.iter().for_each(|series| assert_contains(&metrics, &format!("\n{series}")));

    ns.delete(RAY_JOB, "job");
    eventually("the job's series to go", || operator.metric("kuberay_job_info"), |sum| *sum == 0.0);
}

#[test]
fn diagnoses_are_counted_even_without_a_series_for_each_workload() {
    let ns = &Namespace::fresh();
    let operator =
        Operator::start_with(&Account::of(ns), |command| command.arg("--enable-metrics=false"));
    for name in ["one", "two"] {
        ns.create(&ray_cluster(name, 0).with("/spec", ()));
    }
    let labels = format!(
        r#"kind="RayCluster",namespace="{}",code="invalid-spec",severity="error""#,
        ns.name
    );
    let count = || operator.metric(&format!("heliostat_diagnoses{{{labels}}}"));
    eventually("both to count", count, |count| *count == 2.0);
    assert_eq!(operator.metric("kuberay_"), 0.0);
    ns.delete(RAY_CLUSTER, "one");
    eventually("one to count", count, |count| *count == 1.0);
}

#[test]
fn only_the_watched_namespaces_are_served() {
    let [first, second, other] = &[(); 3].map(|()| Namespace::fresh());
    for ns in [other, first, second] {
        ns.create(&ray_cluster("small", 0));
    }
    let account = Account::with_chart_values(first, "singleNamespaceInstall=false");
    let watched = format!("--watch-namespace={}", second.name);
    let operator = Operator::start_with(&account, |command| command.arg(watched));
    for ns in [first, second] {
        ns.run_cluster("small");
    }
    assert_eq!(operator.metric("kuberay_cluster_info"), 2.0);
    assert_eq!(other.get(RAY_CLUSTER, "small")["status"], Value::Null);
}

#[test]
fn workers_find_the_head_in_the_clusters_domain() {
    let Served { ns, operator } = &mut served();
    assert_eq!(operator.wait_log("started")["domain"], "cluster.local");
    assert_eq!(operator.warnings(), [] as [Value; 0], "the domain is detected, not assumed");
    operator.stop();

    let _operator = Operator::start_with(&operator.account, |command| {
        command.env("CLUSTER_DOMAIN", "corp.example")
    });
    ns.create(&ray_cluster("small", 1));
    let worker = ns.wait_count(POD, WORKERS, 1).remove(0);
    let host = format!("small-head-svc.{}.svc.corp.example", ns.name);
    assert_contains(worker.text("/spec/containers/0/args/0"), &host);
    assert_contains(worker.text("/spec/initContainers/0/args/0"), &host);
}

#[test]
fn a_pod_with_the_kubeconfig_of_another_cluster_reaches_ray_through_the_api_server() {
    let ns = &Namespace::fresh();
    let account = Account::of(ns);
    let operator = Operator::start_with(&account, |command| {
        command
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.2")
            .arg("--kubeconfig")
            .arg(&account.kubeconfig)
    });
    assert_eq!(operator.wait_log("started")["ray_by_proxy"], true);
}

#[test]
fn only_a_missing_cluster_has_the_reason_ray_cluster_not_found() {
    let Served { ns, operator: _operator } = &served();
    let account = "/spec/rayClusterSpec/headGroupSpec/template/spec/serviceAccountName";
    ns.create(&ray_job("job", "true", 0).with(account, "absent"));
    assert_contains(&ns.wait_event("job", "absent"), "Warning MissingReference: ");
}

#[test]
fn the_child_of_a_deleted_namesake_is_waited_for() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 0));
    ns.run_cluster("small");
    ns.set(SERVICE, "small-head-svc", "/metadata/finalizers", json!(["example.com/slow"]));
    ns.delete(RAY_CLUSTER, "small");
    ns.create(&ray_cluster("small", 0));
    let diagnosis = ns.wait_diagnosis(RAY_CLUSTER, "small", "child-rejected");
    assert_contains(
        diagnosis.text("/summary"),
        "an earlier RayCluster small, which was deleted; this resolves by itself",
    );
    ns.set(SERVICE, "small-head-svc", "/metadata/finalizers", json!([]));
    ns.wait_until(RAY_CLUSTER, "small", "/status/diagnosis", ());
}
