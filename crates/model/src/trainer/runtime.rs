//! TrainingRuntime and ClusterTrainingRuntime, which differ only in scope.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::patch::Object;
use crate::diagnosis::Diagnosis;
use crate::jobset::spec::JobSetSpec;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::training::launch::ROOTS_SSH_FOLDER;
use crate::workload::{Spec, Status, Violations};

/// A JobSet template, and the policies with which a TrainJob fills it in.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeSpec {
    /// The framework, which decides the variables that the trainer gets.
    pub ml_policy: Option<MlPolicy>,
    /// The gang scheduler.
    pub pod_group_policy: PodGroupPolicy,
    /// The JobSet. The label `trainer.kubeflow.org/trainjob-ancestor-step` marks the Job templates
    /// of the trainer and the initializers.
    #[schemars(with = "Object<JobSetSpec>")]
    pub template: Value,
}

/// Has at most one framework.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MlPolicy {
    /// The number of pods that train, unless the TrainJob sets it. 1, if unset.
    pub num_nodes: Option<i32>,
    /// Sets torchrun's PET_ variables.
    pub torch: Option<Torch>,
    /// Sets the JAX_ variables.
    pub jax: Option<Empty>,
    /// Sets the DMLC_ variables.
    pub xgboost: Option<Empty>,
    /// Gives the replicated jobs `launcher` and `node` an SSH key and a hostfile.
    pub mpi: Option<Mpi>,
    /// Installs Flux in the pods of the trainer, and runs the command under it.
    pub flux: Option<Flux>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Empty {}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Torch {
    /// Further containers that get the PET_ variables.
    pub env_injection: EnvInjection,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EnvInjection {
    pub targets: Vec<EnvTarget>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvTarget {
    /// A replicated job.
    pub job_name: String,
    /// Its containers or init containers.
    pub container_names: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Mpi {
    /// The slots of each host. 1 means one for each GPU, if there are any.
    pub num_proc_per_node: i32,
    /// Only Open MPI is supported.
    #[schemars(extend("enum" = ["OpenMPI", ""]))]
    pub mpi_implementation: String,
    /// Where the SSH key is mounted.
    pub ssh_auth_mount_path: String,
    /// Whether the launcher is also one of the nodes.
    pub run_launcher_as_node: bool,
}

impl Default for Mpi {
    fn default() -> Mpi {
        Mpi {
            num_proc_per_node: 1,
            mpi_implementation: "OpenMPI".to_owned(),
            ssh_auth_mount_path: ROOTS_SSH_FOLDER.to_owned(),
            run_launcher_as_node: false,
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Flux {
    /// The tasks on each node. 1, if unset.
    pub num_proc_per_node: Option<i32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PodGroupPolicy {
    /// The coscheduling plugin of scheduler-plugins.
    pub coscheduling: Option<Coscheduling>,
    /// Volcano. The JobSet's annotation `scheduling.volcano.sh/queue-name` chooses the queue.
    pub volcano: Option<Volcano>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coscheduling {
    /// How long the scheduler holds a part of the gang while it waits for the rest.
    #[schemars(extend("default" = 60))]
    pub schedule_timeout_seconds: Option<i32>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volcano {
    /// Copied to the PodGroup.
    pub network_topology: Option<NetworkTopology>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkTopology {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highest_tier_allowed: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highest_tier_name: Option<String>,
}

impl MlPolicy {
    /// How many frameworks are set.
    pub fn frameworks(&self) -> usize {
        let MlPolicy { torch, jax, xgboost, mpi, flux, .. } = self;
        let set =
            [torch.is_some(), jax.is_some(), xgboost.is_some(), mpi.is_some(), flux.is_some()];
        set.into_iter().filter(|is_set| *is_set).count()
    }
}

impl RuntimeSpec {
    pub fn check(&self, violations: &mut Violations) {
        let Some(policy) = &self.ml_policy else { return };
        let MlPolicy { mpi, flux, .. } = policy;
        if policy.frameworks() > 1 {
            violations.add("spec.mlPolicy", "has several frameworks", "Keep one of them.");
        }
        violations.at_least("spec.mlPolicy.numNodes", policy.num_nodes, 1);
        let slots = mpi.as_ref().map(|mpi| mpi.num_proc_per_node);
        violations.at_least("spec.mlPolicy.mpi.numProcPerNode", slots, 1);
        let tasks = flux.as_ref().and_then(|flux| flux.num_proc_per_node);
        violations.at_least("spec.mlPolicy.flux.numProcPerNode", tasks, 1);
    }
}

/// The spec of one of the two kinds.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Runtime<const IS_CLUSTER_WIDE: bool>(pub RuntimeSpec);

impl<const IS_CLUSTER_WIDE: bool> Spec for Runtime<IS_CLUSTER_WIDE> {
    const KIND: Kind =
        if IS_CLUSTER_WIDE { Kind::CLUSTER_TRAINING_RUNTIME } else { Kind::TRAINING_RUNTIME };
    const MANAGER: &'static str = super::MANAGER;
    type Status = Empty;

    fn crd() -> Value {
        super::crd::runtime(crate::crd::of::<Self>(&[crate::crd::AGE]))
    }

    fn check(&self, _: &Meta, violations: &mut Violations) {
        self.0.check(violations);
    }
}

impl Status for Empty {
    fn diagnosis(&self) -> Option<&Diagnosis> {
        None
    }
}
