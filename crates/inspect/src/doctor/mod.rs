//! `doctor` gathers a bundle of evidence and then examines it, so a saved bundle gives the same
//! findings.

mod bundle;
mod dry_runs;
mod examine;
mod gather;
mod listing;
mod operator_view;
mod probe;
mod redact;
pub(crate) mod stored_kinds;
mod workload;

pub use bundle::Bundle;
pub use examine::examine;
pub use gather::gather;
