use model::diagnosis::{Code, Diagnosis, Severity};
use model::kind::Kind;
use model::stall::{Output, Silence};
use model::training::frameworks::PyTorch;
use serde_json::{Value, json};

use super::world::World;

fn running(policy: &str, run_policy: Value) -> World<PyTorch> {
    World::new(&[("Master", 1, policy), ("Worker", 2, policy)], json!({"runPolicy": run_policy}))
        .running()
}

fn diagnose(world: &mut World<PyTorch>, code: Code, severity: Severity, summary: &str) {
    let (summary, since) = (summary.to_owned(), world.now.into());
    world.diagnosis = Some(Diagnosis { code, severity, summary, fix: String::new(), since });
}

fn stall(world: &mut World<PyTorch>, has_timed_out: bool) -> String {
    let silence = Silence {
        since: world.now.into(),
        pod: String::new(),
        is_stall: true,
        has_timed_out,
        stacks: None,
    };
    world.output = Some(Output { is_steady: true, silence: Some(silence), ..Output::default() });
    diagnose(world, Code::TRAINING_STALLED, Severity::Warning, "rank 2 is in `load_batch`");
    world.settle()
}

#[test]
fn a_stall_that_times_out_costs_one_retry_and_its_evidence_is_kept() {
    let mut world = running("OnFailure", json!({"backoffLimit": 1}));
    assert_eq!((&*stall(&mut world, false), world.deleted().len()), ("Running", 0));
    assert!(world.history().was_steady);
    assert_eq!((&*stall(&mut world, true), world.deleted().len()), ("Restarting", 3));
    assert_eq!((world.restarts(), world.history().was_steady), (1, false));
    assert!(world.history().recent_restarts.unwrap().cause.contains("rank 2 is in `load_batch`"));

    (world.output, world.diagnosis) = (None, None);
    world.reap();
    world.start_all();
    assert_eq!((&*stall(&mut world, true), world.restarts()), ("Failed", 1));
    assert!(world.message().contains("backoffLimit of 1. It has passed its stall timeout"));
}

#[test]
fn a_job_that_may_run_only_once_fails_at_its_stall_timeout() {
    let mut world = running("Never", json!({}));
    assert_eq!((&*stall(&mut world, true), world.history().attempt), ("Failed", 0));
    assert!(world.message().contains("`load_batch`"), "{}", world.message());
}

#[test]
fn only_a_clearly_longer_pause_is_stored() {
    let mut world = running("OnFailure", json!({}));
    let stored = [0, 100, 110, 50, 130].map(|longest_pause| {
        world.output = Some(Output { longest_pause, ..Output::default() });
        world.settle();
        world.history().longest_pause
    });
    assert_eq!(stored, [0, 100, 100, 100, 130]);
}

#[test]
fn one_hardware_fault_makes_the_next_pods_avoid_its_node() {
    let mut world = running("ExitCode", json!({}));
    world.pod("j-worker-1")["spec"]["nodeName"] = json!("bad");
    world.exit("j-worker-1", 134);
    diagnose(&mut world, Code::HARDWARE_FAULT, Severity::Error, "pod j-worker-1 has an ECC error");
    world.settle();
    world.reap();
    world.settle();
    assert!(world.child(Kind::POD, "j-worker-1")["spec"]["affinity"].to_string().contains("bad"));
}
