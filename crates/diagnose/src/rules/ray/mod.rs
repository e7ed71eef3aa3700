//! The rules that only Ray workloads have.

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
pub mod serve_unhealthy;
pub mod version_mismatch;
