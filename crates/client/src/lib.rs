//! Clients for Kubernetes and Ray. Every call has a deadline. Only lists and watches are retried
//! here.

mod api;
mod bucket;
mod config;
pub mod crds;
pub mod domain;
mod dry_run;
mod error;
mod exec;
mod list;
mod logs;
mod objects;
mod port_forward;
mod query;
mod ray;
mod reviews;
mod stacks;
mod tls;
mod tokens;
mod watcher;

pub use api::Api;
pub use bucket::Bucket;
pub use config::Target;
pub use error::{ApiError, ConnectError};
pub use list::ListQuery;
pub use logs::{LogWindow, is_whole_line};
pub use ray::RayClient;
pub use stacks::DumpImage;
pub use watcher::{Versioned, WatchEvent, Watcher};
