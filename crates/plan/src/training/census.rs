//! Sorts a job's pods by the place that each holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::training::{Layout, Rank, Role};
use model::view::{Phase, Pod, Termination};

#[derive(Default)]
pub struct Census<'a> {
    /// The pods of this attempt that the spec has a place for, by role and index.
    pub members: BTreeMap<(&'a str, i32), Member<'a>>,
    /// Those of this attempt that it has none for.
    pub surplus: Vec<&'a Pod>,
    /// Those of earlier attempts.
    pub outdated: Vec<&'a Pod>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub rank: Rank<'a>,
    pub pod: &'a Pod,
}

impl<'a> Census<'a> {
    pub fn take(layout: &'a Layout, pods: &'a [Arc<Pod>], attempt: u32) -> Census<'a> {
        let mut census = Census::default();
        for (pod, place) in pods.iter().filter_map(|pod| Some((&**pod, pod.place.as_ref()?))) {
            let role = layout.roles.iter().find(|role| role.label == place.role);
            match role.filter(|role| (0..role.replicas).contains(&place.index)) {
                _ if place.attempt < attempt => census.outdated.push(pod),
                Some(role) => {
                    census.members.insert((role.name, place.index), Member { rank: role.rank(place.index), pod });
                }
                None => census.surplus.push(pod),
            }
        }
        census
    }

    pub fn at(&self, rank: Rank<'a>) -> Option<Member<'a>> {
        self.members.get(&(rank.role.name, rank.index)).copied()
    }

    pub fn of(&self, role: &Role<'a>) -> impl Iterator<Item = Member<'a>> + use<'_, 'a> {
        self.members.range((role.name, 0)..=(role.name, i32::MAX)).map(|(_, member)| *member)
    }

    /// Whether every place has a pod that is there to stay.
    pub fn is_complete(&self, layout: &Layout) -> bool {
        self.members.values().filter(|member| !member.pod.meta.is_terminating()).count() as i64 == layout.size()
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
            // The kubelet says so of a container that it never started, as when someone replaces a pending pod.
            (Phase::Failed, true) => self.end().is_some_and(|end| end.reason != "ContainerStatusUnknown"),
            (Phase::Failed, false) => true,
            // A sidecar keeps the phase at Running.
            (Phase::Running, false) => self.pod.never_restarts && self.end().is_some_and(|end| end.exit_code != 0),
            _ => false,
        }
    }

    pub fn is_active(&self) -> bool {
        self.pod.phase == Phase::Running && !self.has_failed()
    }
}
