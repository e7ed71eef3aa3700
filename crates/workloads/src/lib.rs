//! Joins the rules and the planners to whatever holds objects: the operator's cache, or a snapshot.
//!
//! The operator, `doctor`, `check` and `render` all decide through this crate, so they cannot disagree.
//! It is pure: no I/O, and time is an argument.

mod input;
mod kinds;
mod objects;
pub mod render;
mod snapshot;

pub use input::{Decision, Input, Situation};
pub use kinds::{Workload, foresee, served_kinds};
pub use objects::{CacheError, Selector, Objects};
pub use snapshot::{Snapshot, Verdict};

#[doc(hidden)]
pub use model;
