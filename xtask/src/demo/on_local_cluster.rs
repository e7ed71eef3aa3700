//! The demo on a cluster of its own, with the operator installed as in production.

use std::time::Duration;

use anyhow::Result;

use super::job::Job;
use crate::cluster::{Cluster, Mode};
use crate::image::operator::DevBuild;
use crate::image::workload::RAY;
use crate::{chart, paths};

pub fn run(name: &str, limit: Duration) -> Result<()> {
    let cluster = Cluster::named(name)?;
    let _only_demo = paths::lock(&format!("demo-{name}"))?;
    let operator = DevBuild::new(&paths::cache("operator")?.join(format!("demo-{name}")))?;
    let ray = RAY.archive()?;

    cluster.up(Mode::Full)?;
    let job = Job { kubectl: &|| cluster.command("kubectl") };
    let outcome = cluster
        .load(&ray, &[])
        .and_then(|()| chart::install(&cluster, &operator.archive))
        .and_then(|()| job.create_namespace())
        .and_then(|()| job.run(limit, || Ok(())));

    // The cluster stays up however that went, so say how to see why, and how to stop it.
    let kubectl = cluster.hint("kubectl");
    super::print_how_to_look_around(&kubectl);
    println!("  {kubectl} -n {} logs deployment/{}", chart::NAMESPACE, chart::RELEASE);
    println!("Stop the cluster:\n  {}", cluster.hint("down"));
    outcome
}
