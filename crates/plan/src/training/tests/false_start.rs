use std::sync::Arc;

use model::training::frameworks::MpiV2;
use model::training::{TrainingJob, keys};
use model::workload::Stored;
use serde_json::{Value, json};

use crate::training::false_start;

fn at(second: u32) -> String {
    format!("2030-01-01T00:{:02}:{:02}Z", second / 60, second % 60)
}

fn pod(role: &str, status: Value) -> Arc<model::view::Pod> {
    let labels = json!({keys::OPERATOR_NAME: keys::MPI_OPERATOR, keys::JOB_ROLE: role});
    let metadata =
        json!({"name": format!("j-{role}-0"), "labels": labels, "creationTimestamp": at(10)});
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "mpi"}]});
    serde_json::from_str(&json!({"metadata": metadata, "spec": spec, "status": status}).to_string())
        .unwrap()
}

/// The launcher was created in second 10, and started in second 12.
fn is_excused(limit: Value, failed_at: u32, worker: Value) -> bool {
    let role = json!({"template": {"spec": {"containers": [{"name": "mpi", "image": "a"}]}}});
    let spec = json!({"runPolicy": {"backoffLimit": limit}, "mpiReplicaSpecs": {"Launcher": role}});
    let stored = json!({"metadata": {"name": "j"}, "spec": spec}).to_string();
    let job: TrainingJob<MpiV2> =
        serde_json::from_str::<Stored>(&stored).unwrap().validate().unwrap();
    let end = json!({"exitCode": 1, "startedAt": at(12), "finishedAt": at(failed_at)});
    let containers = json!([{"name": "mpi", "state": {"terminated": end}}]);
    let launcher = pod("launcher", json!({"phase": "Failed", "containerStatuses": containers}));
    false_start(&job, &[launcher, pod("worker", worker)]).is_some()
}

#[test]
fn only_a_launcher_that_came_and_failed_before_its_workers_is_excused() {
    let running = |ready: &str, since| {
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": at(since)});
        json!({"phase": "Running", "conditions": [condition]})
    };
    for (limit, failed_at, worker, expected) in [
        (json!(null), 13, json!({"phase": "Pending"}), true),
        (json!(null), 13, running("False", 11), true),
        (json!(1), 13, running("True", 200), true),
        (json!(0), 13, running("True", 200), false),
        (json!(null), 13, running("True", 9), false),
        (json!(null), 600, running("True", 11), false),
        (json!(null), 600, running("False", 590), false),
    ] {
        assert_eq!(is_excused(limit, failed_at, worker.clone()), expected, "{failed_at} {worker}");
    }
}
