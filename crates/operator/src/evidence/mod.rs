//! Everything that a reconcile needs and no watch carries. It is fetched on the side, and the
//! result wakes the workload.
//!
//! All of it passes one [`Gate`], so a reconcile never waits for a log or for a dead Ray head.

mod gate;
mod queries;
mod ray_calls;

pub use gate::Gate;
pub use queries::Queries;
pub use ray_calls::{RayCalls, RayReplies};
