//! `heliostat rerun`

use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde_json::Value;
use submit::facts::Facts;
use submit::job::{code_of, copy};
use submit::options::job_name;

use super::start::StartArgs;
use crate::cluster::WorkloadArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
    /// The new job's name [default: the old one's, with a new random ending]
    #[arg(long, value_name = "NAME", value_parser = job_name)]
    name: Option<String>,
    #[command(flatten)]
    start: StartArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, key) = args.workload.connect().await?;
    ensure!(workloads::of(key.kind).is_some_and(|it| it.is_job()), "a {} is not a job", key.kind);
    let (old, user) = tokio::join!(api.find::<Value>(&key), api.own_name());
    let old = old?.with_context(|| {
        format!("there is no {key}. A job's spec and code go when the job is deleted")
    })?;
    let job = copy(
        &old,
        args.name.as_deref(),
        &Facts { namespace: key.namespace.into(), user, ..Facts::default() },
    );
    args.start.start(&api, key.kind, job, code_of(&old)).await
}
