//! Schedulers, autoscalers, queues and meshes that the test cluster lacks.

use super::*;

fn unscheduled(verdict: &str) -> Fixture {
    let verdict = json!({"type": "PodScheduled", "status": "False", "message": verdict});
    let pod = json!({
        "metadata": {"name": "a", "namespace": "team", "creationTimestamp": at(0)},
        "spec": {"schedulerName": "volcano"},
        "status": {"phase": "Pending", "conditions": [verdict]},
    });
    Fixture::of(Kind::RAY_CLUSTER, [pod])
}

#[test]
fn a_pod_that_can_never_fit_is_an_error_and_a_full_cluster_is_a_warning() {
    let node = |gpus: &str, taint: &str| {
        let taints = json!([{"key": taint, "effect": "NoSchedule"}]);
        json!({"spec": {"taints": taints}, "status": {"allocatable": {"nvidia.com/gpu": gpus}}})
    };
    let spec = json!({
        "containers": [{"resources": {"limits": {"nvidia.com/gpu": 8}}}],
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
    });
    let with = |last_node: Value, newest_first: &str| {
        let nodes = json!({"items": [node("4", "gpu"), node("4", "gpu"), last_node]});
        let events = json!({
            "items": Vec::from_iter(newest_first.split(' ').map(|it| json!({"reason": it}))),
        });
        unscheduled("0/3 nodes are available").report(&[
            ("/nodes", nodes),
            ("/pods/a", json!({"spec": spec})),
            ("/events", events),
        ])
    };
    let reasons = "2 of 3 nodes: 4 nvidia.com/gpu, and the pod asks for 8; 1 of 3 nodes: the taint \
                   reserved is not";
    assert_finding(&with(node("8", "reserved"), ""), "Error unschedulable", reasons);
    assert_finding(&with(node("8", "gpu"), ""), "Warning unschedulable", "has room for");
    assert_finding(
        &with(node("8", "node.kubernetes.io/not-ready"), ""),
        "Warning unschedulable",
        "has room for",
    );
    assert_finding(
        &with(node("8", "reserved"), "TriggeredScaleUp"),
        "Note unschedulable",
        "a node is being added",
    );
    assert_finding(
        &with(node("8", "gpu"), "FailedScaleUp TriggeredScaleUp"),
        "Warning unschedulable",
        "cannot add a node",
    );
    assert_eq!(
        summaries(&Fixture { second: 5, ..unscheduled("0/3 nodes are available") }.report(&[])),
        ""
    );
}

#[test]
fn a_pool_that_is_scaled_to_zero_is_given_time_and_its_autoscaler_is_believed() {
    let spec = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    let on_a_cloud = |second, reason: &str, message: &str| {
        let nodes = json!({"items": [{"spec": {"providerID": "cloud://a"}}]});
        let events = json!({"items": [{"reason": reason, "message": message}]});
        let fixture = Fixture { second, ..unscheduled("0/1 nodes are available") };
        fixture.report(&[
            ("/nodes", nodes),
            ("/pods/a", json!({"spec": spec})),
            ("/events", events),
        ])
    };
    assert_finding(
        &on_a_cloud(60, "FailedScheduling", ""),
        "Warning unschedulable",
        "a node autoscaler may add one",
    );
    assert_finding(
        &on_a_cloud(400, "FailedScheduling", ""),
        "Error unschedulable",
        "No node autoscaler offers one",
    );
    assert_finding(
        &on_a_cloud(400, "FailedScaleUp", "out of stock"),
        "Warning unschedulable",
        "out of stock",
    );
    assert_finding(
        &on_a_cloud(400, "NotTriggerScaleUp", "1 max node group size reached"),
        "Warning",
        "cannot add",
    );
    assert_finding(
        &on_a_cloud(60, "NotTriggerScaleUp", "1 Insufficient nvidia.com/gpu"),
        "Error unschedulable",
        "",
    );
}

#[test]
fn a_summary_has_the_type_of_the_exception_and_no_line_of_the_log() {
    let lines = [
        "KeyError: 'hunter2'",
        "OSError: Address already in use hunter2",
        "job-worker-0 hunter2: Name or service not known",
        "Version mismatch: \nRay: hunter2\nPython: 3\nRay: 2\nPython: 3",
    ];
    for line in lines {
        let report = Fixture::of(Kind::PYTORCH_JOB, [pod("a", ended(1, 10))])
            .report(&[("log of", json!(line))]);
        let finding = &report.findings[0];
        assert!(!(finding.summary.clone() + &finding.fix).contains("hunter2"), "{finding:?}");
        assert_eq!(
            finding.summary.ends_with("exited with code 1 (KeyError)"),
            line == lines[0],
            "{finding:?}"
        );
    }
}

#[test]
fn a_container_that_never_started_has_no_log_to_point_to() {
    let mut never_ran = pod("a", json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    let end = json!({"exitCode": 128, "reason": "StartError", "message": "exec: pyton: not found"});
    never_ran["status"]["containerStatuses"][0]["lastState"] = json!({"terminated": end});
    let report = Fixture::of(Kind::RAY_CLUSTER, [never_ran]).report(&[]);
    assert_finding(&report, "Error container-failing", "cannot start: exec: pyton: not found");
    assert!(report.findings[0].fix.ends_with("describe pod a"), "{}", report.findings[0].fix);
}

#[test]
fn a_gang_that_waits_is_queued() {
    let report = unscheduled("pod group is not ready, 3 Pending, 3 minAvailable").report(&[]);
    assert_finding(&report, "Note queued", "the scheduler volcano: pod group is not ready");
}

#[test]
fn kueues_reason_is_quoted_from_either_version_of_its_api() {
    let mut fixture = Fixture::of(Kind::PYTORCH_JOB, []);
    fixture.object["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "research"});
    let conditions = json!([{
        "type": "QuotaReserved",
        "status": "False",
        "message": "insufficient quota for cpu",
    }]);
    let workloads = json!({"items": [{"status": {"conditions": conditions}}]});
    assert_eq!(fixture.report(&[]).queries.len(), 0);
    fixture.object["spec"] = json!({"runPolicy": {"suspend": true}});
    for version in ["v1beta1", "v1beta2"] {
        assert_finding(
            &fixture.report(&[(version, workloads.clone())]),
            "Note queued",
            "research: insufficient quota for cpu",
        );
    }
}

#[test]
fn a_proxy_keeps_a_finished_pod_alive() {
    let with_sidecar = |name: &str| {
        let mut pod = pod("a", ended(0, 10));
        pod["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": name}));
        pod["status"]["containerStatuses"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": name, "state": running()}));
        Fixture::of(Kind::PYTORCH_JOB, [pod]).report(&[])
    };
    assert_finding(
        &with_sidecar("istio-proxy"),
        "Warning mesh-interference",
        "istio-proxy keeps it running",
    );
    assert_eq!(summaries(&with_sidecar("log-shipper")), "");
}

#[test]
fn a_mesh_is_blamed_neither_for_a_master_that_loads_its_data_nor_for_dns() {
    let mut worker = in_init_container("w", "init-pytorch");
    worker["status"]["containerStatuses"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "istio-proxy"}));
    worker["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "istio-proxy"}));
    let after = |second, state: &str| {
        let fixture = Fixture {
            second,
            ..Fixture::of(Kind::PYTORCH_JOB, [pod("m", running()), worker.clone()])
        };
        fixture.report(&[("log of", json!(format!("wait-for-peer: {state}")))])
    };
    assert_eq!(summaries(&after(60, "port-closed")), "");
    assert_finding(
        &after(200, "port-closed"),
        "Warning mesh-interference",
        "runs before istio-proxy",
    );
    assert_finding(&after(200, "dns-timeout"), "Error dns-failure", "");
}

#[test]
fn an_evicted_pod_is_reported_only_as_evicted() {
    let mut evicted = pod("a", ended(137, 10));
    evicted["status"]["phase"] = json!("Failed");
    evicted["status"]["reason"] = json!("Evicted");
    evicted["status"]["message"] =
        json!("Pod ephemeral local storage usage exceeds the total limit of containers 1Mi.");
    let report = Fixture::of(Kind::PYTORCH_JOB, [evicted]).report(&[]);
    assert!(
        report.findings.len() == 1 && report.findings[0].code.as_str() == "evicted",
        "{}",
        summaries(&report)
    );
}

#[test]
fn a_pod_on_a_lost_node_blocks_its_deletion() {
    let mut lost = pod("a", running());
    lost["metadata"]["deletionTimestamp"] = json!(at(40));
    let fixture = Fixture::of(Kind::RAY_CLUSTER, [lost]);
    assert_eq!(
        (summaries(&fixture.report(&[])), fixture.report(&[]).recheck_at),
        (String::new(), Some(at(70)))
    );
    assert_finding(
        &Fixture { second: 70, ..fixture }.report(&[]),
        "Warning deletion-blocked",
        "waits for the kubelet",
    );
}

#[test]
fn the_heads_crash_comes_before_its_workers_and_a_recovered_one_is_forgotten() {
    let pods =
        [ray_node("worker", pod("w", ended(1, 10))), ray_node("head", pod("h", ended(2, 11)))];
    assert!(
        summaries(&Fixture::of(Kind::RAY_CLUSTER, pods).report(&[]))
            .starts_with("Error container-failing: container main of pod h")
    );

    let mut recovered = ray_node("head", pod("h", running()));
    recovered["status"]["containerStatuses"][0]["lastState"] = ended(1, 10);
    let report = Fixture::of(Kind::RAY_CLUSTER, [recovered]).report(&[]);
    assert_eq!((summaries(&report), report.queries.len()), (String::new(), 0));
}

#[test]
fn a_liveness_probe_kill_is_distinguished_from_a_crash() {
    let events = json!({"items": [
        {"reason": "Killing", "message": "Container main failed liveness probe, will be restarted"},
        {"reason": "Unhealthy", "message": "Liveness probe failed: context deadline exceeded"},
    ]});
    let fixture = Fixture::of(Kind::RAY_CLUSTER, [pod("a", ended(1, 10))]);
    let with_log =
        |log: &str| fixture.report(&[("/events", events.clone()), ("log of", json!(log))]);
    assert_finding(
        &with_log("Ray runtime started."),
        "Error container-failing",
        "liveness probe: context deadline",
    );
    assert_finding(
        &with_log("Traceback\nOSError"),
        "Error container-failing",
        "exited with code 1",
    );
}

#[test]
fn rays_startup_message_is_not_quoted_as_a_cause() {
    let log = json!(
        "This command will now block forever until terminated by a signal.\n\
         Running subprocesses are monitored"
    );
    let report =
        Fixture::of(Kind::RAY_CLUSTER, [pod("a", ended(1, 10))]).report(&[("log of", log)]);
    assert_finding(&report, "Error container-failing", "Ray logged no cause");
}

#[test]
fn a_log_that_was_read_before_the_crash_is_read_again() {
    let logs_asked_for = |state: Value| {
        let mut worker = in_init_container("a", "init-pytorch");
        worker["status"]["initContainerStatuses"][0]["state"] = state;
        let asked =
            Fixture::of(Kind::PYTORCH_JOB, [pod("master", running()), worker]).report(&[]).queries;
        Vec::from_iter(
            asked.into_iter().filter(|query| query.subject() == "the log of team/a/init-pytorch"),
        )
    };
    let (before, after) = (logs_asked_for(running()), logs_asked_for(ended(1, 59)));
    assert_eq!((before.len(), after.len()), (1, 1));
    assert_ne!(before, after);
}

#[test]
fn a_ray_that_needs_a_token_by_default_is_pointed_to_auth_options() {
    let log = json!(
        "Error: Token authentication is enabled but no authentication token was found. Run `ray` to"
    );
    let report =
        Fixture::of(Kind::RAY_CLUSTER, [pod("a", ended(1, 10))]).report(&[("log of", log)]);
    assert_finding(&report, "Error container-failing", "needs a token");
    assert!(report.findings[0].fix.contains("authOptions.mode"));
}

#[test]
fn a_serve_worker_without_a_replica_is_not_overdue() {
    let mut worker = ray_node("worker", pod("w", running()));
    worker["status"]["conditions"][0]["status"] = json!("False");
    worker["status"]["containerStatuses"][0]["ready"] = json!(false);
    let report = |worker: &Value| {
        Fixture { second: 400, ..Fixture::of(Kind::RAY_CLUSTER, [worker.clone()]) }.report(&[])
    };
    assert_finding(&report(&worker), "Warning no-progress", "runs and is not ready");
    worker["metadata"]["labels"]["ray.io/serve"] = json!("true");
    assert_eq!(summaries(&report(&worker)), "");
    worker["status"]["containerStatuses"][0]["lastState"] = ended(1, 0);
    assert_eq!(summaries(&report(&worker)), "", "nor is it still failing, long after a restart");
}

#[test]
fn a_volume_that_does_not_attach_is_a_fault_and_a_slow_pull_is_none() {
    let creating = pod("a", json!({"waiting": {"reason": "ContainerCreating"}}));
    let fixture = Fixture { second: 3600, ..Fixture::of(Kind::RAY_CLUSTER, [creating]) };
    let after = |reason| {
        fixture.report(&[(
            "/events",
            json!({"items": [{"reason": reason, "message": "Multi-Attach error"}]}),
        )])
    };
    assert_finding(&after("FailedAttachVolume"), "Error container-failing", "Multi-Attach error");
    assert_eq!(summaries(&after("Pulling")), "");
}
