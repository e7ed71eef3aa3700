use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Mpi;
use super::mpi::discovers_hosts;
use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::keys::MPI_OPERATOR;
use crate::training::launch::{
    Implementation, Launch, MOST_HOSTS, ROOTS_SSH_FOLDER, RemoteShell, Ssh,
};
use crate::training::spec::{ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::training::{Duty, Facts, Framework, LAUNCHER, Layout, Rank, Role, WORKER};
use crate::workload::Violations;

const AT_STARTUP: &str = "AtStartup";

/// An MPI program, which a launcher starts in the workers over SSH.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MpiV2 {
    /// The pods of each role: one Launcher, and any number of Worker.
    #[serde(deserialize_with = "roles")]
    mpi_replica_specs: ReplicaSpecs,
    #[serde(default = "default_policy", deserialize_with = "policy")]
    run_policy: RunPolicy,
    /// Each host's slots in the hostfile.
    #[schemars(extend("default" = 1))]
    slots_per_worker: Option<i32>,
    /// Decides the hostfile's format and the launcher's variables.
    #[serde(default)]
    #[schemars(extend("default" = "OpenMPI"))]
    mpi_implementation: Implementation,
    /// Where every pod gets the job's SSH key.
    #[serde(default)]
    #[schemars(extend("default" = ROOTS_SSH_FOLDER))]
    ssh_auth_mount_path: String,
    /// Puts the launcher first in the hostfile, so that it runs ranks too.
    #[serde(default)]
    #[schemars(extend("default" = false))]
    run_launcher_as_worker: bool,
    /// When the launcher's pod is created: AtStartup, or WaitForWorkersReady.
    #[serde(default)]
    #[schemars(extend("default" = AT_STARTUP))]
    launcher_creation_policy: String,
}

impl MpiV2 {
    /// That of a Kubernetes Job, to which the MPI Operator leaves the launcher's retries.
    pub const DEFAULT_BACKOFF_LIMIT: i32 = 6;
}

/// A Job retries its pod under either of its restart policies.
fn roles<'de, D: Deserializer<'de>>(input: D) -> Result<ReplicaSpecs, D::Error> {
    let mut roles = ReplicaSpecs::deserialize(input)?;
    if let Some(launcher) = roles.get_mut(LAUNCHER)
        && launcher.restart_policy != RestartPolicy::ExitCode
    {
        launcher.restart_policy = RestartPolicy::OnFailure;
    }
    Ok(roles)
}

fn default_policy() -> RunPolicy {
    RunPolicy { backoff_limit: Some(MpiV2::DEFAULT_BACKOFF_LIMIT), ..RunPolicy::default() }
}

fn policy<'de, D: Deserializer<'de>>(input: D) -> Result<RunPolicy, D::Error> {
    let mut policy = RunPolicy::deserialize(input)?;
    policy.backoff_limit.get_or_insert(MpiV2::DEFAULT_BACKOFF_LIMIT);
    Ok(policy)
}

impl Framework for MpiV2 {
    const FACTS: Facts = Facts { kind: Kind::MPI_JOB_V2, ..Mpi::FACTS };
    const LEADERS: &[&str] = &[LAUNCHER];
    const REMOTE_SHELL: Option<RemoteShell> = Some(RemoteShell::Ssh);
    const MANAGER: &str = "kubeflow.org/mpi-operator";

    fn operator_name() -> String {
        MPI_OPERATOR.to_owned()
    }

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.mpi_replica_specs, &self.run_policy)
    }

    /// None: the launcher passes each rank its environment.
    fn env(&self, _: &Layout, _: Rank, _: &str) -> Vec<EnvVar> {
        Vec::new()
    }

    fn check(&self, layout: &Layout, violations: &mut Violations) {
        violations.at_least("spec.slotsPerWorker", self.slots_per_worker, 0);
        if let Some(workers) = layout.role(WORKER).filter(|it| i64::from(it.replicas) > MOST_HOSTS)
        {
            let (path, fix) =
                (format!("{}.replicas", workers.path), format!("Use at most {MOST_HOSTS}."));
            violations.add(path, "is too large for the hostfile", fix);
        }
    }

    /// The label `job-role` holds the role.
    fn is_master(_: &Layout, _: Rank) -> bool {
        false
    }

    fn can_lose(&self, role: &Role) -> bool {
        role.name == WORKER && discovers_hosts(&self.mpi_replica_specs)
    }

    fn duty(&self, _: &Layout, role: &Role) -> Duty {
        if role.name == WORKER { Duty::Server } else { Duty::Peer }
    }

    fn is_elastic(&self, _: &Layout, role: &Role) -> bool {
        self.can_lose(role)
    }

    /// Only the launcher knows which workers it needs.
    fn quorum(&self, _: &Layout, role: &Role) -> i32 {
        if role.name == WORKER { 0 } else { role.replicas }
    }

    fn launch(&self) -> Option<Launch<'_>> {
        let folder = Some(&*self.ssh_auth_mount_path).filter(|path| !path.is_empty());
        let ssh = Ssh {
            implementation: self.mpi_implementation,
            key_folder: folder.unwrap_or(ROOTS_SSH_FOLDER),
            is_launcher_a_worker: self.run_launcher_as_worker,
            waits_for_workers: !["", AT_STARTUP].contains(&&*self.launcher_creation_policy),
        };
        Some(Launch { slots: self.slots_per_worker.unwrap_or(1), container: "", ssh: Some(ssh) })
    }
}
