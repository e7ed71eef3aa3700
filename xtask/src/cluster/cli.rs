//! `cargo xtask cluster`.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::nodes::NodeAction;
use super::{Cluster, DEFAULT_NAME, Mode};
use crate::image::workload;

#[derive(clap::Args)]
pub struct Args {
    /// Which cluster; several can run side by side
    #[arg(long, env = "HELIOSTAT_CLUSTER", default_value = DEFAULT_NAME, global = true)]
    name: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the cluster
    Up {
        /// No node: pods are stored, never run
        #[arg(long)]
        api_only: bool,
    },
    /// End the cluster; its logs and loaded images stay
    Down,
    /// Load an image
    Load {
        /// `ray`, a training framework such as `pytorch`, or the path of an image archive
        image: String,
        /// More names for it, such as rayproject/ray:2.55.0
        aliases: Vec<String>,
    },
    /// Add a further node, or break one
    Node {
        action: NodeAction,
        /// From node2 to node63
        #[arg(value_name = "NAME")]
        node: String,
    },
    /// Print the folder that holds admin.conf and log/
    Dir,
    /// Run kubectl against the cluster
    #[command(disable_help_flag = true)]
    Kubectl(Arguments),
    /// Run helm against the cluster
    #[command(disable_help_flag = true)]
    Helm(Arguments),
    /// Run a command on the node's network, with KUBECONFIG and cluster DNS
    Run {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

#[derive(clap::Args)]
struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let cluster = Cluster::named(&args.name)?;
    match args.action {
        Action::Up { api_only } => cluster.up(if api_only { Mode::ApiOnly } else { Mode::Full }),
        Action::Down => cluster.down(),
        Action::Load { image, aliases } => cluster.load(&archive_of(&image)?, &aliases),
        Action::Node { action, node } => cluster.node(action, &node),
        Action::Dir => {
            println!("{}", cluster.folder().display());
            Ok(())
        }
        Action::Kubectl(Arguments { arguments }) => exec(&cluster, "kubectl".as_ref(), &arguments),
        Action::Helm(Arguments { arguments }) => exec(&cluster, "helm".as_ref(), &arguments),
        Action::Run { command } => {
            let (program, arguments) = command.split_first().context("name a command to run")?;
            exec(&cluster, program, arguments)
        }
    }
}

fn archive_of(image: &str) -> Result<PathBuf> {
    if let Some(recipe) = workload::all().find(|recipe| recipe.id == image) {
        return recipe.archive();
    }
    let known = workload::all().map(|recipe| recipe.id).collect::<Vec<_>>().join(", ");
    ensure!(Path::new(image).is_file(), "{image} is neither a file nor one of: {known}");
    Ok(image.into())
}

/// Replaces this process with `program`, which then gets the signals and sets the exit code.
fn exec(cluster: &Cluster, program: &OsStr, arguments: &[OsString]) -> Result<()> {
    Err(cluster.command(program)?.args(arguments).exec())
        .context("cannot start nsenter; install util-linux")
}
