//! `cargo xtask demo`: sets up the operator, runs one example job and shows its result.

mod example;
mod fault;
mod job;
mod node_loss;
mod on_context;
mod on_local_cluster;
mod progress;
mod serve;
mod upstream_operators;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;

use self::example::{Choice, Example, HANGING, RESUMABLE};
use self::fault::Fault;

const NAMESPACE: &str = "heliostat-demo";

#[derive(clap::Args)]
pub struct Args {
    /// What to run
    #[arg(default_value = "ray")]
    example: Choice,
    /// Use this context of your kubeconfig, with the operator as a local process; needs no root
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// Put a fault in the job's way, and show its diagnosis or its recovery
    #[arg(long = "break", value_name = "FAULT", conflicts_with = "context")]
    fault: Option<Fault>,
    /// Which local cluster to start or reuse
    #[arg(long, env = "HELIOSTAT_CLUSTER", default_value = crate::cluster::DEFAULT_NAME)]
    name: String,
    /// How long the job may take, image pulls included
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    timeout: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let limit = Duration::from_secs(args.timeout);
    ensure!(
        args.context.is_none() || !matches!(args.example, Choice::Serve | Choice::Trainjob),
        "this example needs the local cluster"
    );
    let example = match (args.example, args.fault) {
        (Choice::Pytorch, Some(Fault::Node)) => &RESUMABLE,
        (Choice::Pytorch, Some(Fault::Hang)) => &HANGING,
        (_, Some(Fault::Node | Fault::Hang)) => {
            bail!("this fault works with the PyTorch example alone")
        }
        (choice, None) | (choice @ Choice::Ray, _) => choice.example(),
        _ => bail!("this fault works with the Ray example alone"),
    };
    match &args.context {
        Some(context) => on_context::run(context, example, limit),
        None => on_local_cluster::run(&args.name, example, args.fault, limit),
    }
}

/// `kubectl` is how the user calls kubectl for the demo's cluster.
fn print_how_to_look_around(kubectl: &str, Example { kind, name, log, .. }: &Example) {
    println!("\nLook around:");
    let kind = kind.to_lowercase();
    for action in
        [format!("get {kind}s,pods"), format!("describe {kind} {name}"), format!("logs {log}")]
    {
        println!("  {kubectl} -n {NAMESPACE} {action}");
    }
}
