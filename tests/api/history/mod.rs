//! The records that workloads leave, and the commands and the page that read them.

mod browser;
mod limits;
mod page;

use heliostat_tests::lone_master as job;

use super::*;

const MASTER: &str = "/spec/pytorchReplicaSpecs/Master";

/// Creates the job, and ends its pod.
fn finish(ns: &Namespace, job: &Value, exit_code: i32) {
    ns.create(job);
    let pod = ns.wait_for(POD, &format!("{}-master-0", job.name()), "it to exist", |_| true);
    ns.end_pod(&pod, exit_code, "");
}

/// A stored record, as the operator of a release wrote it.
fn stored_run(name: &str) -> Value {
    let file = checkout().join("crates/model/src/run/v1alpha1.json");
    let [run, _]: [Value; 2] =
        serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    (run.with("/metadata/namespace", ()).with("/metadata/name", format!("{name}-0")))
        .with("/metadata/labels/heliostat.dev~1name", name)
        .with("/spec/name", name)
}

#[track_caller]
fn assert_adds_up(run: &Value) {
    let time = |pointer| run.text(pointer).parse::<jiff::Timestamp>().unwrap().as_second();
    let parts =
        run["status"]["seconds"].as_object().unwrap().values().map(|it| it.as_i64().unwrap());
    assert_eq!(parts.sum::<i64>(), time("/status/endedAt") - time("/spec/createdAt"), "{run}");
}

#[test]
fn a_job_that_its_ttl_removes_at_once_leaves_its_attempts_behind() {
    let Served { ns, operator } = &served();
    let job = (job("job").with(&format!("{MASTER}/restartPolicy"), "ExitCode"))
        .with(
            &format!("{MASTER}/template/spec/containers/0/env"),
            json!([{"name": "A", "value": "not for the record"}]),
        )
        .with("/metadata/labels/kueue.x-k8s.io~1queue-name", "night")
        .with("/spec/runPolicy/ttlSecondsAfterFinished", 0);
    ns.create(&job);
    let mut previous = String::new();
    for exit_code in [137, 3] {
        let pod = ns.wait_for(POD, "job-master-0", "a new pod", |pod| pod.uid() != previous);
        ns.run_pod(&pod);
        ns.wait_for(PYTORCH_JOB, "job", "it to run", |it| {
            it.condition("Running")["status"] == "True"
        });
        ns.end_pod(&pod, exit_code, "");
        previous = pod.uid().to_owned();
    }
    ns.wait_gone(PYTORCH_JOB, "job");

    let listed = ns.heliostat(&["history", "-o", "json"]).run().json();
    let attempt = |code: i32| json!({"result": "Failed", "pods": 1, "exits": [{"pod": "job-master-0", "exitCode": code}]});
    let spec =
        json!({"kind": "PyTorchJob", "name": "job", "queue": "night", "command": "sleep infinity"});
    let status = json!({"result": "Failed", "attempts": [attempt(137), attempt(3)]});
    assert_fields(&listed, json!({"items": [{"kind": "Run", "spec": spec, "status": status}]}));
    assert_adds_up(&listed["items"][0]);
    assert!(!listed.to_string().contains("not for the record"));
    let writes = operator.account.writes().into_iter().filter(|it| it.resource == "runs");
    assert_eq!(Vec::from_iter(writes.map(|it| it.verb)), ["create", "update"]);
    assert_eq!(operator.metric("heliostat_runs_total"), 1.0);

    assert_contains(&ns.heliostat(&["history", "pytorchjob/job"]).run().ok(), "attempt 2: Failed");
    for (filter, count) in [
        ("--result=failed", 1),
        ("--result=succeeded", 0),
        ("--kind=ray", 0),
        ("--queue=night", 1),
        ("--since=1d", 1),
    ] {
        assert_eq!(
            ns.heliostat(&["history", filter, "-o", "json"]).run().json().items("/items").len(),
            count,
            "{filter}"
        );
    }
    for (flags, text) in
        [(&[][..], "exited with code 3"), (&["--attempt=1"], "exited with code 137")]
    {
        let doctor = ns.heliostat(&["doctor", "pytorchjob/job"]).args(flags).run();
        assert_eq!(doctor.code, Some(1), "{doctor:?}");
        assert_contains(&doctor.stdout, text);
    }
    assert_contains(
        &ns.heliostat(&["logs", "pytorchjob/job", "--attempt=7"]).run().stderr,
        "has no attempt 7; it has 1, 2",
    );
}

#[test]
fn every_kind_leaves_one_record_and_its_children_none() {
    let Served { ns, operator } = &served();
    ns.create(&torch_runtime());
    let workloads = [
        (RAY_CLUSTER, ray_cluster("cluster", 1)),
        (RAY_JOB, ray_job("ray", "python a.py", 1)),
        (JOB_SET, job_set("set", 1, 2)),
        (TRAIN_JOB, train_job("train", 2)),
    ];
    workloads.iter().for_each(|(_, manifest)| drop(ns.create(manifest)));
    ns.wait_count(POD, "", 8);
    for (kind, manifest) in &workloads {
        operator.settle(ns, *kind, manifest.name());
        ns.delete(*kind, manifest.name());
        let run = ns.wait_run(manifest.name(), "Deleted");
        assert_fields(
            &run,
            json!({"spec": {"kind": manifest["kind"]}, "status": {"attempts": [{"pods": 2}]}}),
        );
        assert_adds_up(&run);
    }
    ns.wait_count(POD, "", 0);
    assert_eq!(ns.list(RUN, "").len(), workloads.len());
}

#[test]
fn a_new_operator_completes_the_records_that_the_last_one_could_not() {
    let Served { ns, operator } = &mut served();
    finish(ns, &job("done"), 0);
    let done = ns.wait_run("done", "Succeeded");
    finish(ns, &job("unrecorded"), 1);
    let unrecorded = ns.wait_run("unrecorded", "Failed");
    ns.create(&job("deleted"));
    ns.wait_for(POD, "deleted-master-0", "it to exist", |_| true);
    ns.set(PYTORCH_JOB, "deleted", "/spec/runPolicy", json!({"suspend": true}));
    ns.wait_run("deleted", "Running");

    operator.stop();
    ns.delete(RUN, unrecorded.name());
    ns.delete(PYTORCH_JOB, "deleted");
    *operator = Operator::start_with(&operator.account, |command| command);
    assert_eq!(ns.wait_run("unrecorded", "Failed").at("/status/attempts/0/exits/0/exitCode"), 1);
    assert_adds_up(&ns.wait_run("deleted", "Deleted"));
    operator.settle(ns, PYTORCH_JOB, "done");
    assert_eq!(ns.get(RUN, done.name()), done);
}

#[test]
fn the_crds_keep_every_field_of_a_stored_record() {
    let (ns, run) = (Namespace::fresh(), stored_run("train"));
    assert_fields(&ns.create(&run), run);
    let timeline = ns.heliostat(&["history", "pytorchjob/train"]).run().ok();
    assert_contains(
        &timeline,
        "queued 1m > scheduling 5s > pulling 40s > starting 15s > running 56m > stalled 2m",
    );
    assert_contains(&timeline, "total             1h20m  100%   21.0");
}
