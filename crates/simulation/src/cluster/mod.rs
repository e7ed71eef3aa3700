//! Models of the rest of the cluster: the kubelet, the built-in controllers, and Ray.

mod controllers;
mod kubelet;
mod programs;
mod ray;

pub use kubelet::Kubelet;
pub use ray::Ray;

use crate::api::Object;

pub fn is_head(pod: &Object) -> bool {
    pod.label("ray.io/node-type") == "head"
}
