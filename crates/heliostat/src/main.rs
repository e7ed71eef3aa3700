//! The `heliostat` command: one module for each subcommand.

mod check;
mod cluster;
mod crds;
mod doctor;
mod explain;
mod inquirer;
mod launcher;
mod manifests;
mod operator;
mod render;
mod report;
mod trial;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs Ray and distributed training on Kubernetes.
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
    /// Say why workloads are stuck, and what is wrong with the installation
    Doctor(doctor::Args),
    /// Find the faults in manifests before they are applied
    Check(check::Args),
    /// Print the children that the operator would create from manifests
    Render(render::Args),
    /// Print what a diagnosis code means
    Explain(explain::Args),
    /// Install the exec client in an MPI launcher's pod, and wait for its workers
    #[command(hide = true)]
    PrepareLauncher(launcher::PrepareArgs),
    /// Run a command in a pod, as `kubectl exec` does
    #[command(hide = true)]
    Exec(launcher::ExecArgs),
}

// Two threads, whatever the node has: passes wait for the API server, and each thread costs memory.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let result = match Cli::parse_from(operator::with_double_dashes(std::env::args_os())).command {
        Command::Operator(args) => operator::run(*args).await.map(|()| ExitCode::SUCCESS),
        Command::Crds(args) => crds::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Doctor(args) => doctor::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Render(args) => render::run(args),
        Command::PrepareLauncher(args) => launcher::prepare(args).await,
        Command::Exec(args) => launcher::exec(args).await,
        Command::Explain(args) => explain::run(args).map(|()| ExitCode::SUCCESS),
    };
    match result {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {}", model::text::lines(&format!("{error:#}"), 2 * model::text::QUOTE_LIMIT));
            ExitCode::from(2)
        }
    }
}
