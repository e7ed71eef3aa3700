//! Data that a reconcile needs and no watch delivers, such as logs and Ray's replies. It is fetched
//! in the background, and each result requeues the workload.
//!
//! Reconciles never wait for a log or for a dead Ray head. One [`Gate`] limits all these requests.

mod gate;
mod queries;
mod ray_calls;
mod repeats;
mod stalls;

pub use gate::{Gate, Lane};
pub use queries::Queries;
pub use ray_calls::{RayCalls, RayReplies};
pub use stalls::{StallWatch, Stalls};
