use schemars::JsonSchema;
use serde::Deserialize;

use super::{unbuffered, var};
use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::spec::{ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::training::{Endpoint, Facts, Framework, Layout, Rank, WORKER};

/// A JAX program with one process in each pod.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jax {
    /// The pods, under Worker. The first coordinates.
    jax_replica_specs: ReplicaSpecs,
    #[serde(default)]
    run_policy: RunPolicy,
}

impl Framework for Jax {
    const FACTS: Facts = Facts {
        kind: Kind::JAX_JOB,
        framework: "jax",
        roles_field: "jaxReplicaSpecs",
        roles: &[WORKER],
        takes_other_roles: false,
        required_role: None,
        single_role: None,
        endpoint: Some(Endpoint { container: "jax", port_name: "jaxjob-port", port: 6666 }),
        restart_policy: RestartPolicy::Never,
        is_scalable: true,
    };
    const LEADERS: &[&str] = &[WORKER];

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.jax_replica_specs, &self.run_policy)
    }

    fn env(&self, layout: &Layout, rank: Rank, _: &str) -> Vec<EnvVar> {
        vec![
            unbuffered(),
            var("COORDINATOR_PORT", rank.role.port),
            var("COORDINATOR_ADDRESS", layout.host(rank.role.rank(0))),
            var("NUM_PROCESSES", layout.size()),
            var("PROCESS_ID", rank.index),
        ]
    }
}
