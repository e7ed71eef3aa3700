//! Gives the API and end-to-end tests a fresh cluster each, and takes it down however they end.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Result, anyhow, ensure};

use super::suite::Suite;
use crate::cluster::{Cluster, Mode};
use crate::image::operator::{self, DevBuild};
use crate::image::workload::RAY;
use crate::process::Run;
use crate::{chart, crds, interrupt, paths, step};

pub struct Rig {
    api: Cluster,
    e2e: Cluster,
    operator: DevBuild,
    _only_user_of_the_name: File,
}

impl Rig {
    pub fn prepare(name: &str) -> Result<Self> {
        let (api, e2e) = (Cluster::named(&format!("{name}-api"))?, Cluster::named(&format!("{name}-e2e"))?);
        let lock = paths::lock(&format!("tests-{name}"))?;
        let operator = DevBuild::new(&paths::cache("operator")?.join(format!("tests-{name}")))?;
        Ok(Self { api, e2e, operator, _only_user_of_the_name: lock })
    }

    pub fn run_api(&self, suite: &Suite) -> Result<()> {
        let cluster = &self.api;
        with_fresh(cluster, Mode::ApiOnly, || {
            crds::create(|| cluster.command("kubectl"), &crds::yaml(&self.operator.binary)?)?;
            step("API tests");
            ensure!(suite.passes(self.command(cluster, suite)?)?, "API tests failed");
            Ok(())
        })
    }

    pub fn run_e2e(&self, suite: &Suite) -> Result<()> {
        let (cluster, ray) = (&self.e2e, RAY.archive()?);
        with_fresh(cluster, Mode::Full, || {
            cluster.load(&ray, &[])?;
            chart::install(cluster, &self.operator.archive)?;
            step("End-to-end tests");
            let mut command = self.command(cluster, suite)?;
            // A Ray head needs a whole core to start.
            if std::env::var_os("RUST_TEST_THREADS").is_none() {
                command.arg("--test-threads=2");
            }
            ensure!(suite.passes(command)?, "end-to-end tests failed");
            Ok(())
        })
    }

    fn command(&self, cluster: &Cluster, suite: &Suite) -> Result<Command> {
        let mut command = cluster.contained_command(&suite.program.path)?;
        command
            .env("HELIOSTAT_BIN", &self.operator.binary)
            .env("HELIOSTAT_ROOT", paths::checkout())
            .env("HELIOSTAT_CLUSTER_DIR", cluster.folder())
            .env("HELIOSTAT_IMAGE", operator::NAME);
        Ok(command)
    }
}

fn with_fresh(cluster: &Cluster, mode: Mode, work: impl FnOnce() -> Result<()>) -> Result<()> {
    // A run that was killed outright leaves its cluster up.
    cluster.down()?;
    cluster.up(mode)?;
    let outcome = work();
    if outcome.is_err()
        && !interrupt::requested()
        && let Err(error) = save_objects(cluster)
    {
        eprintln!("warning: cannot save the cluster's objects: {error:#}");
    }
    cluster.down_or_warn();
    outcome.map_err(|error| anyhow!("{error:#}; the logs are in {}", cluster.folder().join("log").display()))
}

fn save_objects(cluster: &Cluster) -> Result<()> {
    let kinds = "rayjobs,rayclusters,jobs,pods,services,events";
    let arguments = ["get", kinds, "--all-namespaces", "--output", "yaml", "--request-timeout", "20s"];
    let objects = cluster.command("kubectl")?.args(arguments).capture()?;
    Ok(fs::write(cluster.folder().join("log/objects.yaml"), objects)?)
}
