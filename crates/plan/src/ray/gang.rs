//! A Ray cluster's pods as a gang.

use model::kind::Kind;
use model::meta::Meta;
use model::names::label_value;
use model::ray::cluster::{RayClusterSpec, WorkerGroupSpec};
use model::ray::{keys, names};

use crate::gang::{Gang, OPT_IN, Scheduler, Task};

/// The gang of a RayCluster or a RayJob, whichever `name` belongs to.
pub fn of<'a>(
    scheduler: &Scheduler,
    parent: &'a Meta,
    name: &str,
    spec: &RayClusterSpec,
) -> Gang<'a> {
    // Workers above `minReplicas` are not part of the gang, and are scheduled as room frees up.
    let counts_the_least = spec.enable_in_tree_autoscaling || *scheduler == Scheduler::YuniKorn;
    let members = |group: &WorkerGroupSpec| match counts_the_least {
        true => i64::from(group.min_replicas) * i64::from(group.hosts()),
        false => group.wanted_pods(),
    };
    let workers = spec
        .active_groups()
        .map(|group| Task::new(&group.group_name, &group.template.spec, members(group)));
    let tasks = [Task::new(keys::HEAD_GROUP, &spec.head().template.spec, 1)]
        .into_iter()
        .chain(workers)
        .collect();
    match scheduler {
        Scheduler::Volcano => {
            Gang::new(names::around("ray-", &label_value(name), "-pg"), parent, tasks)
        }
        _ => Gang {
            is_gang: parent.label(OPT_IN).is_some(),
            ..Gang::new(label_value(name), parent, tasks)
        },
    }
}

/// The RayJob that owns this cluster's PodGroup. With Volcano the job owns the group, since the
/// queue must also count the submitter.
pub fn job_in_charge<'a>(scheduler: &Scheduler, cluster: &'a Meta) -> Option<&'a str> {
    let is_a_jobs = cluster.label(keys::ORIGIN_KIND) == Some(Kind::RAY_JOB.name());
    cluster.label(keys::ORIGIN_NAME).filter(|_| is_a_jobs && *scheduler == Scheduler::Volcano)
}
