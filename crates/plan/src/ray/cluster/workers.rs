//! Worker groups. The unit is the replica: one pod, or `numOfHosts` pods that are created and
//! deleted together.

use std::collections::{BTreeMap, BTreeSet};

use model::kind::Kind;
use model::meta::Meta;
use model::ray::cluster::{RayClusterSpec, WorkerGroupSpec};
use model::ray::keys::{self, NodeType};
use model::ray::names;
use model::string_map;
use model::view::{Phase, Pod};

use super::{ClusterPlan, Observed, Pods, runs_ray};
use crate::ray::pod::{PodBuilder, USUAL_GRACE_SECONDS, grace_seconds};
use crate::{Action, Context, NewPod, PodBatch};

const ROLE: &str = "WorkerPod";
/// A large group grows over several reconciles, so that status updates and edits are not delayed.
const MOST_NEW_PODS: usize = 256;

pub(super) struct Replica<'a>(pub Vec<&'a Pod>);

impl Pods<'_> {
    pub(super) fn reconcile_workers(&self, plan: &mut ClusterPlan) {
        let mut pods_by_group: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
        for pod in self.seen.nodes(NodeType::Worker) {
            pods_by_group.entry(&pod.ray().group).or_default().push(pod);
        }
        let spec = &self.builder.cluster.spec;
        // With the autoscaler on, delete only the workers that it names. The others may be busy.
        let may_choose = !spec.enable_in_tree_autoscaling || self.cx.settings.ray.random_pod_delete;
        for group in &spec.worker_group_specs {
            let pods = pods_by_group.remove(&*group.group_name).unwrap_or_default();
            let grace = grace_seconds(&group.template.spec);
            let replicas = replicas_of(group, pods);
            let mut staying = self.retire(group, &replicas, plan);
            if may_choose {
                self.trim(group, &mut staying, plan);
            }
            self.remove(
                &self.take_outdated(group, &mut staying),
                grace,
                "its group's spec has changed".to_owned(),
                plan,
            );
            // Create the head first, or the workers could use up the quota that the head needs.
            if self.may_create && self.seen.head().is_some() {
                grow(&self.builder, group, &replicas, &staying, self.cx, plan);
            }
        }
        for (group, pods) in pods_by_group {
            let replicas: Vec<_> = pods.into_iter().map(|pod| Replica(vec![pod])).collect();
            let why = format!("group {group} is no longer in the spec");
            self.remove(&replicas.iter().collect::<Vec<_>>(), USUAL_GRACE_SECONDS, why, plan);
        }
    }

    /// Deletes the replicas that are named for deletion, dead or broken, and returns the others.
    fn retire<'r, 'p>(
        &self,
        group: &WorkerGroupSpec,
        replicas: &'r [Replica<'p>],
        plan: &mut ClusterPlan,
    ) -> Vec<&'r Replica<'p>> {
        let named: BTreeSet<&str> =
            group.scale_strategy.workers_to_delete.iter().map(String::as_str).collect();
        let mut leaving: BTreeMap<String, Vec<&Replica>> = BTreeMap::new();
        let mut staying = Vec::new();
        for replica in replicas {
            let why = if replica.0.iter().any(|pod| named.contains(&*pod.meta.name)) {
                "named in workersToDelete".to_owned()
            } else if let Some(dead) =
                replica.0.iter().find(|pod| self.is_due_for_replacement(pod, plan))
            {
                dead.termination_cause()
            } else if replica.0.iter().any(|pod| self.is_locked_out(pod)) {
                "its token settings are not those of the new head".to_owned()
            } else if replica.is_broken(group) {
                format!("the replica does not have its {} hosts", group.hosts())
            } else {
                staying.push(replica);
                continue;
            };
            leaving.entry(why).or_default().push(replica);
        }
        for (why, replicas) in leaving {
            self.remove(&replicas, grace_seconds(&group.template.spec), why, plan);
        }
        staying
    }

    /// Whether the worker has an earlier head's token settings, so that only a replacement can join
    /// the current head.
    fn is_locked_out(&self, worker: &Pod) -> bool {
        let Some(head) = self.seen.head().filter(|head| head.ray().auth != worker.ray().auth)
        else {
            return false;
        };
        let auth = &self.builder.auth;
        // KubeRay's workers have no auth annotation, but do have the settings in `authOptions`.
        let lacks_default =
            self.builder.cluster.spec.auth_options.is_none() && auth.generated_secret().is_some();
        (worker.ray().auth.is_some() || lacks_default)
            && !runs_ray(worker)
            && auth.record().as_ref() == head.ray().auth.as_deref()
    }

    /// Deletes surplus replicas: unready ones first, then outdated ones, then the highest indices.
    fn trim(&self, group: &WorkerGroupSpec, replicas: &mut Vec<&Replica>, plan: &mut ClusterPlan) {
        let kept = replicas.len().min(group.wanted_replicas() as usize);
        let has_surplus = kept < replicas.len();
        replicas
            .sort_by_key(|it| (!it.is_ready(), has_surplus && self.is_outdated(it), it.index()));
        let surplus = replicas.split_off(kept);
        let change = if group.suspend { "is suspended" } else { "was scaled down" };
        self.remove(
            &surplus,
            grace_seconds(&group.template.spec),
            format!("group {} {change}", group.group_name),
            plan,
        );
    }

    /// Deletes replicas. A healthy replica gets the drain timeout as its grace period, for the
    /// preStop hook to use.
    fn remove(&self, replicas: &[&Replica], grace: i64, why: String, plan: &mut ClusterPlan) {
        let drain = Some(self.builder.lifecycle.drain_timeout.seconds()).filter(|&it| it > grace);
        let pods = |drains: bool| {
            let chosen = replicas
                .iter()
                .filter(move |replica| (drain.is_some() && replica.runs_ray()) == drains);
            chosen
                .flat_map(|replica| &replica.0)
                .map(|pod| &pod.meta)
                .filter(|pod| !pod.is_terminating())
        };
        plan.delete(Kind::POD, ROLE, pods(false), &why);
        plan.delete_pods_within(
            drain.unwrap_or(grace),
            ROLE,
            pods(true),
            why + "; its running tasks may finish",
        );
    }
}

/// Shortens the grace period of draining pods for which `is_over` holds. A process that ignores
/// SIGTERM would otherwise run for the whole drain timeout.
pub fn end_drains(
    spec: &RayClusterSpec,
    seen: &Observed,
    is_over: fn(&Pod) -> bool,
    cx: &Context,
    plan: &mut ClusterPlan,
) {
    let mut by_grace: BTreeMap<i64, Vec<&Meta>> = BTreeMap::new();
    for pod in seen.nodes(NodeType::Worker).filter(|pod| pod.meta.is_terminating() && is_over(pod))
    {
        let group =
            spec.worker_group_specs.iter().find(|group| pod.ray().group == group.group_name);
        let grace = group.map_or(USUAL_GRACE_SECONDS, |group| grace_seconds(&group.template.spec));
        let usual_end = cx.time().plus_seconds(grace.saturating_add(USUAL_GRACE_SECONDS));
        if pod.meta.deletion_timestamp.is_some_and(|end| end.timestamp() > usual_end) {
            by_grace.entry(grace).or_default().push(&pod.meta);
        }
    }
    for (grace, pods) in by_grace {
        plan.delete_pods_within(grace, ROLE, pods, "its drain is over");
    }
}

fn replicas_of<'a>(group: &WorkerGroupSpec, pods: Vec<&'a Pod>) -> Vec<Replica<'a>> {
    let mut by_name: BTreeMap<Option<&str>, Vec<&Pod>> = BTreeMap::new();
    for pod in pods {
        by_name
            .entry(pod.ray().replica_name.as_deref().filter(|_| group.hosts() > 1))
            .or_default()
            .push(pod);
    }
    // Single-host replicas, and pods from operators that set no replica name.
    let unnamed = by_name.remove(&None).unwrap_or_default();
    unnamed
        .chunks(group.hosts() as usize)
        .map(<[_]>::to_vec)
        .chain(by_name.into_values())
        .map(Replica)
        .collect()
}

/// Creates missing pods. Terminating replicas still count, so a group never exceeds its size.
fn grow(
    builder: &PodBuilder,
    group: &WorkerGroupSpec,
    present: &[Replica],
    staying: &[&Replica],
    cx: &Context,
    plan: &mut ClusterPlan,
) {
    let slot = |index: u32, host: u32| format!("{}/{index}/{host}", group.group_name);
    let new_pod = |index: u32, host: u32, replica_name: &str| {
        let slot = slot(index, host);
        let mut labels = string_map([(keys::REPLICA_INDEX, &index.to_string())]);
        if group.hosts() > 1 {
            labels.extend(string_map([
                (keys::REPLICA_NAME, replica_name),
                (keys::HOST_INDEX, &host.to_string()),
            ]));
        }
        let name = names::worker_pod(
            &builder.cluster.meta.name,
            &group.group_name,
            &cx.pod_names.suffix(&slot),
        );
        NewPod { slot, name, labels }
    };

    let mut pods = Vec::new();
    for replica in staying.iter().filter(|replica| replica.0.len() < group.hosts() as usize) {
        let Some((index, name)) =
            replica.index().zip(replica.name()).filter(|_| pods.len() < MOST_NEW_PODS)
        else {
            continue;
        };
        let filled: BTreeSet<u32> =
            replica.0.iter().filter_map(|pod| pod.ray().host_index).collect();
        pods.extend(
            (0..group.hosts())
                .filter(|host| !filled.contains(host))
                .map(|host| new_pod(index, host, name)),
        );
    }
    let taken: BTreeSet<u32> = present.iter().filter_map(Replica::index).collect();
    let missing = (group.wanted_replicas() as usize).saturating_sub(present.len());
    let lacking = pods.len() + missing * group.hosts() as usize;
    for index in (0..).filter(|index| !taken.contains(index)).take(missing) {
        if pods.len() >= MOST_NEW_PODS {
            break;
        }
        let name = names::suffixed(&group.group_name, &cx.pod_names.suffix(&slot(index, 0)));
        pods.extend((0..group.hosts()).map(|host| new_pod(index, host, &name)));
    }
    if !pods.is_empty() {
        let mut batch = PodBatch::new(
            builder.cluster,
            ROLE,
            &group.group_name,
            builder.build(&group.node()),
            pods,
        );
        batch.deferred = lacking - batch.pods.len();
        plan.actions.push(Action::CreatePods(batch));
    }
}

impl Replica<'_> {
    pub fn is_ready(&self) -> bool {
        self.0.iter().all(|pod| pod.is_ready())
    }

    pub fn runs_ray(&self) -> bool {
        self.0.iter().all(|pod| runs_ray(pod))
    }

    pub fn index(&self) -> Option<u32> {
        self.0.first()?.ray().replica_index
    }

    fn name(&self) -> Option<&str> {
        self.0.first()?.ray().replica_name.as_deref()
    }

    /// Whether the replica must be replaced. Missing hosts can be added only while all its pods are
    /// pending.
    fn is_broken(&self, group: &WorkerGroupSpec) -> bool {
        let hosts = group.hosts() as usize;
        let can_be_completed = self.0.len() < hosts
            && self.index().zip(self.name()).is_some()
            && self
                .0
                .iter()
                .all(|pod| pod.phase == Phase::Pending && pod.ray().host_index.is_some());
        self.0.iter().any(|pod| pod.meta.is_terminating())
            || (self.0.len() != hosts && !can_be_completed)
    }
}
