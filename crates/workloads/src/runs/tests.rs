use jiff::Timestamp;
use model::run::{LogRole, Run};
use serde_json::{Value, json};

use super::*;
use crate::LogOrigin;

fn time(second: i64) -> Time {
    Timestamp::from_second(1_000_000 + second).unwrap().into()
}

/// A PyTorchJob that was created at second 0, and what its updates add up to.
struct Story {
    job: Value,
    pods: Vec<Value>,
    tracker: Tracker,
    run: Option<Run>,
    logs: Vec<String>,
}

/// It was created at `created`, got a node a second later, and has run since 10 s after that.
fn pod(name: &str, created: i64) -> Value {
    let (role, index) = name.split_once('-').unwrap();
    let labels = json!({"training.kubeflow.org/replica-type": role, "training.kubeflow.org/replica-index": index});
    let container =
        json!({"name": "pytorch", "resources": {"limits": {"nvidia.com/gpu": "4", "cpu": "8"}}});
    json!({
        "metadata": {"name": format!("job-{name}"), "uid": format!("{name}@{created}"), "creationTimestamp": time(created), "labels": labels},
        "spec": {"nodeName": format!("node-{role}"), "containers": [container]},
        "status": {
            "phase": "Running",
            "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": time(created + 1)}],
            "containerStatuses": [{"name": "pytorch", "state": {"running": {"startedAt": time(created + 11)}}}],
        },
    })
}

fn exit(pod: &mut Value, code: i32, at: i64) {
    let state = &mut pod["status"]["containerStatuses"][0]["state"];
    let started_at = state["running"]["startedAt"].take();
    *state = json!({"terminated": {"exitCode": code, "reason": "Error", "startedAt": started_at, "finishedAt": time(at)}});
}

fn end(pod: &mut Value, code: i32, at: i64) {
    exit(pod, code, at);
    pod["status"]["phase"] = json!(if code == 0 { "Succeeded" } else { "Failed" });
}

fn restart(pod: &mut Value, at: i64) {
    let status = &mut pod["status"]["containerStatuses"][0];
    status["lastState"] =
        std::mem::replace(&mut status["state"], json!({"running": {"startedAt": time(at)}}));
    status["restartCount"] = json!(status["restartCount"].as_i64().unwrap_or(0) + 1);
}

impl Story {
    fn new() -> Story {
        let env = json!([{"name": "DATA", "value": "s3://private/set"}]);
        let command = json!(["sh", "-c", "KEY='a b' train --data s3://private/set --lr=3"]);
        let template =
            json!({"spec": {"containers": [{"image": "torch:1", "command": command, "env": env}]}});
        let job = json!({
            "metadata": {"name": "job", "namespace": "team", "uid": "u", "creationTimestamp": time(0)},
            "spec": {"pytorchReplicaSpecs": {"Master": {"template": template}}},
        });
        let pods = vec![pod("master-0", 5), pod("worker-0", 5)];
        Story { job, pods, tracker: Tracker::default(), run: None, logs: Vec::new() }
    }

    fn enter(&mut self, stage: &str, at: i64) {
        self.job["status"]["conditions"] = json!([{"type": stage, "status": "True"}]);
        self.job["status"]["completionTime"] =
            json!(["Succeeded", "Failed"].contains(&stage).then(|| time(at)));
        self.look(at);
    }

    fn replace_all(&mut self, attempt: u32, at: i64) {
        let history = json!({"uid": "u", "attempt": attempt}).to_string();
        self.job["metadata"]["annotations"]["heliostat.dev/history"] = json!(history);
        self.look(at);
    }

    fn diagnose(&mut self, code: &str, summary: &str, at: i64) {
        let fix = "Read the whole log:\nkubectl -n team logs job-worker-0 -c pytorch";
        self.job["status"]["diagnosis"] = json!({"code": code, "severity": "error", "summary": summary, "fix": fix, "since": time(at)});
    }

    fn look(&mut self, now: i64) {
        self.look_while_silent(now, None);
    }

    fn look_while_silent(&mut self, now: i64, since: Option<i64>) {
        let members = Members {
            kind: if self.job["kind"] == "RayJob" { Kind::RAY_JOB } else { Kind::PYTORCH_JOB },
            root: serde_json::from_str(&self.job.to_string()).unwrap(),
            pods: self
                .pods
                .iter()
                .map(|pod| serde_json::from_str(&pod.to_string()).unwrap())
                .collect(),
            between: Vec::new(),
            selected: Vec::new(),
        };
        let (now, silent_since) = (time(now), since.map(time));
        let updates =
            self.tracker.observe(Observation { members, now, silent_since, last_state: &|_| None });
        self.store(updates);
    }

    fn store(&mut self, updates: Vec<Update>) {
        for Update { key, spec, logs, attempt, ending, .. } in updates {
            let run = self.run.get_or_insert_with(|| Run::new(&key, spec));
            for LogRequest { role, origin, previous } in
                logs.into_iter().filter(|it| it.role != LogRole::Other)
            {
                let LogOrigin::Container { pod, .. } = origin else { continue };
                let previous = if previous { " previous" } else { "" };
                self.logs.push(format!(
                    "{} {role:?} {}{previous}",
                    run.status.attempt_count + 1,
                    pod.name
                ));
            }
            attempt.map(|attempt| run.append(attempt));
            ending.map(|it| run.end(it.result, &it.message, it.diagnosis));
        }
    }

    /// Each attempt's result and timeline.
    fn attempts(&self) -> Vec<String> {
        let describe = |it: &Attempt| {
            let periods =
                it.timeline.iter().map(|it| format!(" {} {}", it.activity.name(), it.seconds));
            format!("{}:{}", it.result, periods.collect::<String>())
        };
        self.run.iter().flat_map(|run| &run.status.attempts).map(describe).collect()
    }

    fn json(&self) -> Value {
        json!(self.run)
    }
}

const START: &str = "queued 5 scheduling 1 pulling 10";

#[test]
fn an_operator_that_saw_only_the_end_records_the_same_as_one_that_saw_it_all() {
    let [whole, late] = [true, false].map(|sees_start| {
        let mut story = Story::new();
        sees_start.then(|| story.look(20));
        story.pods.iter_mut().for_each(|pod| end(pod, 0, 116));
        story.enter("Succeeded", 116);
        story
    });
    assert_eq!(whole.attempts(), [format!("Succeeded: {START} running 100")]);
    assert_eq!(
        whole.json()["status"]["acceleratorSeconds"],
        json!({"pulling": 80, "running": 800})
    );
    assert_eq!(whole.json()["status"]["attempts"][0]["exitCodes"], json!({"0": 2}));
    assert_eq!((whole.json(), whole.logs), (late.json(), vec!["1 Leader job-master-0".to_owned()]));
}

#[test]
fn a_preemption_loses_the_time_until_all_ranks_run_again() {
    let mut story = Story::new();
    story.look(20);
    let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "lastTransitionTime": time(100)});
    story.pods[1]["status"]["conditions"].as_array_mut().unwrap().push(condition);
    story.pods[1]["metadata"]["deletionTimestamp"] = json!(time(130));
    story.replace_all(1, 101);
    story.pods.clear();
    story.look(110);
    story.pods = vec![pod("master-0", 112), pod("worker-0", 112)];
    story.look(124);
    story.enter("Succeeded", 200);

    assert_eq!(
        story.attempts(),
        [format!("Disrupted: {START} running 84"), "Succeeded: lost 23 running 77".to_owned()]
    );
    assert_eq!(story.json()["status"]["attempts"][0]["exits"][0]["disruption"], "Preempted");
    // The old pods held their GPUs for 10 s more, and the new ones pulled for 10 s.
    assert_eq!(story.json()["status"]["acceleratorSeconds"]["lost"], 160);
    assert_eq!(
        story.logs,
        ["1 Failure job-worker-0", "1 Leader job-master-0", "2 Leader job-master-0"]
    );
}

#[test]
fn a_restart_by_the_kubelet_ends_one_attempt_with_all_its_victims() {
    let mut story = Story::new();
    story.look(20);
    exit(&mut story.pods[1], 1, 50);
    restart(&mut story.pods[1], 52);
    story.look(52);
    exit(&mut story.pods[0], 1, 55);
    story.look(55);
    restart(&mut story.pods[0], 60);
    story.look(60);
    story.enter("Succeeded", 90);
    assert_eq!(
        story.attempts(),
        [format!("Failed: {START} running 34"), "Succeeded: lost 10 running 30".to_owned()]
    );
    assert_eq!(story.logs[0], "1 Failure job-worker-0 previous");
}

#[test]
fn the_blamed_rank_comes_first_and_no_variable_is_recorded() {
    let mut story = Story::new();
    story.look(20);
    end(&mut story.pods[0], 1, 50);
    story.look(50);
    end(&mut story.pods[1], 2, 51);
    story.diagnose("container-failing", "pod job-worker-0 cannot read s3://private/set", 52);
    story.enter("Failed", 52);

    let run = story.json();
    assert_eq!(story.attempts(), [format!("Failed: {START} running 36")]);
    assert_eq!(run["status"]["attempts"][0]["exits"][0]["exitCode"], 2);
    assert_eq!(
        story.logs,
        ["1 Failure job-master-0", "1 Failure job-worker-0", "1 Leader job-master-0"]
    );
    assert_eq!(run["spec"]["command"], "sh -c KEY=*** train --data $(DATA) --lr=3");
    assert_eq!(
        run["status"]["diagnosis"]["fix"],
        "Read the log:\nheliostat logs pytorchjob/job -n team"
    );
    assert!(!run.to_string().contains("private"), "{run}");
}

#[test]
fn a_stall_counts_from_the_last_line_and_a_suspension_as_queued() {
    let mut story = Story::new();
    story.look(20);
    story.diagnose("training-stalled", "no rank has printed", 140);
    story.look_while_silent(140, Some(100));
    story.job["status"]["diagnosis"].take();
    story.look(160);
    story.enter("Suspended", 170);
    story.pods.clear();
    story.look(175);
    let updates = std::mem::take(&mut story.tracker).observe_deletion(time(300));
    story.store(updates);
    let first = format!("Suspended: {START} running 84 stalled 60 running 10");
    assert_eq!(story.attempts(), [&first, "Deleted: queued 130"]);
}

#[test]
fn a_job_whose_pods_were_never_seen_claims_nothing_about_its_time() {
    let mut story = Story::new();
    story.pods.clear();
    story.enter("Succeeded", 80);
    assert_eq!(story.attempts(), ["Succeeded: unobserved 80"]);
}

#[test]
fn values_that_occur_in_their_own_names_do_not_multiply() {
    let mut story = Story::new();
    let variable = |number| json!({"name": format!("aaaaaaaaaaaa{number}"), "value": "aaaaaa"});
    story.job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0] =
        json!({"command": ["echo", "aaaaaa"], "env": Value::from_iter((0..60).map(variable))});
    story.enter("Failed", 20);
    assert_eq!(story.json()["spec"]["command"], "echo $(aaaaaaaaaaaa0)");
}

#[test]
fn a_ray_jobs_retry_is_lost_time_and_is_not_blamed_on_a_preemption_that_it_survived() {
    let mut story = Story::new();
    let status = |stage: &str, began: i64, started: Option<i64>| json!({"jobDeploymentStatus": stage, "jobStatus": "RUNNING", "rayClusterName": "c", "startTime": time(began), "rayJobInfo": {"startTime": started.map(time)}});
    (story.job["kind"], story.job["status"]) = (json!("RayJob"), status("Running", 1, Some(30)));
    story.look(30);
    let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "lastTransitionTime": time(100)});
    story.pods[1]["status"]["conditions"].as_array_mut().unwrap().push(condition);
    end(&mut story.pods[1], 137, 100);
    story.look(100);
    end(&mut story.pods[0], 1, 5000);
    story.job["status"] = status("Retrying", 1, Some(30));
    story.look(5000);
    story.look(5005);
    story.pods = vec![pod("master-0", 5010)];
    story.job["status"] = status("Running", 5010, Some(5040));
    story.look(5040);
    story.job["status"]["jobDeploymentStatus"] = json!("Complete");
    story.look(5100);
    let expected = [
        format!("Failed: {START} starting 14 running 4970"),
        "Succeeded: lost 40 running 60".to_owned(),
    ];
    assert_eq!(story.attempts(), expected);
    assert_eq!(story.json()["status"]["attempts"][0]["exits"][0]["pod"], "job-master-0");
}

#[test]
fn a_pod_that_has_failed_before_it_is_first_seen_is_one_attempt() {
    let mut story = Story::new();
    let pods = std::mem::take(&mut story.pods);
    story.look(1);
    story.pods = pods;
    end(&mut story.pods[1], 1, 17);
    story.look(17);
    story.enter("Failed", 18);
    assert_eq!(story.attempts().len(), 1, "{:?}", story.attempts());
}
