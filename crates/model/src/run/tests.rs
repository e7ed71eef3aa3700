use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::Activity::*;
use super::*;
use crate::diagnosis::{Code, Severity};

fn time(second: i64) -> Time {
    Timestamp::from_second(second).unwrap().into()
}

fn run() -> Run {
    let spec = RunSpec {
        kind: "RayJob".into(),
        name: "job".into(),
        created_at: time(100),
        ..RunSpec::default()
    };
    Run::new(&Key::new(Kind::RUN, "team", "job-1"), spec)
}

/// It holds two accelerators throughout.
fn attempt(start: i64, result: RunResult, periods: &[(Activity, i64)]) -> Attempt {
    Attempt {
        id: start.to_string(),
        started_at: time(start),
        ended_at: time(start + periods.iter().map(|it| it.1).sum::<i64>()),
        result,
        timeline: periods.iter().map(|&(activity, seconds)| Period { activity, seconds }).collect(),
        accelerator_seconds: periods.iter().map(|&(it, seconds)| (it, 2 * seconds)).collect(),
        pods: 1,
        ..Attempt::default()
    }
}

#[test]
fn a_start_after_a_failure_is_lost_time_and_one_after_a_suspension_is_not() {
    let (mut run, start) = (run(), [(Scheduling, 1), (Pulling, 2), (Running, 10)]);
    run.append(attempt(105, RunResult::Failed, &start));
    run.append(attempt(120, RunResult::Suspended, &start));
    run.append(attempt(200, RunResult::Succeeded, &start));
    let seconds = json!({"queued": 72, "scheduling": 2, "pulling": 4, "running": 30, "lost": 5});
    assert_eq!(json!(run.status.seconds), seconds);
    assert_eq!(
        json!(run.status.accelerator_seconds),
        json!({"scheduling": 4, "pulling": 8, "running": 60, "lost": 6})
    );
    assert_eq!(
        json!(run.status.attempts[1].timeline[0]),
        json!({"activity": "lost", "seconds": 5})
    );
}

#[test]
fn what_is_already_recorded_is_not_counted_again() {
    let (mut run, first) = (run(), attempt(100, RunResult::Failed, &[(Running, 50)]));
    assert!(run.append(first.clone()).is_some() && run.append(first).is_none());
    // A new operator counts from the creation of a pod that has run all along.
    run.append(attempt(100, RunResult::Succeeded, &[(Pulling, 10), (Running, 90)]));
    assert_eq!(
        json!([&run.status.seconds, &run.status.accelerator_seconds]),
        json!([{"running": 100}, {"running": 200}])
    );
    assert!(run.end(RunResult::Succeeded, "", None) && !run.end(RunResult::Deleted, "", None));
    assert_eq!(run.append(attempt(300, RunResult::Deleted, &[(Running, 1)])), None);
}

#[test]
fn two_attempts_that_fail_within_one_second_are_both_recorded_once() {
    let mut run = run();
    let failed = |code| Attempt {
        exits: vec![Exit { exit_code: Some(code), ..Exit::default() }],
        ..attempt(101, RunResult::Failed, &[])
    };
    let added = [137, 137, 3, 3].map(|code| run.append(failed(code)).is_some());
    assert_eq!(added, [true, false, true, false]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_parts_add_up_to_the_whole(attempts in prop::collection::vec((0..500i64, 0..8usize, 0..90i64, any::<bool>()), 1..40)) {
        let mut run = run();
        for (start, activity, seconds, has_failed) in attempts {
            let result = if has_failed { RunResult::Failed } else { RunResult::Suspended };
            run.append(attempt(start, result, &[(Starting, 3), (Activity::ALL[activity], seconds)]));
        }
        prop_assert_eq!(run.status.seconds.total(), run.updated_at().seconds_since(run.spec.created_at));
        for it in &run.status.attempts {
            prop_assert_eq!(it.seconds().total(), it.ended_at.seconds_since(it.started_at));
        }
    }
}

#[test]
fn a_record_keeps_its_first_and_latest_attempts_within_its_size() {
    // Each of these characters takes two bytes in JSON.
    let text = |length| "\"".repeat(length);
    let diagnosis = Diagnosis {
        code: Code::JOB_FAILED,
        severity: Severity::Error,
        summary: text(1000),
        fix: text(2000),
        since: time(0),
    };
    let mut run = run();
    for start in (0..100).map(|number| 100 + number * 10) {
        run.append(Attempt {
            nodes: vec!["n".repeat(253); Attempt::MAX_NODES],
            exits: vec![
                Exit { pod: "p".repeat(253), message: text(400), ..Exit::default() };
                Attempt::MAX_EXITS
            ],
            diagnoses: vec![diagnosis.clone(); Attempt::MAX_DIAGNOSES],
            ..attempt(start, RunResult::Failed, &[(Running, 10)])
        });
    }
    run.end(RunResult::Failed, &text(1000), Some(diagnosis));
    assert!(run.stamp(0) <= Run::MAX_BYTES);
    assert_eq!(Vec::from_iter(run.status.attempts.iter().map(|it| it.number)), [1, 100]);
    assert_eq!((run.status.seconds.total(), run.status.attempts[1].exits.len()), (1000, 8));
}

#[test]
fn saved_logs_keep_the_first_failure_and_the_latest_attempts() {
    let mut saved = RunLog::new(&run());
    for (attempt, role) in (1..=9).flat_map(|it| [(it, LogRole::Leader), (it, LogRole::Failure)]) {
        let (pod, text) = (format!("{role:?}"), "x".repeat(32 << 10));
        saved.add(SavedLog { attempt, role, pod, text, ..SavedLog::default() });
    }
    assert!(saved.bytes() <= RunLog::MAX_BYTES);
    let kept = Vec::from_iter(saved.logs.iter().map(|it| format!("{} {}", it.attempt, it.pod)));
    assert_eq!(kept, ["1 Failure", "8 Leader", "9 Failure", "9 Leader"]);
}

/// Never edit this file. A release that changes the format adds another.
#[test]
fn stored_records_open_whole() {
    let [run, log]: [Value; 2] = serde_json::from_str(include_str!("v1alpha1.json")).unwrap();
    assert_eq!(json!(Run::deserialize(&run).unwrap()), run);
    assert_eq!(json!(RunLog::deserialize(&log).unwrap()), log);

    let mut later = run;
    (later["status"]["result"], later["status"]["more"]) = (json!("Paused"), json!(1));
    later["status"]["seconds"]["saving"] = json!(7);
    let status = Run::deserialize(later).unwrap().status;
    assert_eq!((status.result, status.seconds.get(Unobserved)), (RunResult::Unknown, 7));
}
