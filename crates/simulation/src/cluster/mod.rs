//! Models of the rest of the cluster: nodes, the kubelet, the built-in controllers, and Ray.

mod controllers;
mod indexed_jobs;
mod kubelet;
mod machines;
mod node_controller;
mod node_faults;
mod peers;
mod pod_faults;
mod pod_status;
mod programs;
mod ray;
mod scheduler;

pub use kubelet::Kubelet;
pub use machines::Machines;
pub use node_controller::OUT_OF_SERVICE;
pub use peers::Peers;
pub use ray::Ray;
pub use scheduler::avoided_nodes;

use crate::api::Object;

pub fn is_head(pod: &Object) -> bool {
    pod.label("ray.io/node-type") == "head"
}
