use schemars::JsonSchema;
use serde::Deserialize;

use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::launch::{Launch, RemoteShell};
use crate::training::spec::{
    CLEAN_POD_POLICIES, CleanPodPolicy, ReplicaSpecs, RestartPolicy, RunPolicy,
};
use crate::training::{Duty, Facts, Framework, LAUNCHER, Layout, Rank, Role, WORKER};
use crate::workload::Violations;

/// An MPI program, which a launcher starts in idle workers.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mpi {
    /// The pods of each role: one Launcher, and any number of Worker.
    mpi_replica_specs: ReplicaSpecs,
    #[serde(default)]
    run_policy: RunPolicy,
    /// Each worker's slots in the hostfile. 1, if unset.
    slots_per_worker: Option<i32>,
    /// The workers' container that the launcher's commands run in. The first, if unset.
    #[serde(default)]
    main_container: String,
    /// Applies if `runPolicy.cleanPodPolicy` is unset.
    #[schemars(with = "Option<String>", extend("enum" = CLEAN_POD_POLICIES))]
    clean_pod_policy: Option<CleanPodPolicy>,
}

impl Framework for Mpi {
    const FACTS: Facts = Facts {
        kind: Kind::MPI_JOB,
        framework: "mpi",
        roles_field: "mpiReplicaSpecs",
        roles: &[WORKER, LAUNCHER],
        takes_other_roles: false,
        required_role: Some(LAUNCHER),
        single_role: Some(LAUNCHER),
        endpoint: None,
        restart_policy: RestartPolicy::Never,
        is_scalable: false,
    };
    const LEADERS: &[&str] = &[LAUNCHER];
    const REMOTE_SHELL: Option<RemoteShell> = Some(RemoteShell::Exec);

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.mpi_replica_specs, &self.run_policy)
    }

    /// None: the launcher passes each rank its environment.
    fn env(&self, _: &Layout, _: Rank, _: &str) -> Vec<EnvVar> {
        Vec::new()
    }

    fn check(&self, layout: &Layout, violations: &mut Violations) {
        violations.at_least("spec.slotsPerWorker", self.slots_per_worker, 0);
        let Some(workers) = layout.role(WORKER).filter(|_| !self.main_container.is_empty()) else {
            return;
        };
        if !workers
            .template
            .spec
            .containers
            .iter()
            .any(|container| container.name == self.main_container)
        {
            violations.add(
                "spec.mainContainer",
                "is no container of the workers",
                "Name one, or remove the field.",
            );
        }
    }

    fn duty(&self, _: &Layout, role: &Role) -> Duty {
        if role.name == WORKER { Duty::Server } else { Duty::Peer }
    }

    fn is_elastic(&self, _: &Layout, role: &Role) -> bool {
        role.name == WORKER && discovers_hosts(&self.mpi_replica_specs)
    }

    /// Only the launcher knows which workers it needs.
    fn quorum(&self, _: &Layout, role: &Role) -> i32 {
        if role.name == WORKER { 0 } else { role.replicas }
    }

    fn clean_pod_policy(&self) -> Option<CleanPodPolicy> {
        self.run_policy.clean_pod_policy.or(self.clean_pod_policy)
    }

    fn launch(&self) -> Option<Launch<'_>> {
        let slots = self.slots_per_worker.unwrap_or(1);
        Some(Launch { slots, container: &self.main_container, ssh: None })
    }
}

/// Most launchers read their hosts once. Only elastic Horovod polls `discover_hosts.sh`.
pub(super) fn discovers_hosts(roles: &ReplicaSpecs) -> bool {
    let launchers = roles.iter().filter(|(name, _)| name.eq_ignore_ascii_case(LAUNCHER));
    let mains = launchers.map(|(_, launcher)| launcher.template.spec.main());
    let mut words = mains.flat_map(|main| main.command.iter().chain(&main.args));
    words.any(|word| word.contains("discover_hosts.sh") || word.contains("-discovery-script"))
}
