//! `heliostat crds`

use anyhow::Context;

use crate::cluster::ClusterArgs;
use crate::kinds::{Kinds, is_among};
use crate::output::print;
use crate::render::{Format, print_objects};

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
    let enabled = workloads::all().filter(|workload| !is_among(&args.disable, workload.kind()));
    if !args.apply {
        return print_objects(
            &enabled.map(|workload| workload.crd()).collect::<Vec<_>>(),
            Format::Yaml,
        );
    }
    let api = args.cluster.connect().await?;
    for workload in enabled {
        let (kind, name) = (workload.kind(), workload.kind().resource());
        if client::crds::is_owned_by_mpi_operator(&api, kind)
            .await
            .with_context(|| format!("cannot read the CRD {name}"))?
        {
            print(&format!(
                "{name} left alone: it is the MPI Operator's, so Heliostat cannot serve MPIJob\n"
            ))?;
            continue;
        }
        client::crds::apply(&api, kind, &workload.crd())
            .await
            .with_context(|| format!("cannot apply the CRD {name}"))?;
        print(&format!("{name} applied\n"))?;
    }
    Ok(())
}
