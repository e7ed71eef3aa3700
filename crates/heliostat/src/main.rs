//! The `heliostat` command: one module for each subcommand.

mod cluster;
mod crds;
mod operator;
#[allow(dead_code)]
mod report;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs Ray clusters and jobs on Kubernetes.
#[derive(Parser)]
#[command(name = "heliostat", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator, in a pod or against a kubeconfig
    Operator(Box<operator::Args>),
    /// Print the CustomResourceDefinitions, or install them
    Crds(crds::Args),
}

// Two threads, whatever the node has: passes wait for the API server, and each thread costs memory.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let result = match Cli::parse_from(operator::with_double_dashes(std::env::args_os())).command {
        Command::Operator(args) => operator::run(*args).await.map(|()| ExitCode::SUCCESS),
        Command::Crds(args) => crds::run(args).await.map(|()| ExitCode::SUCCESS),
    };
    match result {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
