//! The real operator in a modelled cluster with faults, in virtual time. A seed decides everything.
//!
//! ```text
//! operator::run ──▶ network ──▶ world ──▶ api ◀── cluster, user
//!                   (faults)                └──▶ checker
//! ```

pub mod api;
mod clock;
mod cluster;
mod coverage;
mod faults;
mod invariants;
mod network;
mod process;
mod run;
#[cfg(test)]
mod tests;
mod trace;
mod user;
mod world;

pub use coverage::{Coverage, CoveragePoint};
pub use invariants::{Invariant, Violation};
pub use run::{Outcome, Summary, run, run_all, run_focused, run_workload};
