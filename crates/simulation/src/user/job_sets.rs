//! JobSets and TrainJobs, as users write them.

use fastrand::Rng;
use model::kind::Kind;
use serde_json::{Value, json};

use super::scenario::{manifest, pick, template};

/// The replicated job that must complete before the others start.
pub const STAGE: &str = "prepare";
const RUNTIME: &str = "torch";

pub fn job_set(annotations: &mut Value, rng: &mut Rng) -> Value {
    let mut job = job(rng.u8(1..=2), "Never");
    let mut spec = json!({});
    match rng.u8(..5) {
        // Any lost pod fails its Job, and the failure policy restarts all.
        0 | 1 => {
            job["backoffLimit"] = json!(0);
            let strategy = pick(rng, &["Recreate", "BlockingRecreate"]);
            spec["failurePolicy"] =
                json!({"maxRestarts": rng.u8(1..=3), "restartStrategy": strategy});
        }
        2 => {
            annotations["heliostat.dev/restart-scope"] = json!("Job");
            job["template"]["spec"]["restartPolicy"] = json!(pick(rng, &["Never", "OnFailure"]));
        }
        3 => job["backoffLimit"] = json!(0),
        // Independent pods, which their Job replaces.
        _ => {
            let rule =
                json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
            job["podFailurePolicy"] = json!({"rules": [rule]});
        }
    }
    let mut node = json!({"name": "node", "replicas": rng.u8(1..=2), "template": {"spec": job}});
    let mut stage = None;
    if rng.u8(..4) == 0 {
        (job["parallelism"], job["completions"]) = (json!(1), json!(1));
        stage = Some(json!({"name": STAGE, "template": {"spec": job}}));
        node["dependsOn"] = json!([{"name": STAGE, "status": "Complete"}]);
    }
    spec["replicatedJobs"] = stage.into_iter().chain([node]).collect();
    spec
}

pub fn train_job(rng: &mut Rng) -> Value {
    json!({"runtimeRef": {"kind": "TrainingRuntime", "name": RUNTIME}, "trainer": {"numNodes": rng.u8(1..=3)}})
}

pub fn runtime() -> Value {
    let labels = json!({"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"});
    let node = json!({"name": "node", "template": {"metadata": {"labels": labels}, "spec": job(1, "OnFailure")}});
    let spec = json!({"mlPolicy": {"torch": {}}, "template": {"spec": {"replicatedJobs": [node]}}});
    manifest(Kind::TRAINING_RUNTIME, RUNTIME, spec)
}

fn job(pods: u8, restart_policy: &str) -> Value {
    let mut template = template("node");
    template["spec"]["restartPolicy"] = json!(restart_policy);
    json!({"parallelism": pods, "completions": pods, "template": template})
}
