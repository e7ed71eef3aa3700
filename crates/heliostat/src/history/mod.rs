//! `heliostat history`

mod table;

use anyhow::ensure;
use inspect::WorkloadRef;
use jiff::{SignedDuration, Timestamp};
use model::run::Run;
use serde_json::json;

use crate::cluster::{ClusterArgs, ScopeArgs};
use crate::kinds::Kinds;
use crate::output::{Format, print};
use crate::past::RecordArgs;

#[derive(clap::Args)]
pub struct Args {
    /// One workload, such as rayjob/train, whose timeline is shown [default: all in the namespace]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    workload: Option<WorkloadRef>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    filter: Filter,
    /// At most this many runs, the latest first [default: all]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    #[command(flatten)]
    records: RecordArgs,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::Args)]
struct Filter {
    /// Only runs with one of these results
    #[arg(long, value_name = "RESULTS", value_delimiter = ',', ignore_case = true, value_parser = ["succeeded", "failed", "cancelled", "deleted", "running"])]
    result: Vec<String>,
    /// Only runs of these kinds, or of the families `ray` and `training`
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    kind: Vec<Kinds>,
    /// Only runs of this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Only runs that this user submitted, or that this KIND/NAME owns
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only runs that had this diagnosis
    #[arg(long, value_name = "CODE")]
    code: Option<String>,
    /// Only runs with an attempt that ended within this time, such as 12h or 7d
    #[arg(long, value_name = "DURATION", value_parser = model::time::parse_duration)]
    since: Option<SignedDuration>,
}

impl Filter {
    fn accepts(&self, run: &Run, now: Timestamp) -> bool {
        let (spec, status) = (&run.spec, &run.status);
        let kind = workloads::kind_of(&spec.api_version, &spec.kind);
        let of_attempts = status.attempts.iter().flat_map(|attempt| &attempt.diagnoses);
        let mut diagnoses = of_attempts.chain(&status.diagnosis);
        let is_result = |word: &String| word.eq_ignore_ascii_case(&status.result.to_string());
        let is_owner =
            |it: &String| *it == spec.submitted_by || it.eq_ignore_ascii_case(&spec.owner);
        (self.result.is_empty() || self.result.iter().any(is_result))
            && (self.kind.is_empty()
                || kind.is_some_and(|it| crate::kinds::is_among(&self.kind, it)))
            && self.queue.as_ref().is_none_or(|queue| *queue == spec.queue)
            && self.owner.as_ref().is_none_or(is_owner)
            && self.code.as_ref().is_none_or(|code| diagnoses.any(|it| it.code.as_str() == code))
            && self
                .since
                .is_none_or(|since| now.duration_since(run.updated_at().timestamp()) <= since)
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let api = args.cluster.connect().await?;
    let (namespace, now) = (args.scope.resolve(&api), Timestamp::now());
    let (records, name) = (args.records.open(&api)?, args.records.run.as_deref());
    let mut runs = records.list(namespace.as_deref(), args.workload.as_ref(), name).await?;
    if records.is_cut(&runs) {
        eprintln!(
            "Only the latest {} runs were read. Name a workload to see older ones.",
            runs.len()
        );
    }
    runs.retain(|run| args.filter.accepts(run, now));
    runs.truncate(args.limit.unwrap_or(usize::MAX));
    print(&match (args.output, &args.workload) {
        (Format::Json, _) => serde_json::to_string_pretty(&json!({"items": runs}))? + "\n",
        (Format::Text, None) => table::list(&runs, namespace.as_deref(), now),
        (Format::Text, Some(named)) => {
            let key = named.key(args.scope.one.resolve(&api));
            let why = "a run is recorded when its first attempt ends, under the workload that a user or a schedule created";
            ensure!(!runs.is_empty(), "no such run of {key} is recorded; {why}");
            table::timeline(&runs[0]) + &table::earlier(&runs[1..], now)
        }
    })
}
