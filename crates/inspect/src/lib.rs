//! Reads a cluster with the user's own credentials, whichever operator runs there. It returns data
//! and prints nothing.

pub mod check;
pub mod doctor;
mod dry_run;
pub mod history;
mod installed;
mod live;
pub mod logs;
mod nodes;
mod queries;
mod report;
pub mod stacks;
pub mod status;
pub mod wait;
mod workload_ref;

pub use installed::{FlagParser, OperatorSettings};
pub use live::LiveSnapshot;
pub use report::{Entry, Report};
pub use workload_ref::WorkloadRef;
