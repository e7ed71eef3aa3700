//! Reads a cluster with the user's own credentials, whichever operator runs there. It returns data
//! and prints nothing.

pub mod check;
pub mod doctor;
mod dry_run;
mod installed;
mod live;
mod named;
mod queries;
mod report;
pub mod status;

pub use installed::{FlagParser, OperatorSettings};
pub use live::Live;
pub use named::Named;
pub use report::{Entry, Report};
