//! `heliostat crds`

use anyhow::Context;
use model::kind::Kind;

use crate::cluster::ClusterArgs;
use crate::kinds::{Kinds, is_among};
use crate::render::{Format, print_objects};
use crate::report::print;

#[derive(clap::Args)]
pub struct Args {
    /// Create or upgrade them in the cluster, and wait until they are served
    #[arg(long)]
    apply: bool,
    /// Leave out these kinds, separated by commas; `ray` and `training` each stand for a family
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    disable: Vec<Kinds>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut crds = model::crd::all();
    let disabled = Kind::ALL.into_iter().filter(|kind| is_among(&args.disable, *kind));
    disabled.for_each(|kind| crds.retain(|crd| crd["spec"]["names"]["kind"] != kind.name()));
    if !args.apply {
        return print_objects(&crds, Format::Yaml);
    }
    let api = args.cluster.connect().await?;
    for crd in &crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        if client::crds::is_mpi_operators(&api, crd).await.with_context(|| format!("cannot read the CRD {name}"))? {
            print(&format!("{name} left alone: it is the MPI Operator's, so Heliostat cannot serve MPIJob\n"))?;
            continue;
        }
        client::crds::apply(&api, crd).await.with_context(|| format!("cannot apply the CRD {name}"))?;
        print(&format!("{name} applied\n"))?;
    }
    Ok(())
}
