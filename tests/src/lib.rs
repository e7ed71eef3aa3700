//! What the API and end-to-end tests share. Everything blocks, objects are JSON, and a failure is a
//! panic that says what was seen.
//!
//! ```ignore
//! let ns = Namespace::fresh();
//! let _operator = Operator::start(&ns); // the end-to-end cluster already has one
//! ns.create(&ray_cluster("small", 2).with("/spec/suspend", true));
//! ns.wait_until(RAY_CLUSTER, "small", "/status/state", "suspended");
//! ```

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod account;
pub mod api;
mod background;
mod browser;
mod crds;
mod fixes;
mod json;
mod kind;
mod kubelet;
mod manifest;
mod namespace;
mod nodes;
mod operator;
mod program;
mod project;
pub mod proxy;
mod resumable;
mod wait;
pub mod web;

pub use account::{Account, Request};
pub use background::Background;
pub use browser::Browser;
pub use crds::{CRDS, Crd, serve_cert_managers_kinds, serve_foreign_kind};
pub use fixes::failing_commands;
pub use json::*;
pub use kind::*;
pub use kubelet::*;
pub use manifest::*;
pub use namespace::Namespace;
pub use nodes::Nodes;
pub use operator::{Operator, sum_of_series};
pub use program::{Output, Run, checkout, cluster_folder, heliostat, helm, kubectl};
pub use project::Project;
pub use resumable::{Resumable, Step};
pub use serde_json::{Value, json};
pub use wait::{TIMEOUT, eventually, eventually_within};

/// Runs cleanup for a `Drop` on its own thread, because a second panic on this thread would abort
/// the whole test run.
fn clean_up(work: impl FnOnce() + Send) {
    let outcome = std::thread::scope(|scope| scope.spawn(work).join());
    assert!(std::thread::panicking() || outcome.is_ok(), "the test passed, but cannot clean up");
}
