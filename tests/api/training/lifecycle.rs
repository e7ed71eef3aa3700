//! Restarts, suspension and timers.

use super::*;

#[test]
fn a_whole_restart_waits_for_the_last_old_pod_and_counts_once() {
    let Served { ns, operator } = &mut served();
    let job = pytorch_job().with("/metadata/annotations/heliostat.dev~1restart-scope", "Job");
    ns.create(&job.with("/spec/runPolicy/backoffLimit", 1));
    let first = run_ranks(ns, PYTORCH_JOB, 3);
    hold(ns, &first[0], true);
    ns.end_pod(&first[2], 137, "");
    assert_contains(
        wait_stage(ns, PYTORCH_JOB, "Restarting").condition("Restarting").text("/message"),
        "job-worker-1",
    );
    ns.wait_count(POD, RANKS, 1);
    ns.end_pod(&first[0], 1, "");
    operator.restart();
    operator.settle(ns, PYTORCH_JOB, "job");
    assert_eq!(uids(&ns.list(POD, RANKS)), [first[0].uid()]);

    hold(ns, &first[0], false);
    wait_replaced(ns, &first);
    let second = run_ranks(ns, PYTORCH_JOB, 3);
    ns.end_pod(&second[1], 3, "");
    let failed = wait_stage(ns, PYTORCH_JOB, "Failed");
    for words in ["backoffLimit of 1", "job-worker-0"] {
        assert_contains(failed.condition("Failed").text("/message"), words);
    }
}

/// Kueue edits the templates in the patch that flips `suspend`.
#[test]
fn kueue_admits_and_evicts() {
    let Served { ns, operator } = &served();
    let switch = |is_suspended: bool, zone: &str| {
        let worker = json!({"template": {"spec": {"nodeSelector": {"zone": zone}}}});
        let spec = json!({"runPolicy": {"suspend": is_suspended}, "pytorchReplicaSpecs": {"Worker": worker}});
        ns.patch(PYTORCH_JOB, "job", json!({"spec": spec}));
    };
    ns.create(&pytorch_job().with("/spec/runPolicy/suspend", true));
    assert_eq!(*wait_stage(ns, PYTORCH_JOB, "Suspended").at("/status/startTime"), Value::Null);
    operator.settle(ns, PYTORCH_JOB, "job");
    assert!(ns.list(POD, "").is_empty());

    switch(false, "a");
    let first = run_ranks(ns, PYTORCH_JOB, 3);
    hold(ns, &first[1], true);
    switch(true, "");
    ns.wait_count(SERVICE, RANKS, 0);
    ns.wait_until(PYTORCH_JOB, "job", "/status/replicaStatuses/Worker/active", 1);
    switch(false, "b");
    operator.settle(ns, PYTORCH_JOB, "job");
    hold(ns, &first[1], false);
    wait_replaced(ns, &first);
    assert_eq!(run_ranks(ns, PYTORCH_JOB, 3)[1].text("/spec/nodeSelector/zone"), "b");
    assert!(!ns.events("job").iter().any(|event| event.contains("Restarting")));
}

#[test]
fn the_deadline_and_the_ttl_fire_with_nothing_to_wake_them() {
    let Served { ns, operator: _operator } = &served();
    let policy = json!({"activeDeadlineSeconds": 3, "ttlSecondsAfterFinished": 1, "cleanPodPolicy": "Running"});
    ns.create(&pytorch_job().with("/spec/runPolicy", policy));
    ns.wait_event(
        "job",
        "PyTorchJobFailed: The PyTorchJob has passed its activeDeadlineSeconds of 3",
    );
    ns.wait_gone(PYTORCH_JOB, "job");
    ns.wait_event("job", "SuccessfulDeleteService");
}

#[test]
fn a_refused_pod_shows_in_the_condition() {
    let Served { ns, operator: _operator } = &served();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": pytorch_job().at(WORKER)["template"]["spec"]});
    let dry_run = POD.path(&ns.name) + "?dryRun=All";
    eventually(
        "the label to apply",
        || api::try_call("POST", &dry_run, api::JSON, &pod).is_err(),
        |is| *is,
    );
    ns.create(&pytorch_job());
    let job = ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis/code", "admission-denied");
    assert_contains(job.condition("Created").text("/message"), "admission-denied");
    assert_ne!(job.text("/status/startTime"), "");
}
