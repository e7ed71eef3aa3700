//! Kubeflow Trainer's API. A TrainJob names a runtime, and the two together give a JobSet.

mod crd;
pub mod patch;
pub mod runtime;
pub mod spec;
pub mod status;

use serde_json::Value;

use self::spec::{RuntimeKind, RuntimeRef, TrainJobSpec};
use self::status::TrainJobStatus;
use crate::kind::{Family, Key, Kind, KindInfo};
use crate::meta::Meta;
use crate::workload::{Spec, Valid, Violations};
use crate::{annotations, names};

const API_VERSION: &str = "trainer.kubeflow.org/v1alpha1";
const MANAGER: &str = "trainer.kubeflow.org/trainjob-controller";

/// On a replicated job's template: `trainer`, `dataset-initializer` or `model-initializer`.
pub const STEP: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
pub const TRAINER_STEP: &str = "trainer";
/// The container that trains. An initializer's container is named after its step.
pub const TRAINER_CONTAINER: &str = "node";
/// On the JobSet, in place of its `ttlSecondsAfterFinished`. A JobSet that deleted itself before
/// the TrainJob had its result would be created again.
pub const TTL: &str = "heliostat.dev/ttl-seconds";

impl Family {
    pub const TRAINER: Family = Family { description: "TrainJobs", ..Family::TRAINING };
}

impl Kind {
    pub const TRAIN_JOB: Kind =
        Kind(&KindInfo::new(API_VERSION, "TrainJob", "trainjobs").workload(Family::TRAINER));
    pub const TRAINING_RUNTIME: Kind = Kind(
        &KindInfo::new(API_VERSION, "TrainingRuntime", "trainingruntimes")
            .template_of(Kind::TRAIN_JOB),
    );
    pub const CLUSTER_TRAINING_RUNTIME: Kind = Kind(
        &KindInfo::new(API_VERSION, "ClusterTrainingRuntime", "clustertrainingruntimes")
            .template_of(Kind::TRAIN_JOB)
            .cluster_scoped(),
    );
}

pub type TrainJob = Valid<TrainJobSpec>;

impl Spec for TrainJobSpec {
    const KIND: Kind = Kind::TRAIN_JOB;
    const MANAGER: &'static str = MANAGER;
    type Status = TrainJobStatus;

    fn crd() -> Value {
        crd::train_job()
    }

    fn check(&self, meta: &Meta, violations: &mut Violations) {
        annotations::check_restarts(meta, violations);
        if !names::is_service_name(&meta.name) {
            let fix = "Start with a letter, and use only lower-case letters, digits and hyphens.";
            violations.add("metadata.name", "cannot name a Service", fix);
        }
        violations.at_least("spec.trainer.numNodes", self.trainer.num_nodes, 1);
        violations.at_least("spec.trainer.numProcPerNode", self.trainer.num_proc_per_node, 1);
    }
}

impl RuntimeRef {
    pub fn key(&self, namespace: &str) -> Key {
        let kind = match self.kind {
            RuntimeKind::TrainingRuntime => Kind::TRAINING_RUNTIME,
            RuntimeKind::ClusterTrainingRuntime => Kind::CLUSTER_TRAINING_RUNTIME,
        };
        Key::new(kind, namespace, &self.name)
    }
}

/// The ConfigMap that keeps the runtime as it was when the TrainJob began.
pub fn snapshot_name(job: &Meta) -> String {
    format!("{}-runtime-snapshot", job.name)
}

/// The audience of the token with which a job's pods report their progress. Below `/apis/`, it is
/// also the path that they post to.
pub fn status_audience(namespace: &str, name: &str) -> String {
    format!("{API_VERSION}/namespaces/{namespace}/trainjobs/{name}/status")
}
