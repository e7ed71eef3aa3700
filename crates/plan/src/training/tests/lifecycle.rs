use model::kind::Kind;
use model::training::frameworks::*;
use model::training::{Framework, keys};
use serde_json::{Value, json};

use super::world::World;
use crate::gang::Scheduler;

const TRIO: &[(&str, i32, &str)] = &[("Master", 1, ""), ("Worker", 2, "")];
const PAIR: &[(&str, i32, &str)] = &[("Worker", 2, "")];

/// The stage after each of these pods has exited with this code.
fn stages<F: Framework>(roles: &[(&str, i32, &str)], spec: Value, exits: &[(&str, i32)]) -> String {
    let mut world = World::<F>::new(roles, spec).running();
    let stages = exits.iter().map(|(pod, code)| {
        world.exit(&format!("j-{pod}"), *code);
        world.settle()
    });
    stages.collect::<Vec<_>>().join(" ")
}

#[test]
fn each_framework_has_its_rule_for_success() {
    let (none, second_then_first) = (|| json!({}), &[("worker-1", 0), ("worker-0", 0)]);
    let first_then_second = &[("worker-0", 0), ("worker-1", 0)];
    for seen in [
        stages::<PyTorch>(
            &[("Master", 1, ""), ("Worker", 1, "")],
            none(),
            &[("worker-0", 0), ("master-0", 0)],
        ),
        stages::<PyTorch>(PAIR, none(), first_then_second),
        stages::<TensorFlow>(PAIR, json!({"successPolicy": "AllWorkers"}), first_then_second),
        stages::<TensorFlow>(&[("PS", 1, ""), ("Worker", 2, "")], none(), second_then_first),
        stages::<TensorFlow>(
            &[("Chief", 1, ""), ("Worker", 1, "")],
            none(),
            &[("worker-0", 0), ("chief-0", 0)],
        ),
        stages::<TensorFlow>(
            PAIR,
            json!({"enableDynamicWorker": true}),
            &[("worker-1", 1), ("worker-0", 0)],
        ),
        stages::<Jax>(PAIR, none(), first_then_second),
        stages::<Mpi>(
            &[("Launcher", 1, ""), ("Worker", 1, "")],
            none(),
            &[("worker-0", 0), ("launcher", 0)],
        ),
        stages::<MxNet>(
            &[("Tuner", 1, ""), ("TunerServer", 1, "")],
            json!({"jobMode": "MXTune"}),
            &[("tunerserver-0", 0), ("tuner-0", 0)],
        ),
    ] {
        assert_eq!(seen, "Running Succeeded");
    }
    let mut elastic =
        World::<PyTorch>::new(PAIR, json!({"elasticPolicy": {"minReplicas": 1, "maxReplicas": 2}}));
    elastic.settle();
    elastic.exit("j-worker-1", 0);
    assert_eq!(elastic.settle(), "Succeeded");
    let all_lost = stages::<TensorFlow>(
        PAIR,
        json!({"enableDynamicWorker": true}),
        &[("worker-1", 1), ("worker-0", 1)],
    );
    assert_eq!(all_lost, "Running Failed");
}

#[test]
fn a_worker_and_its_service() {
    let mut world = World::<PyTorch>::new(TRIO, json!({}));
    let ports = json!([{"containerPort": 80}, {"name": "pytorchjob-port", "containerPort": 29500}]);
    world.job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0]["ports"] =
        ports;
    world.settle();
    let labels = json!({
        keys::OPERATOR_NAME: "pytorchjob-controller", keys::JOB_NAME: "j", keys::REPLICA_TYPE: "worker",
        keys::REPLICA_INDEX: "1",
    });
    assert_eq!(world.child(Kind::SERVICE, "j-worker-1")["spec"]["selector"], labels);
    let worker = world.pod("j-worker-1").clone();
    assert_eq!(
        (&worker["metadata"]["labels"], &worker["spec"]["restartPolicy"]),
        (&labels, &json!("OnFailure"))
    );
    let waiter = &worker["spec"]["initContainers"][0];
    let script = waiter["args"][0].as_str().unwrap();
    assert!(
        waiter["image"] == "image" && script.ends_with("wait_for_peer j-master-0 29500"),
        "{waiter}"
    );
    assert!(!script.contains("$$"), "the kubelet would halve it");

    assert_eq!(world.pod("j-master-0")["metadata"]["labels"][keys::JOB_ROLE], "master");
    let ports =
        json!([{"name": "port-80", "port": 80}, {"name": "pytorchjob-port", "port": 29500}]);
    assert_eq!(world.child(Kind::SERVICE, "j-master-0")["spec"]["ports"], ports);
}

#[test]
fn a_job_that_has_ended_is_cleaned_up_on_time() {
    let policy = json!({"runPolicy": {"cleanPodPolicy": "Running", "ttlSecondsAfterFinished": 30}});
    let mut world = World::<XGBoost>::new(TRIO, policy).running();
    world.exit("j-master-0", 0);
    assert_eq!(world.wait(120), "Succeeded");
    let conditions: Vec<_> =
        world.status.conditions.iter().map(|it| format!("{}={:?}", it.r#type, it.status)).collect();
    assert_eq!(conditions, ["Created=True", "Running=False", "Succeeded=True"]);
    assert_eq!(
        json!(world.status.replica_statuses),
        json!({"Master": {"succeeded": 1}, "Worker": {"succeeded": 2}})
    );
    world.reap();
    assert_eq!(
        [world.names(Kind::POD), world.names(Kind::SERVICE)],
        [["j-master-0"], ["j-master-0"]]
    );
    assert_eq!((world.seconds_to_wake(), world.is_deleted), (Some(30), false));
    world.wait(30);
    assert!(world.is_deleted);
}

#[test]
fn the_deadline_starts_anew_after_a_suspension() {
    let mut world =
        World::<Jax>::new(PAIR, json!({"runPolicy": {"activeDeadlineSeconds": 60}})).running();
    world.job["spec"]["runPolicy"]["suspend"] = json!(true);
    assert_eq!(world.wait(100), "Suspended");
    world.job["spec"]["runPolicy"]["suspend"] = json!(false);
    assert_eq!(world.settle(), "Created", "pods that the suspension deleted are no failures");
    world.reap();
    world.start_all();
    assert_eq!(
        (world.seconds_to_wake(), world.wait(59), world.wait(1)),
        (Some(60), "Running".into(), "Failed".into())
    );
}

#[test]
fn the_start_deadline_is_met_once() {
    let new = || {
        World::<TensorFlow>::new(PAIR, json!({"enableDynamicWorker": true}))
            .annotated("heliostat.dev/start-deadline", "1m")
    };
    let mut stuck = new();
    stuck.settle();
    stuck.pod("j-worker-0")["status"] = json!({"phase": "Running"});
    assert_eq!([stuck.wait(59), stuck.wait(1)], ["Running", "Failed"]);

    let mut grown = new().running();
    grown.role("Worker")["replicas"] = json!(3);
    assert_eq!(grown.wait(600), "Running");
}

#[test]
fn scaling_down_is_no_failure() {
    let mut world = World::<TensorFlow>::new(PAIR, json!({"enableDynamicWorker": true})).running();
    world.job["spec"]["tfReplicaSpecs"]["Worker"]["replicas"] = json!(1);
    assert_eq!(world.settle(), "Running");
    world.reap();
    assert_eq!(
        [world.names(Kind::POD), world.names(Kind::SERVICE)],
        [["j-worker-0"], ["j-worker-0"]]
    );
}

#[test]
fn volcano_holds_the_pods_and_the_deadline() {
    let policy = json!({"activeDeadlineSeconds": 60, "schedulingPolicy": {"minAvailable": 10, "queue": "q"}});
    let mut world = World::<PyTorch>::new(TRIO, json!({"runPolicy": policy}));
    world.settings.training.scheduler = Some(Scheduler::Volcano);
    world.settle();
    assert_eq!(world.wait(600), "Created");
    assert!(world.names(Kind::POD).is_empty() && world.status.start_time.is_some());

    world.job["spec"]["runPolicy"]["schedulingPolicy"]["minAvailable"] = json!(3);
    world.child(Kind::VOLCANO_POD_GROUP, "j")["status"] = json!({"phase": "Inqueue"});
    world.start_all();
    let group = &world.child(Kind::VOLCANO_POD_GROUP, "j")["spec"];
    assert_eq!((&group["minMember"], &group["queue"]), (&json!(3), &json!("q")));
    assert_eq!(
        world.pod("j-worker-0")["metadata"]["annotations"]["scheduling.k8s.io/group-name"],
        "j"
    );
    assert_eq!([world.wait(59), world.wait(1)], ["Running", "Failed"]);
    assert!(world.names(Kind::VOLCANO_POD_GROUP).is_empty());
}

#[test]
fn a_launcher_and_its_rights_wait_until_the_workers_are_the_jobs_own() {
    let mut world = World::<Mpi>::new(&[("Launcher", 1, ""), ("Worker", 2, "")], json!({}));
    world.reconcile();
    assert_eq!(world.names(Kind::POD), ["j-worker-0", "j-worker-1"]);
    assert_eq!(world.child(Kind::ROLE, "j-launcher")["rules"][1], Value::Null);
    world.reconcile();
    assert_eq!(world.names(Kind::POD).len(), 3);
    assert_eq!(
        world.child(Kind::ROLE, "j-launcher")["rules"][1]["resourceNames"],
        json!(["j-worker-0", "j-worker-1"])
    );
}
