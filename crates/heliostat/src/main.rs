//! The `heliostat` command: one module for each subcommand.

mod cancel;
mod check;
mod cluster;
mod completions;
mod convert;
mod crds;
mod doctor;
mod explain;
mod files;
mod history;
mod kinds;
mod launcher;
mod logs;
mod operator;
mod output;
mod pages;
mod past;
mod render;
mod report;
mod run;
mod shell;
mod stacks;
mod status;
mod wait;

use std::io::{self, ErrorKind};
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
    /// Run a command on the cluster, with the code in this folder
    Run(Box<run::Args>),
    /// Wait for jobs to end, or for other workloads to be ready
    Wait(wait::Args),
    /// Stop a job, and keep its record and logs
    Cancel(cancel::Args),
    /// Start a new job with the spec and the code of another
    Rerun(run::RerunArgs),
    /// Open a shell in one of a workload's pods
    Shell(shell::Args),
    /// Run the operator, in a pod or against a kubeconfig
    Operator(Box<operator::Args>),
    /// Print the CustomResourceDefinitions, or install them
    Crds(crds::Args),
    /// List the workloads, or show one with its pods, endpoints and diagnosis
    Status(status::Args),
    /// Print the log of a job's driver, or of all of a workload's pods
    Logs(logs::Args),
    /// List past runs, or show where one's time went
    History(history::Args),
    /// Serve a web page with all workloads and past runs, on this computer
    Ui(pages::UiArgs),
    /// Open Ray's dashboard for a RayJob, a RayCluster or a RayService
    Dashboard(pages::DashboardArgs),
    /// Show where each rank of a running job is, with the odd one first
    Stacks(stacks::Args),
    /// Say why workloads are stuck, and what is wrong with the installation
    Doctor(doctor::Args),
    /// Find the faults in manifests before they are applied
    Check(check::Args),
    /// Print the children that the operator would create from manifests
    Render(render::Args),
    /// Rewrite older Ray manifests as ray.io/v1, and training jobs as TrainJobs
    Convert(convert::Args),
    /// Print what a diagnosis code means
    Explain(explain::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
    /// Print the kinds of workload and their permissions, for the chart
    #[command(hide = true)]
    Kinds,
    /// Install the exec client in an MPI launcher's pod, and wait for its workers
    #[command(hide = true)]
    PrepareLauncher(launcher::PrepareArgs),
    /// Run a command in a pod, as `kubectl exec` does
    #[command(hide = true)]
    Exec(launcher::ExecArgs),
    /// Print the stacks of the other processes in this PID namespace
    #[command(hide = true)]
    DumpStacks(stacks::DumpArgs),
}

// Two threads on any node: reconciles mostly wait for the API server, and each thread costs memory.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let result = match Cli::parse_from(operator::with_double_dashes(std::env::args_os())).command {
        Command::Run(args) => run::run(*args).await,
        Command::Wait(args) => wait::run(args).await,
        Command::Cancel(args) => cancel::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Rerun(args) => run::rerun(args).await,
        Command::Shell(args) => shell::run(args).await,
        Command::Operator(args) => operator::run(*args).await.map(|()| ExitCode::SUCCESS),
        Command::Crds(args) => crds::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Status(args) => unless_pipe_closed(status::run(args).await),
        Command::Logs(args) => unless_pipe_closed(logs::run(args).await),
        Command::History(args) => history::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Ui(args) => pages::ui(args).await.map(|()| ExitCode::SUCCESS),
        Command::Dashboard(args) => pages::dashboard(args).await.map(|()| ExitCode::SUCCESS),
        Command::Stacks(args) => stacks::run(args).await,
        Command::DumpStacks(args) => stacks::dump(args),
        Command::Convert(args) => convert::run(args),
        Command::Completions(args) => completions::run(args).map(|()| ExitCode::SUCCESS),
        Command::Doctor(args) => doctor::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Render(args) => render::run(args).await,
        Command::Kinds => kinds::run().map(|()| ExitCode::SUCCESS),
        Command::PrepareLauncher(args) => launcher::prepare(args).await,
        Command::Exec(args) => launcher::exec(args).await,
        Command::Explain(args) => explain::run(args).map(|()| ExitCode::SUCCESS),
    };
    match result {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {}", text::lines(&format!("{error:#}"), 2 * text::QUOTE_LIMIT));
            ExitCode::from(2)
        }
    }
}

/// Treats a broken pipe as success, as when the output is piped to `head`.
fn unless_pipe_closed(result: anyhow::Result<()>) -> anyhow::Result<ExitCode> {
    match result {
        Err(error) if error.downcast_ref().map(io::Error::kind) != Some(ErrorKind::BrokenPipe) => {
            Err(error)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
