//! What the API and end-to-end tests share. Everything blocks, objects are JSON, and a failure is a panic that says
//! what was seen.
//!
//! ```ignore
//! let ns = Namespace::fresh();
//! ns.create(&ray_cluster("small", 2).with("/spec/suspend", true));
//! ns.wait_until(RAY_CLUSTER, "small", "/status/state", "suspended");
//! ```

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

pub mod api;
mod json;
mod kind;
mod manifest;
mod namespace;
mod program;
mod wait;

pub use json::Json;
pub use kind::*;
pub use manifest::*;
pub use namespace::Namespace;
pub use program::{Output, Run, checkout, heliostat, helm, kubectl};
pub use serde_json::{Value, json};
pub use wait::{PATIENCE, eventually, eventually_within};
