//! The flags of the run history.

use anyhow::anyhow;
use clap::ArgAction::Set;
use client::Bucket;
use jiff::SignedDuration;
use model::quantity::Quantity;
use model::run::{Run, RunLog};
use operator::{HistoryLimits, HistoryOptions};

#[derive(clap::Args)]
#[group(id = "run-history")]
pub struct Args {
    /// Record a Run for each job and RayCluster
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true")]
    history: bool,
    /// Save the last lines of logs in a RunLog
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true")]
    history_logs: bool,
    /// The most Runs in all [default: 5000]
    #[arg(long, value_name = "COUNT", value_parser = count)]
    history_max_runs: Option<usize>,
    /// The most Runs in a namespace [default: 1000]
    #[arg(long, value_name = "COUNT", value_parser = count)]
    history_max_runs_per_namespace: Option<usize>,
    /// The most bytes of Runs and RunLogs in all [default: 128Mi]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    history_max_size: Option<usize>,
    /// The most bytes of Runs and RunLogs in a namespace [default: 32Mi]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    history_max_size_per_namespace: Option<usize>,
    /// Delete a Run this long after its end [default: 30d]
    #[arg(long, value_name = "DURATION", value_parser = model::time::parse_duration)]
    history_max_age: Option<SignedDuration>,
    /// Also store records and whole logs in this bucket: s3://, gs:// or az://NAME/FOLDER
    #[arg(long, value_name = "URL")]
    history_bucket: Option<String>,
}

impl Args {
    pub fn options(&self) -> anyhow::Result<Option<HistoryOptions>> {
        let default = HistoryLimits::default();
        let limits = HistoryLimits {
            runs: self.history_max_runs.unwrap_or(default.runs),
            bytes: self.history_max_size.unwrap_or(default.bytes),
            runs_in_namespace: self
                .history_max_runs_per_namespace
                .unwrap_or(default.runs_in_namespace),
            bytes_in_namespace: self
                .history_max_size_per_namespace
                .unwrap_or(default.bytes_in_namespace),
            age: self.history_max_age.unwrap_or(default.age),
        };
        let url = self.history_bucket.as_deref().filter(|url| !url.is_empty());
        let bucket = url.map(Bucket::open).transpose();
        let bucket = bucket.map_err(|cause| anyhow!("cannot use --history-bucket: {cause}"))?;
        Ok(self.history.then_some(HistoryOptions { limits, saves_logs: self.history_logs, bucket }))
    }
}

fn count(text: &str) -> Result<usize, &'static str> {
    text.parse()
        .ok()
        .filter(|count| *count > 0)
        .ok_or("expected 1 or more; --history=false keeps none")
}

fn size(text: &str) -> Result<usize, String> {
    let least = Run::MAX_BYTES + RunLog::MAX_BYTES;
    let bytes = text.parse::<Quantity>().ok().and_then(|size| size.rounded_up().try_into().ok());
    let expected = || format!("expected a size such as 64Mi, of at least {}Ki", least >> 10);
    bytes.filter(|bytes| *bytes >= least).ok_or_else(expected)
}
