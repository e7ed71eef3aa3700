//! Jobs that hang while every pod runs, and jobs that only seem to.

use jiff::Timestamp;

use super::*;
use crate::support::{OperatorAway, Release, wait_past};

const STALLED: &str = "training-stalled";

fn stacks(ns: &Namespace, job: &str, flags: &[&str]) -> Output {
    heliostat(&["stacks", &format!("pytorchjob/{job}"), "-n", &ns.name]).args(flags).run()
}

fn alarms(ns: &Namespace, job: &str) -> usize {
    ns.events(job).iter().filter(|event| event.contains("TrainingStalled")).count()
}

#[test]
#[ignore = "slow"]
fn a_hang_is_reported_within_a_minute_and_stacks_name_its_line() {
    let ns = Namespace::fresh();
    let job = ns.create(&example_job(&ns, "hanging-pytorch"));
    let is_stalled = |job: &Value| job.at("/status/diagnosis/code") == STALLED;
    let diagnosis =
        ns.wait_for(PYTORCH_JOB, "hanging", STALLED, is_stalled)["status"]["diagnosis"].take();
    let last = ns.kubectl(&["logs", "hanging-master-0", "--timestamps", "--tail=1"]).run().ok();
    let [printed, reported] = [last.split(' ').next().unwrap(), diagnosis.text("/since")];
    let delay = reported.parse::<Timestamp>().unwrap().duration_since(printed.parse().unwrap());
    eprintln!("The stall was reported {delay:#} after the last line.");
    assert!(delay.as_secs() < 60 && diagnosis["severity"] == "warning", "{delay:#}: {diagnosis}");
    assert!(!diagnosis.text("/summary").contains("loss"), "{diagnosis}");

    let summary = "rank 2 is in `train.py:12 load_batch`; ranks 0 and 1 wait in `all_reduce`";
    let text = stacks(&ns, "hanging", &[]).ok();
    assert!(text.starts_with(summary) && text.contains("step 24: loss"), "{text}");
    assert!(!text.contains("shard-25") && !text.contains("missing"), "{text}");
    let json = stacks(&ns, "hanging", &["-o", "json"]).json();
    assert_eq!(json.text("/groups/0/members/0/pod"), "hanging-worker-1");
    let doctor = heliostat(&["doctor", "--probe", "-n", &ns.name]).run().ok();
    assert!(doctor.contains("warning[training-stalled]") && doctor.contains(summary), "{doctor}");

    ns.kubectl(&["exec", "hanging-worker-1", "--", "touch", "/tmp/shard-25"]).run().ok();
    let cleared = ns.wait_until(PYTORCH_JOB, "hanging", "/status/diagnosis", ());
    assert_eq!(cleared.condition("Running")["status"], "True");
    wait_end(&ns, &job, "Succeeded");
    let restarts = |pod: &Value| pod.at("/status/containerStatuses/0/restartCount").clone();
    assert!(ns.list(POD, "").iter().all(|pod| restarts(pod) == 0) && alarms(&ns, "hanging") == 1);
}

#[test]
#[ignore = "slow"]
fn the_operator_takes_the_stacks_of_a_stalled_job_and_then_restarts_it() {
    let ns = Namespace::exclusive();
    let mut release = Release::installed();
    release.upgrade("diagnosis.takeStacks=true");
    let job = faulty(&ns, "torchrun --nproc-per-node=2 /code/faulty.py slow-loader");
    let job = ns.create(&job.with("/metadata/annotations/heliostat.dev~1stall-timeout", "100s"));
    let culprit = "rank 3 is in `faulty.py:";
    let has_stacks = |job: &Value| job.text("/status/diagnosis/summary").starts_with(culprit);
    let since =
        ns.wait_for(PYTORCH_JOB, job.name(), "stacks", has_stacks)["status"]["diagnosis"]["since"]
            .take();
    let text = stacks(&ns, job.name(), &[]).ok();
    assert_contains(&text, "ranks 0 to 2 wait in `all_reduce`");
    assert!(text.contains("child process") && text.contains("__getitem__"), "{text}");
    assert!(!text.contains("hunter2"), "{text}");

    drop(OperatorAway::begin());
    let restart = ns.wait_for(PYTORCH_JOB, job.name(), "the restart", |job| {
        let is_restarted =
            job.text("/metadata/annotations/heliostat.dev~1history").contains(r#""restarts":1"#);
        assert!(is_restarted || job.at("/status/diagnosis/since") == &since, "{}", job["status"]);
        is_restarted
    });
    assert_contains(restart.text("/metadata/annotations/heliostat.dev~1history"), culprit);
    assert_contains(&ns.wait_event(job.name(), "PyTorchJobRestarting"), culprit);
    wait_end(&ns, &job, "Succeeded");

    release.upgrade("diagnosis.readLogs=false");
    let doctor = heliostat(&["doctor", "-n", &ns.name]).run().ok();
    assert_contains(&doctor, "note[logs-unreadable]: stall detection is off");
    release.restore();
    assert!(!heliostat(&["doctor", "-n", &ns.name]).run().ok().contains("logs-unreadable"));
}

#[test]
#[ignore = "slow"]
fn slow_steps_and_silence_raise_no_alarm_and_a_recurring_pause_raises_one() {
    let ns = Namespace::fresh();
    let steps = "for i in {1..20}; do echo step; sleep 1; done";
    let jobs = [
        ("silent", "sleep 3600".to_owned(), 0),
        ("slow", "while :; do echo step; sleep 45; done".to_owned(), 0),
        (
            "compiling",
            "echo compiling; sleep 100; while :; do echo step; sleep 2; done".to_owned(),
            0,
        ),
        ("last-rank", format!("{steps}; while [ $RANK = 1 ]; do {steps}; done; sleep 3600"), 0),
        ("evaluating", format!("while :; do {steps}; sleep 60; done"), 1),
    ];
    let example = faulty(&ns, "");
    for (name, script, _) in &jobs {
        let job = ["Master", "Worker"].iter().fold(example.clone(), |job, role| {
            let container = format!("/spec/pytorchReplicaSpecs/{role}/template/spec/containers/0");
            job.with(&format!("{container}/command/2"), &**script)
                .with(&format!("{container}/resources"), ())
        });
        ns.create(&job.with("/metadata/name", *name));
    }
    let last = ns.wait_until(POD, "evaluating-worker-0", "/status/phase", "Running");
    // The third evaluation has ended by then.
    wait_past(last.text("/status/containerStatuses/0/state/running/startedAt"), 250);
    assert_eq!(
        jobs.each_ref().map(|it| (it.0, alarms(&ns, it.0))),
        jobs.each_ref().map(|it| (it.0, it.2))
    );
}

#[test]
#[ignore = "slow"]
fn a_user_without_ptrace_or_permission_is_shown_what_is_left_and_told_what_is_missing() {
    let ns = Namespace::fresh();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    let security = json!({
        "runAsNonRoot": true,
        "runAsUser": 1000,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    // No kernel lets an unprivileged process read one that has cleared PR_SET_DUMPABLE.
    let program = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print('at shard $RANK'); time.sleep(3600)";
    let job = ["Master", "Worker"].iter().fold(
        faulty(&ns, &format!("python -c \"{program}\"")),
        |job, role| {
            let pointer = format!(
                "/spec/pytorchReplicaSpecs/{role}/template/spec/containers/0/securityContext"
            );
            job.with(&pointer, security.clone())
        },
    );
    let job = ns.create(&job);
    RANKS[..2].iter().for_each(|pod| drop(wait_log(&ns, pod, "pytorch", "at shard")));
    ns.wait_list(POD, "", "all to run", |all| {
        all.iter().all(|it| it.at("/status/phase") == "Running")
    });
    let last_line = "last line of pytorch-ddp-worker-0: at shard 1";

    // Another tenant's Deployment poses as the operator, and comes first in a list.
    let other = Namespace::fresh();
    let args = ["operator", "--own-image=localhost/other:1"];
    let pod = json!({"containers": [{"name": "heliostat", "image": "localhost/heliostat:1", "args": args}]});
    let labels = json!({"app": "a"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    other.create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}));
    let text = stacks(&ns, job.name(), &[]).ok();
    for part in ["python (sleeping)", last_line, "ptrace is refused"] {
        assert_contains(&text, part);
    }

    let text = stacks(&ns, job.name(), &["--image", "localhost/no-such-image:1"]).ok();
    assert!(text.contains(last_line) && text.contains("its container cannot start"), "{text}");
    assert_eq!(ns.get(POD, RANKS[1]).items("/spec/ephemeralContainers").len(), 1);

    let resources = "--resource=pytorchjobs.kubeflow.org,pods,pods/log";
    ns.kubectl(&["create", "role", "user", "--verb=get,list", resources]).run().ok();
    let account = format!("--serviceaccount={}:default", ns.name);
    ns.kubectl(&["create", "rolebinding", "user", "--role=user", &account]).run().ok();
    let kubeconfig = Account::kubeconfig(&ns, "default");
    let as_user = || stacks(&ns, job.name(), &["--kubeconfig", kubeconfig.to_str().unwrap()]).ok();
    let text = as_user();
    assert!(text.contains(last_line) && text.contains("pods/ephemeralcontainers"), "{text}");
    ns.kubectl(&[
        "create",
        "role",
        "stacks",
        "--verb=patch",
        "--resource=pods/ephemeralcontainers",
    ])
    .run()
    .ok();
    ns.kubectl(&["create", "rolebinding", "stacks", "--role=stacks", &account]).run().ok();
    eventually("the new permission", as_user, |text| text.contains("python (sleeping)"));
}

#[test]
#[ignore = "slow"]
fn the_odd_one_of_more_ranks_than_are_read_at_once_is_found() {
    let ns = Namespace::exclusive();
    let example = example_job(&ns, "pytorch");
    let image = example.at("/spec/pytorchReplicaSpecs/Master/template/spec/containers/0/image");
    let program = "import os, time\nif os.environ['PROCESS_ID'] == '70':\n  time.sleep(3600)\ntime.sleep(3600)";
    let container = json!({"name": "jax", "image": image, "command": ["python", "-c", program]});
    let workers = json!({"replicas": 80, "template": {"spec": {"containers": [container]}}});
    ns.create(&json!({
        "apiVersion": "kubeflow.org/v1",
        "kind": "JAXJob",
        "metadata": {"name": "wide"},
        "spec": {"jaxReplicaSpecs": {"Worker": workers}},
    }));
    ns.wait_until(
        Kind("kubeflow.org/v1", "jaxjobs"),
        "wide",
        "/status/replicaStatuses/Worker/active",
        80,
    );
    let started = Timestamp::now();
    let output = heliostat(&["stacks", "jaxjob/wide", "-n", &ns.name]).run();
    eprintln!("The stacks of 80 pods took {:#}.", Timestamp::now().duration_since(started));
    assert_contains(&output.stderr, "0 of 80 pods");
    let text = output.ok();
    let summary = "rank 70 is in `<string>:3 <module>`; ranks 0 to 69 and 71 to 79 are in `<string>:4 <module>`";
    assert!(text.starts_with(summary) && !text.contains("missing"), "{text}");
}
