//! Indexes a job's pods by role and replica index.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::training::{Layout, Rank, Role};
use model::view::{ContainerStatus, Phase, Pod, Termination};

#[derive(Default)]
pub struct ReplicaIndex<'a> {
    /// The pods of this attempt that are in the layout, by role and index.
    pub members: BTreeMap<(&'a str, i32), Member<'a>>,
    /// The pods of this attempt that are not in the layout.
    pub surplus: Vec<&'a Pod>,
    /// The pods of earlier attempts.
    pub outdated: Vec<&'a Pod>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub rank: Rank<'a>,
    pub pod: &'a Pod,
}

impl<'a> ReplicaIndex<'a> {
    pub fn take(layout: &'a Layout, pods: &'a [Arc<Pod>], attempt: u32) -> ReplicaIndex<'a> {
        let mut replica_index = ReplicaIndex::default();
        for (pod, place) in pods.iter().filter_map(|pod| Some((&**pod, pod.rank()?))) {
            let role = layout.roles.iter().find(|role| role.label == place.role);
            match role.filter(|role| (0..role.replicas).contains(&place.index)) {
                _ if place.attempt < attempt => replica_index.outdated.push(pod),
                Some(role) => {
                    replica_index.members.insert(
                        (role.name, place.index),
                        Member { rank: role.rank(place.index), pod },
                    );
                }
                None => replica_index.surplus.push(pod),
            }
        }
        replica_index
    }

    pub fn at(&self, rank: Rank<'a>) -> Option<Member<'a>> {
        self.members.get(&(rank.role.name, rank.index)).copied()
    }

    pub fn of(&self, role: &Role<'a>) -> impl Iterator<Item = Member<'a>> + use<'_, 'a> {
        self.members.range((role.name, 0)..=(role.name, i32::MAX)).map(|(_, member)| *member)
    }

    /// Whether every rank has a pod that is not terminating.
    pub fn is_complete(&self, layout: &Layout) -> bool {
        self.members.values().filter(|member| !member.pod.meta.is_terminating()).count() as i64
            == layout.size()
    }
}

impl<'a> Member<'a> {
    /// How the container that runs the framework ended, if it has.
    pub fn end(&self) -> Option<&'a Termination> {
        self.pod.container(&self.rank.role.container()?.name)?.state.terminated.as_deref()
    }

    /// A pod that exits cleanly because it is being deleted has not done its work.
    pub fn has_succeeded(&self) -> bool {
        self.pod.phase == Phase::Succeeded && !self.pod.meta.is_terminating()
    }

    pub fn has_failed(&self) -> bool {
        match (self.pod.phase, self.pod.meta.is_terminating()) {
            (Phase::Running, true) => true,
            // The kubelet gives this reason to a container that never started, as when a pending
            // pod is deleted.
            (Phase::Failed, true) => {
                self.end().is_some_and(|end| end.reason != "ContainerStatusUnknown")
            }
            (Phase::Failed, false) => true,
            // A sidecar keeps the phase at Running.
            (Phase::Running, false) => {
                self.pod.never_restarts && self.end().is_some_and(|end| end.exit_code != 0)
            }
            _ => false,
        }
    }

    pub fn is_active(&self) -> bool {
        self.pod.phase == Phase::Running && !self.has_failed()
    }

    /// Whether the framework has exited cleanly, although other containers may run on.
    pub fn has_finished(&self) -> bool {
        self.pod.phase == Phase::Succeeded || self.end().is_some_and(|end| end.exit_code == 0)
    }

    /// Whether deleting the pod could lose work.
    pub fn is_at_work(&self) -> bool {
        self.has_succeeded() || (self.is_active() && !self.is_crash_looping())
    }

    /// The latest termination of the main container or of an init container, if it was a failure.
    pub fn last_failure(&self) -> Option<(&'a ContainerStatus, &'a Termination)> {
        let main = self.rank.role.container().and_then(|main| self.pod.container(&main.name));
        self.pod.init_containers.iter().filter(|init| !init.is_sidecar).chain(main).find_map(
            |container| {
                let end = container
                    .state
                    .terminated
                    .as_deref()
                    .or(container.last_state.terminated.as_deref())?;
                (end.exit_code != 0).then_some((container, end))
            },
        )
    }

    /// Whether a container has failed and the kubelet has not restarted it yet.
    pub fn is_crash_looping(&self) -> bool {
        self.last_failure().is_some_and(|(container, _)| container.state.running.is_none())
    }

    pub fn cause_of_failure(&self) -> String {
        match self.last_failure() {
            _ if self.pod.meta.is_terminating() => "it was deleted".to_owned(),
            Some((container, end)) if self.pod.message.is_empty() => {
                format!(
                    "container {} exited with code {} ({})",
                    container.name, end.exit_code, end.reason
                )
            }
            _ => self.pod.termination_cause(),
        }
    }

    /// The restarts that count against `backoffLimit`. Sidecars and injected containers are
    /// excluded, since their restarts say nothing about the training.
    pub fn restarts(&self) -> i64 {
        let spec = &self.rank.role.template.spec;
        let (written, statuses) = match self.pod.phase {
            Phase::Pending => (&spec.init_containers, &self.pod.init_containers),
            Phase::Running => (&spec.containers, &self.pod.containers),
            _ => return 0,
        };
        let own = statuses
            .iter()
            .filter(|it| !it.is_sidecar && written.iter().any(|own| own.name == it.name));
        own.map(|container| i64::from(container.restart_count)).sum()
    }
}
