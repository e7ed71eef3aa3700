//! `heliostat status`

mod table;
#[cfg(test)]
mod tests;

use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use anyhow::Context;
use inspect::WorkloadRef;
use inspect::status::{Scope, StatusReader};
use jiff::Timestamp;

use crate::cluster::{ClusterArgs, ScopeArgs};
use crate::output::{Format, print};

/// The minimum interval between redraws, so that a burst of changes causes only one.
const FRAME: Duration = Duration::from_millis(200);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    /// One workload, such as rayjob/train [default: all in the namespace]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    workload: Option<WorkloadRef>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Print it again after each change
    #[arg(short, long)]
    watch: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let api = args.cluster.connect().await?;
    let scope = match &args.workload {
        Some(named) => Scope::One(named.resolve(&api).await.key(args.scope.one.resolve(&api))),
        None => Scope::All(args.scope.resolve(&api)),
    };
    let mut reader = StatusReader::open(api, scope).await?;
    match args.output {
        _ if args.watch => watch(reader, args.output).await,
        Format::Text => print(&table::of(&reader.read().await, &reader.scope, Timestamp::now())),
        Format::Json => print(&(serde_json::to_string_pretty(&reader.read().await)? + "\n")),
    }
}

/// On a terminal, redraws the screen on each change and as ages advance. Otherwise prints one
/// status for each change.
async fn watch(mut reader: StatusReader, format: Format) -> anyhow::Result<()> {
    let redraws = format == Format::Text && stdout().is_terminal();
    let mut shown = None;
    loop {
        let status = reader.read().await;
        let scope = &reader.scope;
        if redraws || shown.as_ref() != Some(&status) {
            let frame = match format {
                Format::Json => serde_json::to_string(&status)? + "\n",
                Format::Text if redraws => {
                    CLEAR_SCREEN.to_owned() + &table::of(&status, scope, Timestamp::now())
                }
                Format::Text => table::of(&status, scope, Timestamp::now()) + "\n",
            };
            stdout().write_all(frame.as_bytes()).context("cannot write the output")?;
        }
        shown = Some(status);
        tokio::time::sleep(FRAME).await;
        tokio::select! {
            () = reader.live.changed() => {}
            () = tokio::time::sleep(5 * FRAME), if redraws => {}
        }
    }
}
