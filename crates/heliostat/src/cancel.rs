//! `heliostat cancel`

use std::time::Duration;

use anyhow::{Context, ensure};
use inspect::LiveSnapshot;
use model::annotations::CANCELLED_BY;
use model::diagnosis::Code;
use serde_json::json;
use workloads::{Phase, Summary};

use crate::cluster::WorkloadArgs;
use crate::output::print;
use crate::wait::reference;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
}

/// Returns once the operator has ended the job. Its pods then have their grace period to stop.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let (api, key, mut live) = args.workload.find().await?;
    let is_job = workloads::of(key.kind).is_some_and(|it| it.is_job());
    ensure!(is_job, "a {} is not a job. Suspend it, or delete it with kubectl", key.kind);
    let job = live.snapshot().workload(&key).ok_or_else(|| LiveSnapshot::not_found(&key))?;
    let is_invalid = job.diagnosis().is_some_and(|it| it.code == Code::INVALID_SPEC);
    if is_invalid && !Summary::of(key.kind, &job).phase.has_ended() {
        // The operator leaves the pods of an invalid job as they are.
        api.delete(&key, &job.meta.uid, None, false).await.context("cannot delete the job")?;
        return print(&format!(
            "{} was invalid, and is deleted; its record stays\n",
            reference(&key)
        ));
    }
    let user = api.own_name().await.unwrap_or_else(|| "a user".to_owned());
    // The first to cancel is in the job's message, which must go on matching the annotation.
    let who = job.meta.annotation(CANCELLED_BY).unwrap_or(&user);
    let patch = json!({"metadata": {"uid": job.meta.uid, "annotations": {CANCELLED_BY: who}}});
    api.merge_patch(&key, &patch).await.context("cannot cancel the job")?;

    let ended = async {
        loop {
            match live.snapshot().workload(&key).map(|job| Summary::of(key.kind, &job)) {
                Some(summary) if !summary.phase.has_ended() => live.changed().await,
                Some(summary) if summary.phase != Phase::Cancelled => {
                    return format!("had already ended as {}", summary.state);
                }
                _ => return "is cancelled".to_owned(),
            }
        }
    };
    let outcome = tokio::time::timeout(PATIENCE, ended).await.ok().with_context(|| {
        format!("the job is marked, but no operator has stopped it yet. `heliostat doctor {}` says why, and `kubectl delete` stops it for certain", reference(&key))
    })?;
    print(&format!("{} {outcome}\n", reference(&key)))
}
