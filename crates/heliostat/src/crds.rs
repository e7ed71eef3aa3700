//! `heliostat crds`

use std::io::{ErrorKind, Write};

use anyhow::Context;

use crate::cluster::ClusterArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Create or upgrade them in the cluster, and wait until they are served
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let crds = model::crd::all();
    if !args.apply {
        let documents = crds.iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(crd)?)));
        return print(&documents.collect::<anyhow::Result<String>>()?);
    }
    let api = args.cluster.connect().await?;
    for crd in &crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        connect::crds::apply(&api, crd).await.with_context(|| format!("cannot apply the CRD {name}"))?;
        print(&format!("{name} applied\n"))?;
    }
    Ok(())
}

/// A reader that stops early, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(()),
    }
}
