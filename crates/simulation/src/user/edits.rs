//! Random edits, each of which leaves the spec valid.

use fastrand::Rng;
use model::kind::Kind;
use serde_json::{Value, json};

use super::scenario::{group, serve_config};

/// `pods` has the names of all pods, whoever owns them.
pub fn edit(kind: Kind, spec: &mut Value, pods: &[String], rng: &mut Rng) {
    match kind {
        Kind::RAY_CLUSTER => cluster(spec, pods, rng),
        Kind::RAY_CRON_JOB | Kind::JOB_SET | Kind::TRAIN_JOB => toggle(&mut spec["suspend"], rng),
        Kind::RAY_JOB => job(spec, rng),
        Kind::RAY_SERVICE => service(spec, rng),
        _ => training_job(spec, rng),
    }
}

/// Mostly sets the switch to false, so that most runs make progress.
fn toggle(switch: &mut Value, rng: &mut Rng) {
    *switch = json!(*switch != true && rng.bool());
}

/// Picks one of only three images, so that edits are often reverted.
fn change_image(group: &mut Value, rng: &mut Rng) {
    group["template"]["spec"]["containers"][0]["image"] = json!(format!("image:{}", rng.u8(..3)));
}

fn cluster(spec: &mut Value, pods: &[String], rng: &mut Rng) {
    let workers = &mut spec["workerGroupSpecs"][0];
    match rng.u8(..10) {
        0 | 1 => workers["replicas"] = json!(rng.u8(..4)),
        2 | 3 => {
            workers["scaleStrategy"] = json!({"workersToDelete": [rng.choice(pods)]});
            workers["replicas"] =
                json!(workers["replicas"].as_u64().unwrap_or(0).saturating_sub(rng.u64(..2)));
        }
        4 => change_image(workers, rng),
        5 => change_image(&mut spec["headGroupSpec"], rng),
        6 => toggle(&mut workers["suspend"], rng),
        7 => {
            spec["workerGroupSpecs"] =
                [workers.take()].into_iter().chain(rng.bool().then(|| group("b", 1))).collect()
        }
        _ => toggle(&mut spec["suspend"], rng),
    }
}

fn job(spec: &mut Value, rng: &mut Rng) {
    if spec["rayClusterSpec"].is_object() && spec["shutdownAfterJobFinishes"] == true && rng.bool()
    {
        toggle(&mut spec["suspend"], rng);
    } else {
        spec["entrypoint"] = json!(format!("python main.py {}", rng.u8(..3)));
    }
}

fn service(spec: &mut Value, rng: &mut Rng) {
    match rng.u8(..8) {
        _ if spec["suspend"] == true => toggle(&mut spec["suspend"], rng),
        0..=4 => change_image(&mut spec["rayClusterConfig"]["headGroupSpec"], rng),
        5 => spec["serveConfigV2"] = serve_config(rng.u8(..3)),
        6 => spec["rayClusterConfig"]["workerGroupSpecs"][0]["replicas"] = json!(rng.u8(..3)),
        _ => toggle(&mut spec["suspend"], rng),
    }
}

fn training_job(spec: &mut Value, rng: &mut Rng) {
    let mut fields = spec.as_object_mut().into_iter().flatten();
    let Some((_, roles)) = fields.find(|(field, _)| field.ends_with("ReplicaSpecs")) else {
        return;
    };
    match rng.u8(..5) {
        0 | 1 => roles["Worker"]["replicas"] = json!(rng.u8(1..=3)),
        2 => change_image(&mut roles["Worker"], rng),
        _ => toggle(&mut spec["runPolicy"]["suspend"], rng),
    }
}
