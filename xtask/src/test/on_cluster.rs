//! Runs the API tests and the end-to-end tests on a fresh cluster each, and always stops it.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::suite::Suite;
use crate::cluster::{Cluster, Mode};
use crate::image::frameworks;
use crate::image::operator::{self, DevBuild};
use crate::image::workload::{RAY, Recipe};
use crate::process::Run;
use crate::{chart, crds, host, interrupt, paths, step, tools};

pub struct Rig {
    api: Cluster,
    e2e: Cluster,
    operator: DevBuild,
    _only_user_of_the_name: File,
}

impl Rig {
    pub fn prepare(name: &str) -> Result<Self> {
        let (api, e2e) =
            (Cluster::named(&format!("{name}-api"))?, Cluster::named(&format!("{name}-e2e"))?);
        let lock = paths::lock(&format!("tests-{name}"))?;
        let operator = DevBuild::new(&paths::cache("operator")?.join(format!("tests-{name}")))?;
        Ok(Self { api, e2e, operator, _only_user_of_the_name: lock })
    }

    pub fn run_api(&self, suite: &Suite, kueue: Option<&Path>) -> Result<()> {
        let cluster = &self.api;
        with_fresh(cluster, Mode::ApiOnly, || {
            crds::create(|| cluster.command("kubectl"), &crds::yaml(&self.operator.binary)?)?;
            step("API tests");
            // Argo CD's interpreter implements Lua 5.1.
            host::install_missing(&[("lua5.1", "lua5.1")])?;
            let mut command = self.command(cluster, suite)?;
            command.env("HELIOSTAT_PROMTOOL", tools::promtool()?);
            command.envs(kueue.map(|folder| ("HELIOSTAT_KUEUE", folder)));
            // These tests mostly wait.
            set_threads(&mut command, 4);
            ensure!(suite.passes(command)?, "API tests failed");
            Ok(())
        })
    }

    pub fn run_e2e(&self, suite: &Suite) -> Result<()> {
        let cluster = &self.e2e;
        let archives = images_for(&suite.tests).map(Recipe::archive).collect::<Result<Vec<_>>>()?;
        with_fresh(cluster, Mode::Full, || {
            archives.iter().try_for_each(|archive| cluster.load(archive, &[]))?;
            chart::install(cluster, &self.operator.archive)?;
            step("End-to-end tests");
            let mut command = self.command(cluster, suite)?;
            // A Ray head needs a whole core to start.
            set_threads(&mut command, 2);
            ensure!(suite.passes(command)?, "end-to-end tests failed");
            Ok(())
        })
    }

    fn command(&self, cluster: &Cluster, suite: &Suite) -> Result<Command> {
        let mut command = cluster.harness_command(&suite.program.path, &self.operator.binary)?;
        command.env("HELIOSTAT_IMAGE", operator::NAME);
        if has_module(&suite.tests, "browser") {
            host::install_missing(&[
                ("chromium", "chromium"),
                ("chromedriver", "chromium-driver"),
            ])?;
        }
        if has_module(&suite.tests, "bucket") {
            command.env("HELIOSTAT_WEED", tools::seaweedfs()?);
        }
        Ok(command)
    }
}

fn set_threads(command: &mut Command, threads: u8) {
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        command.arg(format!("--test-threads={threads}"));
    }
}

/// The images that these tests need. A framework's image is loaded if a test's module is named
/// after it, and Ray's if any test is outside `training`.
fn images_for(tests: &[String]) -> impl Iterator<Item = &'static Recipe> {
    let is_named = |recipe: &&Recipe| has_module(tests, recipe.id);
    let ray = tests.iter().any(|test| !test.starts_with("training::")).then_some(&RAY);
    ray.into_iter().chain(frameworks::ALL.into_iter().filter(is_named))
}

fn has_module(tests: &[String], name: &str) -> bool {
    tests.iter().any(|test| test.split("::").any(|module| module == name))
}

fn with_fresh(cluster: &Cluster, mode: Mode, work: impl FnOnce() -> Result<()>) -> Result<()> {
    cluster.while_fresh(mode, || {
        let outcome = work();
        if outcome.is_err()
            && !interrupt::requested()
            && let Err(error) = save_objects(cluster)
        {
            eprintln!("warning: cannot save the cluster's objects: {error:#}");
        }
        outcome
    })
}

fn save_objects(cluster: &Cluster) -> Result<()> {
    let kinds = "rayjobs,rayclusters,pytorchjobs,runs,jobs,pods,services,events";
    let arguments =
        ["get", kinds, "--all-namespaces", "--output", "yaml", "--request-timeout", "20s"];
    let objects = cluster.command("kubectl")?.args(arguments).capture()?;
    Ok(fs::write(cluster.folder().join("log/objects.yaml"), objects)?)
}
