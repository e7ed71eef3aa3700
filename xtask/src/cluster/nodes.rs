//! Nodes beyond the first, and their faults. `lab/nodes.sh` does the work, for the tests too.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::{Cluster, Mode};
use crate::paths;
use crate::process::Run;

#[derive(Clone, Copy, ValueEnum)]
pub enum NodeAction {
    /// Join the node, or boot it again after a crash
    Add,
    /// Cut its power
    Crash,
    /// Cut it off the network, while its pods run on
    Cut,
    /// Connect it again
    Heal,
    /// Stop it, and delete its Node, its pods and its files
    Remove,
}

impl Cluster {
    pub fn node(&self, action: NodeAction, name: &str) -> Result<()> {
        ensure!(
            self.mode() != Some(Mode::ApiOnly),
            "cluster {} is api-only, so it cannot have nodes",
            self.name
        );
        let action = action.to_possible_value().context("an action with no name")?;
        let output = self.nodes_script()?.args([action.get_name(), name]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }

    /// Gives the running nodes the images that only node1 has.
    pub(super) fn share_images(&self) -> Result<()> {
        if self.folder.join("nodes").exists() {
            self.nodes_script()?.arg("share-images").run()?;
        }
        Ok(())
    }

    fn nodes_script(&self) -> Result<Command> {
        let mut command = self.contained_command("bash")?;
        command.arg(paths::lab_script("nodes.sh"));
        Ok(command)
    }
}
