//! `heliostat logs`

mod follow;
mod line;
mod reader;
pub mod sources;

use anyhow::{bail, ensure};
use client::ApiError;
use model::kind::Key;

use self::reader::Reader;
use self::sources::{Origin, Source};
use crate::cluster::{ClusterArgs, Named, NamespaceArgs};
use crate::survey::{Live, Summary};

/// Each takes a connection to the API server.
const MOST_PODS: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as rayjob/train
    #[arg(value_name = "KIND/NAME")]
    workload: Named,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Wait for it to start, and print new lines until it ends
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let api = args.cluster.connect().await?;
    let key = args.workload.key(args.namespace.resolve(&api));
    let live = Live::of_one(&api, &key).await?;
    let sight = Sight::of(&live, &key);
    if args.follow && !sight.has_ended {
        return follow::until_it_ends(&api, live, &key).await;
    }
    sight.gaps.iter().for_each(|gap| eprintln!("{gap}"));
    if sight.sources.is_empty() {
        bail!("there is no log: {}\n{}", sight.why_empty, sight.standing);
    }
    let failures = Reader::new(api).catch_up(&sight.sources).await?;
    let failures: Vec<_> = failures.iter().map(|(source, error)| failure(source, error)).collect();
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

/// A workload at one moment.
struct Sight {
    sources: Vec<Source>,
    /// Its state and the reason for that, as a sentence.
    standing: String,
    has_ended: bool,
    /// Why there is no source, if there is none.
    why_empty: &'static str,
    /// What is left out, and why.
    gaps: Vec<String>,
}

impl Sight {
    fn of(live: &Live, key: &Key) -> Sight {
        let (survey, mut gaps) = (live.survey(), live.gaps());
        let Some(workload) = survey.workload(key) else {
            let standing = format!("{key} has been deleted");
            return Sight {
                sources: Vec::new(),
                standing,
                has_ended: true,
                why_empty: "no pod that ran is left",
                gaps,
            };
        };
        let mut sources = sources::of(&survey, key.kind, &workload);
        if sources.len() > MOST_PODS {
            sources.truncate(MOST_PODS);
            gaps.push(format!("only the first {MOST_PODS} pods are read; use `kubectl logs` for another"));
        }
        let it = Summary::of(key.kind, &workload);
        let why = Some(it.why()).filter(|why| !why.is_empty()).map(|why| format!(": {why}")).unwrap_or_default();
        let is_restarting = it.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.code == "restart-loop");
        let why_empty = match &*it.state {
            _ if it.has_ended => "no pod that ran is left",
            "Suspending" | "Suspended" => "a suspended workload has no pods; -f waits for it to resume",
            state if is_restarting || matches!(state, "Restarting" | "Retrying") => {
                "the pods that ran have been deleted; -f waits for the next"
            }
            _ => "none of its present pods has started; -f waits for that",
        };
        Sight { sources, standing: format!("{key} is {}{why}", it.state), has_ended: it.has_ended, why_empty, gaps }
    }
}

fn failure(source: &Source, error: &ApiError) -> String {
    match &source.origin {
        Origin::Container { pod, .. } => format!("cannot read the log of pod {}: {error}", pod.name),
        Origin::Ray { head, .. } => format!(
            "cannot get the log from Ray in pod {}: {error}. For a log of over 4 MiB, run `ray job logs` there",
            head.pod
        ),
    }
}
