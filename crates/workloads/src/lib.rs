//! The registry of workload kinds. It runs each kind's rules and planner over a source of objects:
//! the operator's cache or a snapshot.
//!
//! The operator, `doctor`, `check` and `render` all decide through this crate, so they cannot
//! disagree. The crate is pure: it does no I/O, and time is an argument.

mod children;
mod controller;
mod index;
mod input;
mod kinds;
mod logs;
mod objects;
mod registry;
pub mod render;
pub mod runs;
mod snapshot;
mod stacks;
mod summary;
pub mod testing;
mod workload;

pub use children::{ChildKind, Permission};
pub use controller::{Controller, Decide, Decision, StatusChange, StatusUpdate, WriteTiming};
pub use index::ObjectIndex;
pub use input::{Input, Situation};
pub use logs::{LogOrigin, LogSource};
pub use objects::{CacheError, Objects, Selector};
pub use registry::{
    all, catalog, controller_of, descendant_kinds, kind_of, kind_with_id, kinds, names, of,
    position,
};
pub use snapshot::Snapshot;
pub use stacks::StackSource;
pub use summary::{Phase, Summary};
pub use workload::Workload;
