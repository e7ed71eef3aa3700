//! The commands that run in an MPI launcher's pod. They replace kubectl and the kubectl-delivery
//! image.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use client::Api;
use model::kind::{Key, Kind};
use model::object::View;
use model::view::Pod;

use crate::cluster::ClusterArgs;
use crate::output::print;

#[derive(clap::Args)]
pub struct PrepareArgs {
    /// Lines that each start with a pod's name
    hostfile: PathBuf,
    /// Where to put this program, under the name kubectl
    folder: PathBuf,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub struct ExecArgs {
    pod: String,
    #[arg(long, short)]
    container: Option<String>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn prepare(args: PrepareArgs) -> anyhow::Result<ExitCode> {
    let client = args.folder.join("kubectl");
    fs::copy(std::env::current_exe()?, &client)
        .with_context(|| format!("cannot write {}", client.display()))?;
    let api = args.cluster.connect().await?;
    // Read the hostfile on every iteration: the kubelet rewrites it when the job is scaled.
    let mut told = String::new();
    let mut ready = Vec::new();
    loop {
        let hostfile = fs::read_to_string(&args.hostfile)
            .with_context(|| format!("cannot read {}", args.hostfile.display()))?;
        let hosts = hostfile.lines().filter_map(|line| line.split_whitespace().next());
        let Some(next) = hosts
            .filter(|host| !host.ends_with("-launcher"))
            .find(|host| !ready.iter().any(|it| it == host))
        else {
            return print("The workers are ready.\n").map(|()| ExitCode::SUCCESS);
        };
        match obstacle(&api, next).await {
            None => ready.push(next.to_owned()),
            Some(obstacle) => {
                let line = format!("Waiting for pod {next}: {obstacle}\n");
                if line != told {
                    print(&line)?;
                    told = line;
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn obstacle(api: &Api, pod: &str) -> Option<String> {
    match api.get(&Key::new(Kind::POD, api.default_namespace(), pod)).await {
        Ok(pod)
            if Pod::of(&pod).is_some_and(|pod| pod.is_ready() && !pod.meta.is_terminating()) =>
        {
            None
        }
        Ok(_) => Some("it is not ready".to_owned()),
        Err(error) => Some(error.message),
    }
}

pub async fn exec(args: ExecArgs) -> anyhow::Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let code =
        api.exec_streaming(api.default_namespace(), &args.pod, args.container, &args.command).await;
    Ok(code.with_context(|| format!("cannot run a command in pod {}", args.pod))?.into())
}
