//! The rules that only Ray workloads have.

pub mod actor_restarting;
pub mod autoscaler_failing;
pub mod certificate_pending;
pub mod command_before_ray;
pub mod competing_writers;
pub mod demand_infeasible;
pub mod evidence;
pub mod job_failed;
pub mod pods_outdated;
pub mod port_conflict;
pub mod ray_unreachable;
pub mod resources_held;
pub mod runtime_env_failed;
pub mod serve_unhealthy;
pub mod spill_disk_full;
pub mod version_mismatch;
pub mod workers_killed;
pub mod wrong_cluster_id;
