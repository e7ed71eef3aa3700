use std::collections::BTreeSet;

use model::diagnosis::{Diagnosis, Severity};
use model::kind::Kind;
use model::training::frameworks::*;
use model::training::keys;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::world::World;

fn trio(policy: &str, scope: &str, limit: Value) -> World<XGBoost> {
    let spec = json!({"runPolicy": {"backoffLimit": limit}});
    World::new(&[("Master", 1, policy), ("Worker", 2, policy)], spec)
        .annotated(keys::RESTART_SCOPE, scope)
        .running()
}

#[test]
fn the_restart_table() {
    for (policy, scope, limit, code, expected) in [
        ("Never", "Pod", json!(9), 137, "Failed"),
        ("OnFailure", "Pod", json!(null), 1, "Restarting"),
        ("OnFailure", "Pod", json!(0), 1, "Failed"),
        ("ExitCode", "Pod", json!(null), 127, "Failed"),
        ("ExitCode", "Pod", json!(null), 128, "Restarting"),
        ("Never", "Job", json!(null), 1, "Failed"),
        ("Never", "Job", json!(1), 1, "Restarting"),
        ("ExitCode", "Job", json!(9), 1, "Failed"),
    ] {
        let mut world = trio(policy, scope, limit);
        world.exit("j-worker-1", code);
        assert_eq!(world.settle(), expected, "{policy} {scope} {code}");
        assert_eq!(world.status.completion_time.is_some(), expected == "Failed");
    }
}

#[test]
fn replaced_pods_count_and_back_off() {
    let mut world = trio("ExitCode", "Pod", json!(3));
    for (restarts, delay) in [(1, None), (2, Some(2)), (3, Some(4))] {
        world.exit("j-worker-0", 137);
        world.settle();
        world.reap();
        assert_eq!(
            (&*world.settle(), world.restarts()),
            (if delay.is_some() { "Restarting" } else { "Running" }, restarts)
        );
        assert_eq!(world.seconds_to_wake(), delay);
        world.wait(delay.unwrap_or_default());
    }
    world.exit("j-worker-0", 137);
    assert_eq!(world.settle(), "Failed");
}

#[test]
fn the_kubelets_restarts_count_too() {
    let mut world = trio("OnFailure", "Pod", json!(2));
    for (count, expected) in [(1, "Running"), (2, "Failed")] {
        world.pod("j-worker-1")["status"]["containerStatuses"] =
            json!([{"name": "xgboost", "restartCount": count}]);
        assert_eq!(world.settle(), expected);
    }
    assert!(world.message().contains("j-worker-1"), "{}", world.message());
}

#[test]
fn the_restarts_of_a_sidecar_or_an_injected_proxy_do_not_count() {
    let mut world = World::<XGBoost>::new(
        &[("Master", 1, "OnFailure")],
        json!({"runPolicy": {"backoffLimit": 2}}),
    );
    world.role("Master")["template"]["spec"]["initContainers"] =
        json!([{"name": "shipper", "restartPolicy": "Always"}, {"name": "download"}]);
    world.settle();
    let restarted = |name| json!([{"name": name, "restartCount": 5}]);
    let pod = world.pod("j-master-0");
    pod["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "istio-proxy"}));
    for (phase, init, expected) in [
        ("Pending", "shipper", "Created"),
        ("Running", "shipper", "Running"),
        ("Pending", "download", "Failed"),
    ] {
        world.pod("j-master-0")["status"] = json!({"phase": phase, "initContainerStatuses": restarted(init), "containerStatuses": restarted("istio-proxy")});
        assert_eq!(world.settle(), expected, "{phase} {init}");
    }
}

#[test]
fn the_cause_of_a_restart_outlives_its_pod_until_the_job_is_corrected() {
    let mut world = trio("OnFailure", "Job", json!(null));
    for _ in 0..3 {
        world.wait(60);
        world.start_all();
        world.exit("j-worker-1", 3);
        world.settle();
        world.reap();
    }
    let recent = world.history().recent_restarts.unwrap();
    assert_eq!(
        (recent.count, &*recent.cause),
        (3, "Pod j-worker-1 failed first, with exit code 3 (Error).")
    );
    assert_eq!((world.wait(1), world.names(Kind::POD).len()), ("Restarting".into(), 0));

    world.role("Worker")["template"]["spec"]["containers"][0]["command"] = json!(["corrected"]);
    world.settle();
    assert_eq!((world.history().recent_restarts, world.names(Kind::POD).len()), (None, 3));
}

#[test]
fn the_peers_of_a_killed_rank_do_not_decide() {
    let mut world = trio("ExitCode", "Job", json!(1));
    assert_eq!(world.pod("j-master-0")["spec"]["restartPolicy"], "Never");
    [("j-master-0", 1), ("j-worker-0", 1), ("j-worker-1", 137)]
        .iter()
        .for_each(|(pod, code)| world.exit(pod, *code));
    assert_eq!((&*world.settle(), world.restarts()), ("Restarting", 1));
    assert!(world.message().contains("Pod j-worker-1 failed first"), "{}", world.message());
}

#[test]
fn a_rank_that_vanishes_restarts_the_job() {
    let mut world = trio("OnFailure", "Job", json!(null));
    world.delete("j-worker-0");
    world.reap();
    assert_eq!(world.settle(), "Restarting");
    assert!(world.message().ends_with("Pod j-worker-0 was deleted."), "{}", world.message());
}

#[test]
fn a_master_that_exits_cleanly_when_deleted_has_not_succeeded() {
    let mut world = trio("OnFailure", "Pod", json!(null));
    world.delete("j-master-0");
    world.exit("j-master-0", 0);
    assert_ne!(world.settle(), "Succeeded");
}

#[test]
fn the_verdict_waits_for_the_logs_and_keeps_what_they_said() {
    let mut world = trio("Never", "Pod", json!(null));
    world.awaits_evidence = true;
    world.exit("j-master-0", 1);
    assert_eq!(world.wait(1), "Running");
    world.exit("j-worker-1", 1);
    let (code, summary) = (
        model::diagnosis::Code::new("container-failing"),
        "pod j-worker-1 raised ValueError".to_owned(),
    );
    world.diagnosis = Some(Diagnosis {
        code,
        severity: Severity::Error,
        summary,
        fix: String::new(),
        since: world.now.into(),
    });
    assert_eq!(world.wait(1), "Running");
    assert!(world.message().ends_with("raised ValueError"), "{}", world.message());

    assert_eq!(world.wait(20), "Failed", "even if the query never ends");
    let diagnosis = world.diagnosis.take();
    world.settle();
    assert_eq!(
        world.message(),
        "The XGBoostJob has failed. container-failing: pod j-worker-1 raised ValueError"
    );
    assert_eq!(world.status.diagnosis, diagnosis);
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn attempts_never_overlap_and_the_job_recovers(steps in prop::collection::vec((0..7, 0..3usize), 0..25)) {
        let mut world = trio("OnFailure", "Job", json!(null));
        for (step, index) in steps {
            match (step, world.names(Kind::POD).get(index)) {
                (0, Some(pod)) => world.exit(pod, 1),
                (1, Some(pod)) => world.delete(pod),
                (2, _) => world.reap(),
                (3, _) => world.job["spec"]["runPolicy"]["suspend"] = json!(index == 0),
                (4, _) => world.job["spec"]["xgbReplicaSpecs"]["Worker"]["replicas"] = json!(index),
                (5, _) => drop(world.wait(60)),
                _ => world.start_all(),
            }
            world.reconcile();
            let pods = world.names(Kind::POD).into_iter();
            let attempts: BTreeSet<_> =
                pods.map(|pod| world.pod(&pod)["metadata"]["annotations"][keys::ATTEMPT].to_string()).collect();
            prop_assert!(attempts.len() <= 1, "{:?}", attempts);
        }
        world.job["spec"]["runPolicy"]["suspend"] = json!(false);
        for _ in 0..2 {
            world.wait(60);
            world.reap();
        }
        world.wait(60);
        world.start_all();
        prop_assert_eq!(world.settle(), "Running");
    }
}
