//! The chart, a kubelet and real Ray. A head takes a whole core for half a minute, so one test
//! checks many things.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod attempts;
mod autoscaling;
mod chart;
mod diagnosis;
mod example;
mod flyte;
mod history;
mod lifecycle_policy;
mod mutual_tls;
mod newest_ray;
mod node_faults;
mod own_cluster;
mod ray_service;
mod redis;
mod researcher;
mod shared_cluster;
mod slow_head;
mod support;
mod tooling;
mod training;
mod tutorial;
