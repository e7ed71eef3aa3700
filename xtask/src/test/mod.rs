//! `cargo xtask test`: builds outside the clusters, and runs each layer of tests where it belongs.

mod on_cluster;
mod suite;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::on_cluster::Rig;
use self::suite::Suite;
use crate::{cargo, paths, step};

#[derive(clap::Args)]
pub struct Args {
    /// Also run the slow tests, which are marked #[ignore]
    #[arg(long)]
    all: bool,
    /// Run one layer
    #[arg(long, value_name = "LAYER")]
    only: Option<Layer>,
    /// Run only the tests with real Kueue: the one in this checkout, built to bin/manager
    #[arg(long, value_name = "FOLDER", conflicts_with = "only")]
    kueue: Option<PathBuf>,
    /// What the test clusters' names start with [default: derived from the checkout's path]
    #[arg(long, env = "HELIOSTAT_TEST_CLUSTER")]
    name: Option<String>,
    /// Run only tests whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layer {
    /// No cluster
    Pure,
    /// The binary against an API server
    Api,
    /// The chart, a kubelet and Ray
    E2e,
}

impl Layer {
    /// For the layers on a cluster, also the name of their Cargo target.
    fn name(self) -> &'static str {
        match self {
            Self::Pure => "pure",
            Self::Api => "api",
            Self::E2e => "e2e",
        }
    }

    fn of(program: &cargo::Executable) -> Self {
        let is_ours = program.package_folder == paths::checkout().join("tests");
        [Self::Api, Self::E2e]
            .into_iter()
            .find(|layer| is_ours && program.target == layer.name())
            .unwrap_or(Self::Pure)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let kueue = args.kueue.as_deref().map(kueue_checkout).transpose()?;
    let suites = suites(args)?;
    ensure!(!suites.is_empty(), "no test matches; a slow one needs --all");
    let of = |layer| suites.iter().filter(move |suite| Layer::of(&suite.program) == layer);

    let mut failed = Vec::new();
    for suite in of(Layer::Pure) {
        step(format!("Pure tests: {}", suite.program.target));
        if !suite.passes(Command::new(&suite.program.path))? {
            failed.push(suite.program.target.as_str());
        }
    }
    ensure!(failed.is_empty(), "pure tests failed in {}", failed.join(", "));

    if of(Layer::Api).chain(of(Layer::E2e)).next().is_some() {
        let started = Instant::now();
        let rig = Rig::prepare(&args.name.clone().unwrap_or_else(name_for_checkout))?;
        of(Layer::Api).try_for_each(|suite| rig.run_api(suite, kueue.as_deref()))?;
        of(Layer::E2e).try_for_each(|suite| rig.run_e2e(suite))?;
        step(format!("The tests on clusters took {} s", started.elapsed().as_secs()));
    }
    Ok(())
}

/// The test programs that have something to run.
fn suites(args: &Args) -> Result<Vec<Suite>> {
    step("Building the tests");
    let programs = match args.only {
        None | Some(Layer::Pure) => cargo::tests(&[])?,
        Some(layer) => cargo::tests(&["--test", layer.name()])?,
    };
    for layer in [Layer::Api, Layer::E2e]
        .into_iter()
        .filter(|layer| args.only.is_none_or(|only| only == *layer))
    {
        // Cargo does not discover these test targets, so fail instead of silently skipping a layer.
        let source = format!("tests/{}/main.rs", layer.name());
        let is_built = programs.iter().any(|program| Layer::of(program) == layer);
        ensure!(
            is_built || !paths::checkout().join(&source).exists(),
            "{source} needs a [[test]] in tests/Cargo.toml"
        );
    }
    let wanted = programs
        .into_iter()
        .filter(|program| args.only.is_none_or(|layer| layer == Layer::of(program)));
    wanted.filter_map(|program| Suite::select(program, args).transpose()).collect()
}

fn kueue_checkout(folder: &Path) -> Result<PathBuf> {
    let manager = folder.join("bin/manager");
    ensure!(manager.exists(), "{} does not exist; build Kueue first", manager.display());
    folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))
}

fn name_for_checkout() -> String {
    format!("test-{}", paths::short_hash(paths::checkout().as_os_str().as_bytes()))
}
