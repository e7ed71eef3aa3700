//! The `kubeflow.org` kinds. Each kind implements [`Framework`]; all other code is shared.

pub mod command;
mod crd;
pub mod frameworks;
pub mod history;
pub mod keys;
pub mod launch;
mod layout;
pub mod revision;
pub mod spec;
pub mod status;
#[cfg(test)]
mod tests;
mod validate;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::launch::{Launch, RemoteShell};
pub use self::layout::{Layout, Rank, Role};
use self::spec::{CleanPodPolicy, ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::kind::{EventStyle, Family, Kind, KindInfo};
use crate::meta::Meta;
use crate::template::EnvVar;
use crate::workload::{Spec, Valid, Violations};

impl Family {
    pub const TRAINING: Family = Family {
        name: "training",
        description: "training jobs",
        event_style: EventStyle::Kubernetes,
    };
    /// The MPI Operator's API.
    pub const MPI: Family = Family { description: "MPIJobs", ..Family::TRAINING };
}

impl Kind {
    pub const PYTORCH_JOB: Kind = Kind(
        &KindInfo::new("kubeflow.org/v1", "PyTorchJob", "pytorchjobs").workload(Family::TRAINING),
    );
    pub const TF_JOB: Kind =
        Kind(&KindInfo::new("kubeflow.org/v1", "TFJob", "tfjobs").workload(Family::TRAINING));
    pub const MPI_JOB: Kind =
        Kind(&KindInfo::new("kubeflow.org/v1", "MPIJob", "mpijobs").workload(Family::TRAINING));
    pub const MPI_JOB_V2: Kind = Kind(
        &KindInfo::new("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
            .with_id("MPIJobV2")
            .workload(Family::MPI),
    );
    pub const XGBOOST_JOB: Kind = Kind(
        &KindInfo::new("kubeflow.org/v1", "XGBoostJob", "xgboostjobs").workload(Family::TRAINING),
    );
    pub const PADDLE_JOB: Kind = Kind(
        &KindInfo::new("kubeflow.org/v1", "PaddleJob", "paddlejobs").workload(Family::TRAINING),
    );
    pub const JAX_JOB: Kind =
        Kind(&KindInfo::new("kubeflow.org/v1", "JAXJob", "jaxjobs").workload(Family::TRAINING));
    pub const MX_JOB: Kind =
        Kind(&KindInfo::new("kubeflow.org/v1", "MXJob", "mxjobs").workload(Family::TRAINING));
}

pub const MASTER: &str = "Master";
pub const WORKER: &str = "Worker";
pub const LAUNCHER: &str = "Launcher";

pub type TrainingJob<F> = Valid<TrainingSpec<F>>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct TrainingSpec<F>(pub F);

/// The constants of one kind of training job.
#[derive(Debug)]
pub struct Facts {
    pub kind: Kind,
    /// The `framework` label of metrics.
    pub framework: &'static str,
    /// The field of the spec that holds the roles.
    pub roles_field: &'static str,
    /// The known roles, in the order in which their pods are created.
    pub roles: &'static [&'static str],
    /// Whether a job may add roles of its own.
    pub takes_other_roles: bool,
    /// A role that every job has.
    pub required_role: Option<&'static str>,
    /// A role that must have exactly one replica if it is present.
    pub single_role: Option<&'static str>,
    /// The container and port through which ranks connect. If `None`, ranks get no Service of their
    /// own, and their first container is the main container.
    pub endpoint: Option<Endpoint>,
    pub restart_policy: RestartPolicy,
    /// Whether the CRD has a scale subresource for the workers.
    pub is_scalable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub container: &'static str,
    pub port_name: &'static str,
    pub port: i32,
}

impl Facts {
    /// Whether the pods' names must be valid in DNS.
    pub fn uses_dns(&self) -> bool {
        self.kind != Kind::MPI_JOB
    }
}

/// Which pods of the leading role must succeed for the job to succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    All,
    Any,
    First,
}

/// How a role's pods behave once the leader has met its goal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    /// The pods train together with the leader, and exit at about the same time.
    Peer,
    /// The pods process the leader's output, as an evaluator does.
    Follower,
    /// The pods run until they are stopped.
    Server,
}

/// The spec of one kind of training job, and the framework's behaviour.
pub trait Framework: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const FACTS: Facts;
    /// The first of these roles that has replicas is the leader. The job is running while the
    /// leader runs, and succeeds when the leader meets its [`Goal`].
    const LEADERS: &'static [&'static str];
    /// CEL rules on the spec, with their messages. [`Framework::check`] repeats them.
    const SCHEMA_RULES: &'static [(&'static str, &'static str)] = &[];
    /// Whether [`Framework::autoscaler`] can return `Some`. The operator's RBAC rules depend on
    /// this.
    const HAS_AUTOSCALER: bool = false;
    /// Set if [`Framework::launch`] returns `Some`. The operator's RBAC rules depend on this.
    const REMOTE_SHELL: Option<RemoteShell> = None;
    /// The `managedBy` value that means this operator.
    const MANAGER: &'static str = "kubeflow.org/training-operator";

    /// The value of the `operator-name` label. Services, autoscalers and Kueue select pods by it.
    fn operator_name() -> String {
        format!("{}-controller", Self::FACTS.kind.name().to_lowercase())
    }

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy);

    /// The variables that `container` needs to find its peers.
    fn env(&self, layout: &Layout, rank: Rank, container: &str) -> Vec<EnvVar>;

    fn check(&self, _layout: &Layout, _violations: &mut Violations) {}

    fn goal(&self, _leader: &Role) -> Goal {
        Goal::All
    }

    /// Whether the pod gets the `job-role: master` label. The SDK shows such pods' logs by default.
    fn is_master(layout: &Layout, rank: Rank) -> bool {
        layout.leads(rank.role) && (rank.index == 0 || rank.role.name != WORKER)
    }

    /// The rank that this role's pods wait for before they start.
    fn awaited<'a>(_layout: &'a Layout, _role: &Role) -> Option<Rank<'a>> {
        None
    }

    /// Whether the job continues after a pod of this role has failed permanently.
    fn can_lose(&self, _role: &Role) -> bool {
        false
    }

    fn duty(&self, _layout: &Layout, _role: &Role) -> Duty {
        Duty::Peer
    }

    /// Whether pods of this role can be added or removed while the job runs.
    fn is_elastic(&self, _layout: &Layout, _role: &Role) -> bool {
        false
    }

    /// Whether the other ranks carry on while a pod of this role is replaced, and take the new pod
    /// back. If not, the role is part of a collective, in which every rank needs all the others.
    fn rejoins(&self, layout: &Layout, role: &Role) -> bool {
        self.is_elastic(layout, role)
    }

    /// How many pods of this role the job needs to make progress.
    fn quorum(&self, _layout: &Layout, role: &Role) -> i32 {
        role.replicas
    }

    fn clean_pod_policy(&self) -> Option<CleanPodPolicy> {
        self.parts().1.clean_pod_policy
    }

    /// The spec of the job's HorizontalPodAutoscaler, without `scaleTargetRef`.
    fn autoscaler(&self, _layout: &Layout) -> Option<Value> {
        None
    }

    fn launch(&self) -> Option<Launch<'_>> {
        None
    }
}

impl<F: Framework> Spec for TrainingSpec<F> {
    const KIND: Kind = F::FACTS.kind;
    const MANAGER: &'static str = F::MANAGER;
    type Status = status::TrainingStatus;

    fn check(&self, meta: &Meta, violations: &mut Violations) {
        let layout = Layout::of(meta, &self.0);
        validate::check(&layout, self.0.parts().1, violations);
        self.0.check(&layout, violations);
    }

    fn crd() -> Value {
        crd::crd::<F>()
    }
}

/// `None` if the kind is not a training job.
pub fn facts(kind: Kind) -> Option<&'static Facts> {
    frameworks::ALL.into_iter().find(|facts| facts.kind == kind)
}
