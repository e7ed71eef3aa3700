//! Takes a workload's stacks: from its pods, or from Ray.

use std::pin::pin;

use anyhow::{Context, ensure};
use client::{Api, DumpImage};
use diagnose::stacks::{Grouping, RayStacks, Stacks, note, of_ray};
use diagnose::{Finding, QueryResults};
use futures::StreamExt;
use model::kind::Key;
use plan::Settings;
use serde::Serialize;
use workloads::{Snapshot, StackSource};

use crate::{OperatorSettings, queries};

/// The pods whose stacks are taken at once.
const AT_ONCE: usize = 64;

#[derive(Serialize)]
#[serde(untagged)]
pub enum WorkloadStacks {
    Ranks(Stacks),
    Ray(RayStacks),
}

pub struct Request<'a> {
    pub workload: &'a Key,
    pub snapshot: &'a Snapshot,
    pub settings: &'a OperatorSettings,
    /// Overrides the operator's image.
    pub image: Option<&'a str>,
}

/// Calls `progress` with the number of pods that are done, and of all pods.
pub async fn take(
    api: &Api,
    Request { workload: key, snapshot, settings, image }: Request<'_>,
    mut progress: impl FnMut(usize, usize),
) -> anyhow::Result<WorkloadStacks> {
    let (workload, stored) = workloads::of(key.kind)
        .zip(snapshot.workload(key))
        .with_context(|| format!("there is no {key}"))?;
    match workload.stacks(&stored, snapshot) {
        StackSource::Pods(pods) => {
            ensure!(!pods.is_empty(), "{key} has no running pod; `heliostat status` says why");
            let trusted = match image {
                Some(image) => Some(image.to_owned()),
                None => settings.trusted_image(api, key).await,
            };
            let default = Settings::default().training.own_image;
            let image =
                trusted.as_deref().map_or(DumpImage::AnnotatedOr(&default), DumpImage::This);
            progress(0, pods.len());
            let mut all = pin!(api.stacks(&pods, image, AT_ONCE).await.enumerate());
            let mut grouping = Grouping::default();
            while let Some((index, pod)) = all.next().await {
                grouping.add(pod);
                progress(index + 1, pods.len());
            }
            Ok(WorkloadStacks::Ranks(grouping.finish()))
        }
        StackSource::Ray { head, job } => {
            let mut results = QueryResults::new();
            queries::settle(api, &mut results, |it| of_ray(&head, job.as_deref(), it).1).await;
            Ok(WorkloadStacks::Ray(of_ray(&head, job.as_deref(), &results).0))
        }
    }
}

impl WorkloadStacks {
    pub fn summary(&self) -> &str {
        match self {
            WorkloadStacks::Ranks(stacks) => &stacks.summary,
            WorkloadStacks::Ray(stacks) => &stacks.summary,
        }
    }

    pub fn missing(&self) -> &[String] {
        match self {
            WorkloadStacks::Ranks(stacks) => &stacks.missing,
            WorkloadStacks::Ray(stacks) => &stacks.missing,
        }
    }

    pub(crate) fn as_note(&self, workload: &Key) -> Finding {
        let clauses: Vec<_> = match self {
            WorkloadStacks::Ranks(stacks) => {
                stacks.groups.iter().map(|it| it.clause(true)).collect()
            }
            WorkloadStacks::Ray(stacks) => stacks.processes.iter().map(|it| it.clause()).collect(),
        };
        let missing = self.missing().iter().map(|missing| format!("missing {missing}"));
        note(workload.into(), self.summary(), missing.chain(clauses))
    }
}
