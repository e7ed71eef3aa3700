//! `cargo xtask demo`: one RayJob, from nothing to its result.

mod fault;
mod job;
mod on_context;
mod on_local_cluster;
mod progress;
mod rivals;

use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

const NAMESPACE: &str = "heliostat-demo";

#[derive(clap::Args)]
pub struct Args {
    /// Use this context of your kubeconfig, with the operator as a local process; needs no root
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// Put a fault in the job's way, and show its diagnosis
    #[arg(long = "break", value_name = "FAULT", conflicts_with = "context")]
    fault: Option<fault::Fault>,
    /// Which local cluster to start or reuse
    #[arg(long, env = "HELIOSTAT_CLUSTER", default_value = crate::cluster::DEFAULT_NAME)]
    name: String,
    /// How long the job may take, image pulls included
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    timeout: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let limit = Duration::from_secs(args.timeout);
    match &args.context {
        Some(context) => on_context::run(context, limit),
        None => on_local_cluster::run(&args.name, args.fault, limit),
    }
}

/// `kubectl` is how the user calls kubectl for the demo's cluster.
fn print_how_to_look_around(kubectl: &str) {
    println!("\nLook around:");
    for action in
        ["get rayjobs,rayclusters,pods", &format!("describe rayjob {}", job::NAME), &format!("logs job/{}", job::NAME)]
    {
        println!("  {kubectl} -n {NAMESPACE} {action}");
    }
}
