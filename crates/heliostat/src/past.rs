//! The flags that choose a past run.

use anyhow::anyhow;
use client::{Api, Bucket};
use inspect::LiveSnapshot;
use inspect::history::Records;
use model::kind::Key;
use model::run::{Run, name_of};

#[derive(clap::Args)]
pub struct RecordArgs {
    /// Among the workloads that have had this name, the one with this Run [default: the latest]
    #[arg(long, value_name = "NAME", requires = "workload")]
    pub run: Option<String>,
    /// Read the operator's bucket, with your own cloud credentials: s3://, gs:// or az://NAME/FOLDER
    #[arg(long, value_name = "URL")]
    bucket: Option<String>,
}

impl RecordArgs {
    pub fn open(&self, api: &Api) -> anyhow::Result<Records> {
        let Some(url) = &self.bucket else { return Ok(Records::Cluster(api.clone())) };
        Bucket::open(url)
            .map(Records::Bucket)
            .map_err(|cause| anyhow!("cannot use --bucket: {cause}"))
    }
}

#[derive(clap::Args)]
pub struct PastArgs {
    /// An attempt that has ended, as `heliostat history KIND/NAME` numbers them
    #[arg(long, value_name = "NUMBER", requires = "workload", value_parser = clap::value_parser!(i32).range(1..))]
    pub attempt: Option<i32>,
    #[command(flatten)]
    records: RecordArgs,
}

impl PastArgs {
    pub fn is_given(&self) -> bool {
        self.attempt.is_some() || self.records.run.is_some() || self.records.bucket.is_some()
    }

    /// While a workload has this name, an earlier workload's run must be asked for by its own name.
    pub async fn find(&self, api: &Api, key: &Key) -> anyhow::Result<(Records, Option<Run>)> {
        let (records, name) = (self.records.open(api)?, self.records.run.as_deref());
        let present = match name {
            None => api.get(key).await.ok().map(|workload| name_of(workload.meta())),
            Some(_) => None,
        };
        let run = records.find(key, name).await?;
        Ok((records, run.filter(|run| present.is_none_or(|name| run.metadata.name == name))))
    }

    pub async fn require(&self, api: &Api, key: &Key) -> anyhow::Result<(Records, Run)> {
        match self.find(api, key).await {
            Ok((records, Some(run))) => Ok((records, run)),
            Ok((_, None)) if self.is_given() => Err(anyhow!("{key} has no recorded run yet")),
            Err(error) if self.is_given() => Err(error),
            Ok((_, None)) => Err(LiveSnapshot::not_found(key)),
            Err(error) => Err(anyhow!("there is no {key}, and {error:#}")),
        }
    }
}
