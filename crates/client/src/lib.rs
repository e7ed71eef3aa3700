//! Clients for Kubernetes and Ray. Every call has a deadline. Only the pages of a list are retried here.

mod api;
pub mod crds;
pub mod domain;
mod dry_run;
mod error;
mod exec;
mod run_query;
mod logs;
mod ray;
mod tls;
mod tokens;
mod watch;

pub use api::{Api, Body, Target};
pub use error::{ApiError, ConnectError};
pub use ray::RayClient;
pub use watch::{Change, ListQuery};
