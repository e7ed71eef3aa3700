//! The one small workload of a run.

use fastrand::Rng;
use model::kind::Kind;
use serde_json::{Value, json};

use super::fleet::{CLAIM, Fleet};
use super::job_sets;
use crate::clock::{Millis, SECOND};
use crate::coverage::CoveragePoint;

pub const NAME: &str = "demo";
/// The RayCluster that a job selects.
pub const SHARED: &str = "shared";
/// When the cron job's second and last run is due.
pub const LAST_RUN: Millis = 65 * SECOND;

/// The workloads, each with its relative weight.
const WORKLOADS: [(CoveragePoint, usize); 19] = [
    (CoveragePoint::RayCluster, 12),
    (CoveragePoint::K8sJobMode, 4),
    (CoveragePoint::HttpMode, 4),
    (CoveragePoint::SidecarMode, 3),
    (CoveragePoint::InteractiveMode, 1),
    (CoveragePoint::SelectedCluster, 1),
    (CoveragePoint::RayCronJob, 1),
    (CoveragePoint::RayService, 2),
    (CoveragePoint::IncrementalRayService, 3),
    (CoveragePoint::PyTorchJob, 4),
    (CoveragePoint::TfJob, 2),
    (CoveragePoint::MpiJob, 3),
    (CoveragePoint::XgBoostJob, 1),
    (CoveragePoint::PaddleJob, 1),
    (CoveragePoint::JaxJob, 1),
    (CoveragePoint::MxJob, 1),
    (CoveragePoint::MpiJobV2, 3),
    (CoveragePoint::JobSet, 4),
    (CoveragePoint::TrainJob, 1),
];

pub struct Scenario {
    pub mark: CoveragePoint,
    pub kind: Kind,
    pub manifest: Value,
    /// How long a rank trains. `None` means forever.
    pub training_time: Option<Millis>,
    /// Whether the ranks exit with 0 on SIGTERM.
    pub exits_cleanly: bool,
    pub fleet: Fleet,
}

impl Scenario {
    pub fn choose(rng: &mut Rng) -> Scenario {
        let marks: Vec<_> = WORKLOADS.iter().flat_map(|&(mark, share)| vec![mark; share]).collect();
        Scenario::of(pick(rng, &marks), rng)
    }

    pub fn of(mark: CoveragePoint, rng: &mut Rng) -> Scenario {
        let mut annotations = json!({});
        let mut training = |kind, field, container, roles: &[&str]| {
            if let Some(scope) = pick(rng, &[Some("Pod"), Some("Job"), None, None]) {
                annotations["heliostat.dev/restart-scope"] = json!(scope);
            }
            (kind, training_job(field, container, roles, rng))
        };
        let (kind, mut spec) = match mark {
            CoveragePoint::PyTorchJob => {
                training(Kind::PYTORCH_JOB, "pytorch", "pytorch", &["Master", "Worker"])
            }
            CoveragePoint::TfJob => training(Kind::TF_JOB, "tf", "tensorflow", &["PS", "Worker"]),
            CoveragePoint::MpiJob => training(Kind::MPI_JOB, "mpi", "mpi", &["Launcher", "Worker"]),
            CoveragePoint::MpiJobV2 => {
                training(Kind::MPI_JOB_V2, "mpi", "mpi", &["Launcher", "Worker"])
            }
            CoveragePoint::JobSet => (Kind::JOB_SET, job_sets::job_set(&mut annotations, rng)),
            CoveragePoint::TrainJob => (Kind::TRAIN_JOB, job_sets::train_job(rng)),
            CoveragePoint::XgBoostJob => {
                training(Kind::XGBOOST_JOB, "xgb", "xgboost", &["Master", "Worker"])
            }
            CoveragePoint::PaddleJob => training(Kind::PADDLE_JOB, "paddle", "paddle", &["Worker"]),
            CoveragePoint::JaxJob => training(Kind::JAX_JOB, "jax", "jax", &["Worker"]),
            CoveragePoint::MxJob => training(Kind::MX_JOB, "mx", "mxnet", &["Scheduler", "Worker"]),
            CoveragePoint::RayCluster => {
                (Kind::RAY_CLUSTER, standalone_cluster(&mut annotations, rng))
            }
            CoveragePoint::RayService | CoveragePoint::IncrementalRayService => {
                (Kind::RAY_SERVICE, service(mark, rng))
            }
            CoveragePoint::RayCronJob => (
                Kind::RAY_CRON_JOB,
                json!({"schedule": "0,1 * * * *", "jobTemplate": job(CoveragePoint::HttpMode, rng)}),
            ),
            _ => (Kind::RAY_JOB, job(mark, rng)),
        };
        let has_roles = spec["runPolicy"].is_object();
        let is_training = has_roles || matches!(kind, Kind::JOB_SET | Kind::TRAIN_JOB);
        let fleet = Fleet::choose(has_roles, rng);
        if fleet.has_volume {
            mount_claim(&mut spec);
        }
        if kind != Kind::RAY_CRON_JOB && rng.u8(..5) == 0 {
            annotations["heliostat.dev/node-loss-timeout"] = json!("15s");
        }
        let mut manifest = manifest(kind, NAME, spec);
        manifest["metadata"]["annotations"] = annotations;
        Scenario {
            mark,
            kind,
            manifest,
            training_time: (rng.u8(..3) > 0).then(|| rng.u64(3 * SECOND..30 * SECOND)),
            exits_cleanly: is_training && rng.bool(),
            fleet,
        }
    }

    /// The kinds that the operator must serve.
    pub fn kinds(&self) -> Vec<Kind> {
        let mut kinds = match self.kind {
            Kind::RAY_CRON_JOB => vec![Kind::RAY_CLUSTER, Kind::RAY_JOB, self.kind],
            Kind::RAY_JOB | Kind::RAY_SERVICE => vec![Kind::RAY_CLUSTER, self.kind],
            Kind::TRAIN_JOB => vec![Kind::JOB_SET, Kind::TRAINING_RUNTIME, self.kind],
            _ => vec![self.kind],
        };
        if self.fleet.has_neighbour && self.kind != Kind::JAX_JOB {
            kinds.push(Kind::JAX_JOB);
        }
        kinds
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn manifest(kind: Kind, name: &str, spec: Value) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": name}, "spec": spec})
}

pub fn template(container: &str) -> Value {
    json!({"spec": {"containers": [{"name": container, "image": "image:0"}]}})
}

pub fn group(name: &str, replicas: u8) -> Value {
    json!({"groupName": name, "replicas": replicas, "minReplicas": 0, "maxReplicas": 4, "template": template("ray")})
}

pub fn cluster(workers: u8) -> Value {
    json!({"headGroupSpec": {"template": template("ray")}, "workerGroupSpecs": [group("a", workers)]})
}

pub fn serve_config(version: u8) -> Value {
    json!(
        json!({"applications": [{"name": "app", "import_path": format!("v{version}:app")}]})
            .to_string()
    )
}

fn standalone_cluster(annotations: &mut Value, rng: &mut Rng) -> Value {
    let mut spec = cluster(rng.u8(1..=3));
    match rng.u8(..3) {
        0 => spec["upgradeStrategy"] = json!({"type": "Recreate"}),
        1 => annotations["heliostat.dev/upgrade-strategy"] = json!("RollingUpdate"),
        _ => {}
    }
    if rng.u8(..4) == 0 {
        spec["workerGroupSpecs"][0]["numOfHosts"] = json!(2);
        spec["workerGroupSpecs"][0]["maxReplicas"] = json!(2);
    }
    if rng.u8(..6) == 0 {
        spec["gcsFaultToleranceOptions"] = json!({"redisAddress": "redis:6379"});
    }
    spec
}

fn job(mark: CoveragePoint, rng: &mut Rng) -> Value {
    let mode = match mark {
        CoveragePoint::K8sJobMode => "K8sJobMode",
        CoveragePoint::HttpMode => "HTTPMode",
        CoveragePoint::SidecarMode => "SidecarMode",
        CoveragePoint::InteractiveMode => "InteractiveMode",
        _ => pick(rng, &["K8sJobMode", "HTTPMode"]),
    };
    let mut spec = json!({"submissionMode": mode, "entrypoint": "python main.py"});
    if mark == CoveragePoint::SelectedCluster {
        spec["clusterSelector"] = json!({"ray.io/cluster": SHARED});
        spec["shutdownAfterJobFinishes"] = json!(rng.bool());
        return spec;
    }
    spec["rayClusterSpec"] = cluster(rng.u8(..2));
    spec["shutdownAfterJobFinishes"] = json!(rng.u8(..4) > 0);
    spec["ttlSecondsAfterFinished"] =
        json!(if spec["shutdownAfterJobFinishes"] == true { pick(rng, &[0, 5]) } else { 0 });
    if mark != CoveragePoint::InteractiveMode {
        spec["backoffLimit"] = json!(rng.u8(..3));
    }
    spec
}

fn service(mark: CoveragePoint, rng: &mut Rng) -> Value {
    let mut spec =
        json!({"rayClusterConfig": cluster(rng.u8(..2)), "serveConfigV2": serve_config(0)});
    spec["rayClusterDeletionDelaySeconds"] = json!(3);
    if mark == CoveragePoint::IncrementalRayService {
        let steps = json!({"maxSurgePercent": 100, "stepSizePercent": 50, "intervalSeconds": 4, "gatewayClassName": "any"});
        spec["upgradeStrategy"] =
            json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": steps});
        spec["rayClusterConfig"]["enableInTreeAutoscaling"] = json!(true);
    }
    spec
}

fn mount_claim(spec: &mut Value) {
    let fields = spec.as_object_mut().into_iter().flatten();
    for (_, roles) in fields.filter(|(field, _)| field.ends_with("ReplicaSpecs")) {
        roles["Worker"]["template"]["spec"]["volumes"] =
            json!([{"name": CLAIM, "persistentVolumeClaim": {"claimName": CLAIM}}]);
    }
}

fn training_job(field: &str, container: &str, roles: &[&str], rng: &mut Rng) -> Value {
    let restart_policy = pick(rng, &["Never", "OnFailure", "ExitCode"]);
    let mut spec = json!({"runPolicy": {"cleanPodPolicy": pick(rng, &["None", "Running", "All"])}});
    for &role in roles {
        let replicas = if role == "Worker" { rng.u8(1..=3) } else { 1 };
        spec[format!("{field}ReplicaSpecs")][role] = json!({"replicas": replicas, "restartPolicy": restart_policy, "template": template(container)});
    }
    if rng.bool() {
        spec["runPolicy"]["backoffLimit"] = json!(rng.u8(..=4));
    }
    if field == "mx" {
        spec["jobMode"] = json!("MXTrain");
    }
    spec
}
