//! Development tasks, run as `cargo xtask`. CONTRIBUTING.md describes them.

mod bench;
mod cargo;
mod chart;
mod cluster;
mod crds;
mod demo;
mod dist;
mod generate;
mod host;
mod image;
mod interrupt;
mod paths;
mod process;
mod test;
mod tools;

use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;

/// Heliostat's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run an example job on real Ray or PyTorch, on a local cluster or on yours
    Demo(demo::Args),
    /// Run the pure, API and end-to-end tests
    Test(test::Args),
    /// Measure speed and memory, beside other operators if you have them
    Bench(bench::Args),
    /// Start, use and stop a local Kubernetes cluster
    Cluster(cluster::cli::Args),
    /// Build the operator's image, without Docker
    Image(image::operator::Args),
    /// Build the files of a release
    Dist(dist::Args),
    /// Rewrite the generated files
    Generate(generate::Args),
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if interrupt::requested() => {
            eprintln!("interrupted");
            ExitCode::from(130)
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    interrupt::catch_signals()?;
    match task {
        Task::Demo(args) => demo::run(&args),
        Task::Test(args) => test::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Cluster(args) => cluster::cli::run(args),
        Task::Image(args) => image::operator::run(&args),
        Task::Dist(args) => dist::run(&args),
        Task::Generate(args) => generate::run(&args),
    }
}

/// Announces a step. Standard output is left to results.
fn step(what: impl std::fmt::Display) {
    static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("==> [{} s] {what}", BEGAN.elapsed().as_secs());
}
