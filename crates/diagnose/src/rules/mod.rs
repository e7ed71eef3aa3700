//! One file for each code, with its explanation page and its check.

pub mod admission_denied;
pub mod cancelled;
pub mod child_rejected;
mod container_failing;
pub mod crd_missing;
mod deletion_blocked;
mod dns_failure;
pub mod edit_not_applied;
mod evicted;
pub mod from_child;
mod image_unavailable;
mod image_unsuitable;
mod implausible_quantity;
pub mod install_failed;
pub mod invalid_spec;
mod mesh_interference;
pub mod missing_reference;
pub mod no_progress;
pub mod node_lost;
pub mod node_suspect;
pub mod operator_forbidden;
mod out_of_memory;
mod peer_unreachable;
mod preempted;
pub mod probe;
mod queued;
pub mod quota_exceeded;
pub mod ray;
mod restart_loop;
mod shared_memory_full;
pub mod training;
pub mod unknown_field;
mod unschedulable;

use crate::context::Context;
use crate::{Finding, Page};

pub struct Rule {
    pub page: Page,
    pub check: fn(&Context) -> Vec<Finding>,
}

/// All rules in order: causes before their effects, and specific explanations before general ones.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    let groups = [
        training::URGENT,
        BEFORE_START,
        training::SPECIFIC,
        AFTER_START,
        training::CLASSES,
        RUNNING,
        training::GENERAL,
    ];
    groups.into_iter().flatten()
}

const BEFORE_START: &[Rule] = &[
    invalid_spec::RULE,
    edit_not_applied::RULE,
    crd_missing::RULE,
    operator_forbidden::RULE,
    node_lost::RULE,
    deletion_blocked::RULE,
    admission_denied::RULE,
    quota_exceeded::RULE,
    missing_reference::RULE,
    child_rejected::RULE,
    ray::certificate_pending::RULE,
    implausible_quantity::RULE,
    queued::RULE,
    unschedulable::RULE,
    image_unavailable::RULE,
    image_unsuitable::RULE,
    ray::version_mismatch::RULE,
];

const AFTER_START: &[Rule] = &[
    install_failed::RULE,
    shared_memory_full::RULE,
    out_of_memory::RULE,
    evicted::RULE,
    ray::autoscaler_failing::RULE,
    ray::port_conflict::RULE,
    ray::wrong_cluster_id::RULE,
    mesh_interference::RULE,
    dns_failure::RULE,
    peer_unreachable::RULE,
    ray::command_before_ray::RULE,
];

const RUNNING: &[Rule] = &[
    container_failing::RULE,
    ray::job_failed::RULE,
    ray::ray_unreachable::RULE,
    ray::demand_infeasible::RULE,
    ray::runtime_env_failed::RULE,
    ray::workers_killed::RULE,
    ray::spill_disk_full::RULE,
    ray::actor_restarting::RULE,
    ray::resources_held::RULE,
    ray::serve_unhealthy::RULE,
    restart_loop::RULE,
    node_suspect::RULE,
    preempted::RULE,
    ray::competing_writers::RULE,
    ray::pods_outdated::RULE,
];
