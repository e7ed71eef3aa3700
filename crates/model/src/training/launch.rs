//! Launchers, which start the ranks inside idle workers, as in MPI.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Role;

/// Keeps a hostfile of full DNS names within the size of a ConfigMap.
pub const MOST_HOSTS: i64 = 5_000;
pub const ROOTS_SSH_FOLDER: &str = "/root/.ssh";

/// How the launcher reaches the workers.
#[derive(Clone, Copy, PartialEq)]
pub enum RemoteShell {
    /// Kubernetes' `exec` API.
    Exec,
    Ssh,
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub slots: i32,
    /// The container to exec into. Empty for the pod's default container.
    pub container: &'a str,
    pub ssh: Option<Ssh<'a>>,
}

#[derive(Clone, Copy)]
pub struct Ssh<'a> {
    pub implementation: Implementation,
    pub key_folder: &'a str,
    pub is_launcher_a_worker: bool,
    /// Whether the launcher is created only once the workers are ready.
    pub waits_for_workers: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Implementation {
    #[default]
    #[serde(rename = "OpenMPI")]
    OpenMpi,
    Intel,
    #[serde(rename = "MPICH")]
    Mpich,
}

impl Launch<'_> {
    /// Whether the launcher is in the hostfile, and so runs ranks too.
    pub fn is_host(&self, launcher: &Role) -> bool {
        self.ssh.map_or_else(|| launcher.has_gpu(), |ssh| ssh.is_launcher_a_worker)
    }
}
