//! The demo on a cluster of its own, with the operator installed as in production.

use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};

use super::example::Example;
use super::fault::{self, Fault};
use super::job::Job;
use super::{NAMESPACE, node_loss};
use crate::cluster::{self, Cluster, Mode};
use crate::image::operator::DevBuild;
use crate::process::Run;
use crate::{chart, host, paths, step};

pub fn run(name: &str, example: &Example, fault: Option<Fault>, limit: Duration) -> Result<()> {
    cluster::check_name(name)?;
    host::require_debian_root()?;
    let _only_demo = paths::lock(&format!("demo-{name}"))?;
    let breaks_node = fault == Some(Fault::Node);
    let (operator, cluster) = prepare(name, example, breaks_node)?;
    let job = Job { example, kubectl: &|| cluster.command("kubectl") };
    let outcome = chart::install(&cluster, &operator.archive)
        .and_then(|()| job.create_namespace())
        .and_then(|()| job.remove_earlier())
        .and_then(|()| fault::arrange(fault, &cluster, &job))
        .and_then(|()| match fault {
            Some(Fault::Node) => node_loss::run(&cluster, &job, limit),
            Some(Fault::Hang) => job
                .run_into(Fault::Hang, limit)
                .and_then(|()| show_stacks(&cluster, &operator, example)),
            Some(fault) => {
                job.run_into(fault, limit).and_then(|()| show_doctor(&cluster, &operator))
            }
            None if example.kind == "RayService" => super::serve::run(&cluster, &job, limit),
            None => job.run(limit, || Ok(())),
        });

    // The cluster stays up after success or failure, so print how to inspect it and how to stop it.
    let kubectl = cluster.hint("kubectl");
    super::print_how_to_look_around(&kubectl, example);
    println!("  {kubectl} -n {} logs deployment/{}", chart::NAMESPACE, chart::RELEASE);
    if breaks_node {
        println!("Boot the lost node again:\n  {}", cluster.hint("node add NAME"));
    } else if fault.is_some() {
        println!("The fault stays until the next `cargo xtask demo`.");
    }
    println!("Stop the cluster:\n  {}", cluster.hint("down"));
    outcome
}

/// The compiler keeps the processors busy while the rest waits for downloads and disks.
fn prepare(name: &str, example: &Example, breaks_node: bool) -> Result<(DevBuild, Cluster)> {
    thread::scope(|scope| {
        let operator = scope.spawn(|| {
            let folder = paths::cache("operator")?.join(format!("demo-{name}"));
            DevBuild::new(&folder).inspect(|_| step("The operator is built"))
        });
        let cluster = start_cluster(name, example, breaks_node);
        match &cluster {
            _ if operator.is_finished() => {}
            Ok(_) => step("Waiting for the operator's build"),
            Err(error) => step(format!("Stopping after the operator's build: {error:#}")),
        }
        let operator = operator.join().map_err(|_| anyhow!("the operator's build panicked"))?;
        let cluster = cluster?;
        Ok((operator.map_err(|error| with_way_to_stop(error, &cluster))?, cluster))
    })
}

fn start_cluster(name: &str, example: &Example, breaks_node: bool) -> Result<Cluster> {
    let (cluster, image) = (Cluster::named(name)?, example.image.archive()?);
    cluster.up(Mode::Full)?;
    (if breaks_node { node_loss::remove_nodes(&cluster) } else { Ok(()) })
        .and_then(|()| cluster.load(&image, &[]))
        .map_err(|error| with_way_to_stop(error, &cluster))?;
    Ok(cluster)
}

fn with_way_to_stop(error: Error, cluster: &Cluster) -> Error {
    anyhow!("{error:#}\nThe cluster is still up. To stop it, run `{}`", cluster.hint("down"))
}

fn show_stacks(cluster: &Cluster, operator: &DevBuild, example: &Example) -> Result<()> {
    let job = format!("{}/{}", example.kind.to_lowercase(), example.name);
    step(format!("heliostat stacks {job} -n {NAMESPACE}"));
    cluster.command(&operator.binary)?.args(["stacks", &job, "-n", NAMESPACE]).run()
}

fn show_doctor(cluster: &Cluster, operator: &DevBuild) -> Result<()> {
    step(format!("heliostat doctor -n {NAMESPACE}"));
    let status =
        cluster.command(&operator.binary)?.args(["doctor", "-n", NAMESPACE]).start()?.wait()?;
    ensure!(status.code() == Some(1), "doctor did not find the fault ({status})");
    Ok(())
}
