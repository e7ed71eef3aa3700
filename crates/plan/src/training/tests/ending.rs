//! From the leader's success to the job's end, and what becomes of the pods.

use model::diagnosis::{Diagnosis, Severity};
use model::kind::Kind;
use model::refusal::{Refusal, Verb};
use model::training::frameworks::*;
use model::training::keys;
use serde_json::json;

use super::world::World;

const DUO: &[(&str, i32, &str)] = &[("Master", 1, ""), ("Worker", 1, "")];
const WITH_EVALUATOR: &[(&str, i32, &str)] =
    &[("Chief", 1, ""), ("PS", 1, ""), ("Evaluator", 1, "")];

#[test]
fn a_rank_that_fails_around_the_leaders_success_fails_the_job() {
    type Step = fn(&mut World<PyTorch>);
    let nothing: Step = |_| {};
    let cases: [(&str, Step, Step, i64); 6] = [
        ("exits afterwards", nothing, |world| world.exit("j-worker-0", 1), 0),
        ("is restarted afterwards", nothing, |world| world.crash("j-worker-0", true), 0),
        ("is deleted afterwards", nothing, |world| world.delete("j-worker-0"), 0),
        ("crash-loops", |world| world.crash("j-worker-0", false), nothing, 0),
        ("was restarted, and hangs", |world| world.crash("j-worker-0", true), nothing, 120),
        (
            "was replaced, and hangs",
            |world| drop((world.exit("j-worker-0", 137), world.settle(), world.reap())),
            nothing,
            120,
        ),
    ];
    for (case, before, afterwards, seconds) in cases {
        let mut world = World::<PyTorch>::new(DUO, json!({})).running();
        before(&mut world);
        world.wait(1);
        world.exit("j-master-0", 0);
        world.wait(1);
        afterwards(&mut world);
        assert_eq!(world.wait(seconds), "Failed", "{case}");
        assert!(world.message().contains("Pod j-worker-0 failed: "), "{case}: {}", world.message());
    }
}

#[test]
fn a_rank_that_recovered_and_ended_is_no_failure() {
    let mut world = World::<PyTorch>::new(DUO, json!({})).running();
    world.crash("j-worker-0", true);
    world.exit("j-master-0", 0);
    assert_eq!(world.wait(5), "Running");
    world.exit("j-worker-0", 0);
    assert_eq!((&*world.settle(), world.message()), ("Succeeded", "The PyTorchJob has succeeded."));
}

#[test]
fn a_failure_that_the_framework_tolerates_is_told() {
    let spec = json!({"elasticPolicy": {"minReplicas": 1, "maxReplicas": 2}});
    let mut world = World::<PyTorch>::new(&[("Worker", 2, "")], spec).running();
    world.crash("j-worker-1", false);
    world.exit("j-worker-0", 0);
    assert_eq!(world.settle(), "Succeeded");
    assert!(
        world
            .message()
            .ends_with("Pod j-worker-1 failed: container pytorch exited with code 1 (Error).")
    );
    assert_eq!(world.stopped(), ["j-worker-1"]);
}

#[test]
fn an_evaluator_gets_its_time_although_the_chiefs_pod_is_deleted() {
    let mut world = World::<TensorFlow>::new(
        WITH_EVALUATOR,
        json!({"runPolicy": {"cleanPodPolicy": "Running"}}),
    )
    .running();
    world.exit("j-chief-0", 0);
    world.settle();
    world.delete("j-chief-0");
    world.reap();
    assert_eq!(
        (&*world.wait(1799), world.names(Kind::POD).len(), world.deleted().len()),
        ("Running", 2, 0)
    );
    world.exit("j-evaluator-0", 0);
    assert_eq!((&*world.settle(), world.message()), ("Succeeded", "The TFJob has succeeded."));
    assert_eq!(world.deleted(), ["j-ps-0"]);
}

#[test]
fn a_rank_that_never_ends_holds_the_job_for_a_time_and_is_then_followed() {
    for (timeout, seconds) in [(None, 1800), (Some("5m"), 300)] {
        let mut world = World::<TensorFlow>::new(WITH_EVALUATOR, json!({})).running();
        world = timeout
            .into_iter()
            .fold(world, |world, timeout| world.annotated(keys::FINISH_TIMEOUT, timeout));
        world.exit("j-chief-0", 0);
        assert_eq!([world.wait(seconds - 1), world.wait(1)], ["Running", "Succeeded"]);
        assert!(
            world.message().ends_with("Pod j-evaluator-0 was still running."),
            "{}",
            world.message()
        );
        assert_eq!(world.stopped(), ["j-ps-0"], "the evaluator may have work to save");

        world.exit("j-evaluator-0", 2);
        world.wait(1);
        assert!(world.history().unfinished.unwrap().to_string().contains("exited with code 2"));
    }
}

#[test]
fn a_suspension_or_the_deadline_ends_the_wait_and_the_ranks() {
    for policy in [json!({"suspend": true}), json!({"activeDeadlineSeconds": 10})] {
        let mut world = World::<PyTorch>::new(DUO, json!({})).running();
        world.exit("j-master-0", 0);
        world.settle();
        world.job["spec"]["runPolicy"] = policy;
        assert_eq!(
            (world.wait(10), world.stopped()),
            ("Succeeded".into(), vec!["j-worker-0".to_owned()])
        );
    }
}

#[test]
fn a_worker_that_waits_for_a_master_that_is_gone_is_told_of_and_stopped() {
    let mut world = World::<PyTorch>::new(DUO, json!({})).running();
    let waiter = json!([{"name": "init-pytorch", "state": {"running": {}}}]);
    world.pod("j-worker-0")["status"] =
        json!({"phase": "Pending", "initContainerStatuses": waiter});
    world.pod("j-worker-0")["spec"]["nodeName"] = json!("node");
    world.exit("j-master-0", 0);
    assert_eq!(
        (world.wait(10), world.stopped()),
        ("Succeeded".into(), vec!["j-worker-0".to_owned()])
    );
    assert!(world.message().ends_with("Pod j-worker-0 never ran."), "{}", world.message());
}

#[test]
fn a_failed_jobs_pods_are_stopped_or_else_deleted() {
    let failed = |refusals| {
        let policy = json!({"runPolicy": {"activeDeadlineSeconds": 5}});
        let mut world = World::<PyTorch>::new(DUO, policy).running();
        world.pod("j-worker-0")["status"] = json!({});
        world.refusals = refusals;
        assert_eq!(world.wait(5), "Failed");
        (world.stopped().join(" "), world.deleted().join(" "))
    };
    assert_eq!(
        failed(Vec::new()),
        ("j-master-0".into(), "j-worker-0".into()),
        "the worker has no node, and no log"
    );
    let (name, role, message) = ("j-master-0".into(), "Pod".into(), "denied".into());
    let refusal = Refusal { verb: Verb::Update, kind: Kind::POD, name, role, code: 403, message };
    assert_eq!(failed(vec![refusal]), (String::new(), "j-master-0 j-worker-0".into()));
}

#[test]
fn the_idle_workers_of_an_mpi_job_are_stopped_at_its_end() {
    let mut world =
        World::<Mpi>::new(&[("Launcher", 1, ""), ("Worker", 2, "")], json!({})).running();
    world.exit("j-launcher", 0);
    assert_eq!((&*world.settle(), world.deleted().len()), ("Succeeded", 0));
    assert_eq!(world.stopped(), ["j-worker-0", "j-worker-1"]);
}

#[test]
fn a_failed_jobs_fix_names_no_pod_that_is_deleted() {
    for (policy, expected) in
        [("None", "Look.\nkubectl"), ("All", "Look. Pod j-worker-0 has been deleted")]
    {
        let spec = json!({"runPolicy": {"cleanPodPolicy": policy}});
        let mut world = World::<XGBoost>::new(DUO, spec).running();
        let (code, summary) =
            (model::diagnosis::Code::new("container-failing"), "pod j-worker-0 exited".to_owned());
        let fix =
            "Look. Read the log:\nkubectl -n ns logs j-worker-0 -c xgboost --previous".to_owned();
        world.diagnosis = Some(Diagnosis {
            code,
            severity: Severity::Error,
            summary,
            fix,
            since: world.now.into(),
        });
        world.exit("j-worker-0", 1);
        assert_eq!(world.settle(), "Failed");
        let fix = world.status.diagnosis.unwrap().fix.replace(" Read the log:", "");
        assert!(fix.starts_with(expected) && !fix.contains("--previous"), "{fix}");
    }
}

#[test]
fn a_failure_from_before_the_leaders_last_start_does_not_fail_the_job() {
    let result = |leader_restarts: bool| {
        let roles = &[("Master", 1, "OnFailure"), ("Worker", 1, "OnFailure")];
        let mut world = World::<PyTorch>::new(roles, json!({})).running();
        let first_start = json!(world.now);
        world.wait(5);
        world.crash("j-worker-0", true);
        world.wait(5);
        let started = if leader_restarts { json!(world.now) } else { first_start };
        world.wait(5);
        world.exit("j-master-0", 0);
        world.pod("j-master-0")["status"]["containerStatuses"][0]["state"]["terminated"]["startedAt"] =
            started;
        world.settle();
        world.wait(120)
    };
    assert_eq!([result(true), result(false)], ["Succeeded", "Failed"]);
}
