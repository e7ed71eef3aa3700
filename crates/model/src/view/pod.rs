use std::sync::Arc;

use serde::Deserialize;

use super::{ChildCondition, FamilyLabels, main_container};
use crate::condition::Truth;
use crate::interned::Interned;
use crate::meta::Meta;
use crate::time::Time;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "wire::Pod")]
pub struct Pod {
    /// Has no annotations, which would be most of the cache. Has no labels either if `family` has
    /// decoded them.
    pub meta: Meta,
    pub family: FamilyLabels,
    pub phase: Phase,
    /// `status.reason`: why the kubelet failed the whole pod, as in an eviction.
    pub reason: Interned,
    pub message: String,
    pub ip: String,
    pub ready: Option<ChildCondition>,
    /// When the node controller marked the pod unready although its containers were ready. It does
    /// that to the pods of a node that has stopped reporting.
    pub marked_unready_at: Option<Time>,
    /// The `DisruptionTarget` condition, if it is true.
    pub disruption_target: Option<Box<ChildCondition>>,
    /// Empty until the pod is scheduled.
    pub node: Interned,
    pub scheduled_at: Option<Time>,
    /// When the first container started, which may be an init container.
    pub first_started_at: Option<Time>,
    /// The GPUs, TPUs and the like that the pod holds while it is on a node.
    pub accelerators: u32,
    /// How long the pod tolerates an unreachable node. `None` means without a limit.
    pub unreachable_seconds: Option<i64>,
    /// The PersistentVolumeClaims that the pod may write to.
    pub claims: Box<[String]>,
    pub never_restarts: bool,
    /// The main container comes first, wherever it is in the spec.
    pub containers: Vec<ContainerStatus>,
    /// Emptied once the pod is ready.
    pub init_containers: Vec<ContainerStatus>,
    /// Absent once the pod has a node.
    pub unplaced: Option<Box<Unplaced>>,
}

#[derive(Clone, Debug, Default)]
pub struct Unplaced {
    pub scheduler: String,
    pub gates: Vec<String>,
    pub has_node_selector: bool,
    /// The `PodScheduled` condition, once the scheduler has set it.
    pub verdict: Option<ChildCondition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn is_terminal(self) -> bool {
        matches!(self, Phase::Succeeded | Phase::Failed)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Interned,
    pub image: Interned,
    pub ready: bool,
    pub restart_count: u32,
    /// An init container with `restartPolicy: Always`, which runs beside the others.
    #[serde(skip)]
    pub is_sidecar: bool,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

/// At most one is present.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<Box<Waiting>>,
    pub running: Option<Running>,
    pub terminated: Option<Box<Termination>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub started_at: Option<Time>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Termination {
    pub exit_code: i32,
    pub reason: String,
    pub message: String,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

impl ContainerStatus {
    /// How the latest run that has ended did end.
    pub fn last_exit(&self) -> Option<&Termination> {
        self.state.terminated.as_deref().or(self.last_state.terminated.as_deref())
    }

    /// When the current run and the one before it started.
    pub fn start_times(&self) -> impl Iterator<Item = Time> {
        let running = self.state.running.as_ref().and_then(|it| it.started_at);
        let ended = [&self.state, &self.last_state].map(|it| it.terminated.as_ref()?.started_at);
        // The kubelet gives the Unix epoch for a container that could not start.
        running.into_iter().chain(ended.into_iter().flatten()).filter(|it| *it > Time::default())
    }

    /// Whether the container has run, and so has a log.
    pub fn has_started(&self) -> bool {
        self.state.running.is_some() || self.last_exit().is_some_and(|end| !end.is_start_failure())
    }
}

impl Termination {
    /// Whether the runtime could not start the program. The message is then the runtime's, and
    /// there is no log.
    pub fn is_start_failure(&self) -> bool {
        matches!(&*self.reason, "StartError" | "ContainerCannotRun")
    }
}

impl ContainerState {
    /// The kubelet's reason and message, unless the container runs. A termination message is left
    /// out: it may be the end of the log.
    pub fn why_stopped(&self) -> Option<(&str, &str)> {
        let waiting = self.waiting.as_ref().map(|waiting| (&*waiting.reason, &*waiting.message));
        waiting.or(self
            .terminated
            .as_ref()
            .map(|end| (&*end.reason, if end.is_start_failure() { &*end.message } else { "" })))
    }
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.phase == Phase::Running
            && self.ready.as_ref().is_some_and(|ready| ready.status == Truth::True)
    }

    /// Whether the pod has ended, or its main container has exited and will not be restarted.
    pub fn is_dead(&self) -> bool {
        let ended = self.containers.first().is_some_and(|first| first.state.terminated.is_some());
        self.phase.is_terminal() || (self.never_restarts && ended)
    }

    /// How the pod, or the latest run of its main container, ended.
    pub fn termination_cause(&self) -> String {
        let first = self.containers.first();
        match first.zip(first.and_then(ContainerStatus::last_exit)) {
            _ if !self.message.is_empty() => self.message.clone(),
            Some((first, end)) => {
                format!(
                    "container {} exited with code {} ({})",
                    first.name, end.exit_code, end.reason
                )
            }
            None => format!("its phase is {:?}", self.phase),
        }
    }

    /// When the main container started, if it is running.
    pub fn running_since(&self) -> Option<Time> {
        self.containers.first()?.state.running.as_ref()?.started_at
    }

    pub fn container(&self, name: &str) -> Option<&ContainerStatus> {
        self.containers.iter().find(|container| container.name == name)
    }
}

impl From<wire::Pod> for Pod {
    fn from(wire::Pod { metadata: mut meta, mut spec, mut status }: wire::Pod) -> Pod {
        let (family, created) = (FamilyLabels::take_from(&mut meta), meta.creation_timestamp);
        main_container::put_first(&mut spec.containers, &family);
        let accelerators =
            spec.containers.iter().fold(0, |sum: u32, it| sum.saturating_add(it.accelerators()));
        let statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
        let first_started_at = statuses.flat_map(ContainerStatus::start_times).min();
        let status_of = |container: main_container::Container| {
            let reported =
                status.container_statuses.iter().position(|status| status.name == container.name);
            match reported {
                Some(index) => status.container_statuses.swap_remove(index),
                None => {
                    ContainerStatus { name: container.name.into(), ..ContainerStatus::default() }
                }
            }
        };
        let mut containers: Vec<_> = spec.containers.into_iter().map(status_of).collect();
        containers.shrink_to_fit();
        status.init_container_statuses.shrink_to_fit();
        for init in &mut status.init_container_statuses {
            init.is_sidecar = spec
                .init_containers
                .iter()
                .any(|it| init.name == it.name && it.restart_policy == "Always");
        }
        let condition = |name: &str| {
            status.conditions.iter().find(|condition| condition.r#type == name).cloned()
        };
        let ready = condition("Ready");
        let is_ready = ready.as_ref().is_some_and(|ready| ready.status == Truth::True);
        let unplaced = (spec.node_name.is_empty() && status.phase == Phase::Pending).then(|| {
            let gates = spec.scheduling_gates.into_iter().map(|gate| gate.name).collect();
            Box::new(Unplaced {
                scheduler: spec.scheduler_name,
                gates,
                has_node_selector: spec.node_selector.is_some(),
                verdict: condition("PodScheduled"),
            })
        });
        let is_true = |condition: &ChildCondition| condition.status == Truth::True;
        let disruption_target = condition("DisruptionTarget").filter(is_true).map(Box::new);
        // The kubelet always gives a reason, such as an unmet readiness gate.
        let is_marked = |ready: &&ChildCondition| {
            ready.status == Truth::False
                && matches!(&*ready.reason, "" | "NodeNotReady")
                && condition("ContainersReady").as_ref().is_some_and(is_true)
        };
        let marked_unready_at =
            ready.as_ref().filter(is_marked).and_then(|ready| ready.last_transition_time);
        let scheduled = condition("PodScheduled").filter(is_true);
        let scheduled_at = scheduled.and_then(|it| it.last_transition_time);
        let claims = spec.volumes.into_iter().filter_map(|volume| volume.persistent_volume_claim);
        Pod {
            meta,
            scheduled_at: scheduled_at.or((!spec.node_name.is_empty()).then_some(created)),
            first_started_at,
            accelerators,
            marked_unready_at,
            disruption_target,
            node: spec.node_name.into(),
            unreachable_seconds: unreachable_seconds(&spec.tolerations),
            claims: claims.filter(|claim| !claim.read_only).map(|claim| claim.claim_name).collect(),
            family,
            containers,
            init_containers: if is_ready { Vec::new() } else { status.init_container_statuses },
            unplaced,
            reason: status.reason.into(),
            phase: status.phase,
            message: status.message,
            ip: status.pod_ip,
            ready,
            never_restarts: spec.restart_policy == "Never",
        }
    }
}

/// Whether these pods are on more than one node.
pub fn is_spread(pods: &[Arc<Pod>]) -> bool {
    let mut nodes = pods.iter().map(|pod| &pod.node).filter(|node| !node.is_empty());
    nodes.next().is_some_and(|first| nodes.any(|node| node != first))
}

/// Like the taint eviction controller, takes the first toleration that matches.
fn unreachable_seconds(tolerations: &[wire::Toleration]) -> Option<i64> {
    let matching = tolerations.iter().find(|it| {
        matches!(&*it.key, "" | "node.kubernetes.io/unreachable")
            && matches!(&*it.effect, "" | "NoExecute")
            && it.value.is_empty()
    });
    matching.map_or(Some(0), |it| it.toleration_seconds.map(|seconds| seconds.max(0)))
}

/// The fields of the API server's JSON that the view is made from.
mod wire {
    use super::{ChildCondition, ContainerStatus, Deserialize, Meta, Phase, main_container};

    #[derive(Default, Deserialize)]
    #[serde(default)]
    pub struct Pod {
        pub metadata: Meta,
        pub spec: Spec,
        pub status: Status,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct Spec {
        pub containers: Vec<main_container::Container>,
        pub init_containers: Vec<InitContainer>,
        pub node_name: String,
        pub node_selector: Option<serde::de::IgnoredAny>,
        pub scheduler_name: String,
        pub scheduling_gates: Vec<Named>,
        pub restart_policy: String,
        pub tolerations: Vec<Toleration>,
        pub volumes: Vec<Volume>,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct Toleration {
        pub key: String,
        pub value: String,
        pub effect: String,
        pub toleration_seconds: Option<i64>,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct Volume {
        pub persistent_volume_claim: Option<Claim>,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct Claim {
        pub claim_name: String,
        pub read_only: bool,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct InitContainer {
        pub name: String,
        pub restart_policy: String,
    }

    #[derive(Default, Deserialize)]
    #[serde(default)]
    pub struct Named {
        pub name: String,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct Status {
        pub phase: Phase,
        pub reason: String,
        pub message: String,
        #[serde(rename = "podIP")]
        pub pod_ip: String,
        pub conditions: Vec<ChildCondition>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
    }
}
