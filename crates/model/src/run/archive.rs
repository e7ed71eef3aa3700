//! Where runs are in a bucket. Records and logs have folders of their own, so that a bucket's policy
//! can grant one without the other.

use crate::kind::Key;

pub const RECORDS: &str = "runs";
pub const RAY_JOB_LOG: &str = "ray-job.log";

pub fn record(run: &Key) -> [String; 3] {
    [RECORDS.to_owned(), run.namespace.to_string(), format!("{}.json", run.name)]
}

pub fn log<'a>(run: &'a Key, attempt_id: &'a str, file: &'a str) -> [&'a str; 5] {
    ["logs", &run.namespace, &run.name, attempt_id, file]
}

/// `container` is empty for a RayJob's own log.
pub fn log_file(pod: &str, container: &str, previous: bool) -> String {
    match (container, previous) {
        ("", _) => RAY_JOB_LOG.to_owned(),
        (_, false) => format!("{pod}_{container}.log"),
        (_, true) => format!("{pod}_{container}_previous.log"),
    }
}
