//! Renders the pages. An element with `data-live` is replaced when the script fetches its page again.

mod frame;
mod list;
mod logs;
mod parts;
mod ranks;
mod run;
mod runs;
mod stacks;
mod time;
mod workload;
mod workloads;

pub use frame::{Frame, not_found};
pub use list::Filter;
pub use logs::Logs;
pub use run::page as run;
pub use runs::page as runs;
pub use stacks::fragment as stacks;
pub use time::page as time;
pub use workload::page as workload;

pub use self::workloads::{Row, page as workloads};
