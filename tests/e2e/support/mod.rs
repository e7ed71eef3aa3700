//! What the end-to-end tests need beyond the shared harness.

mod firewall;
mod operator;
mod page;
mod ray;
mod shared_folder;

use std::path::PathBuf;

pub use firewall::Firewall;
use heliostat_tests::{TIMEOUT, eventually_within};
use jiff::{SignedDuration, Timestamp};
pub use operator::{OperatorAway, Release};
pub use page::follow_page;
pub use ray::{RayNamespace, on_cluster};
pub use shared_folder::SharedFolder;

pub const HEAD: &str = "/spec/headGroupSpec/template";
pub const WORKER: &str = "/spec/workerGroupSpecs/0/template";
pub const JOB_HEAD: &str = "/spec/rayClusterSpec/headGroupSpec/template";
pub const JOB_WORKER: &str = "/spec/rayClusterSpec/workerGroupSpecs/0/template";
pub const NODE_LOSS_TIMEOUT: &str = "/metadata/annotations/heliostat.dev~1node-loss-timeout";

pub fn cluster_folder() -> PathBuf {
    std::env::var_os("HELIOSTAT_CLUSTER_DIR")
        .expect("these tests need their cluster: run `cargo xtask test`")
        .into()
}

/// Waits until `seconds` after `time`, a timestamp from an object's status.
pub fn wait_past(time: &str, seconds: i64) {
    let end = time.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds);
    eventually_within(
        *TIMEOUT,
        &format!("{seconds} s to pass since {time}"),
        Timestamp::now,
        |now| *now > end,
    );
}
