use schemars::JsonSchema;
use serde::Deserialize;

use super::{number_after_master, unbuffered, var};
use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::spec::{ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::training::{Endpoint, Facts, Framework, Layout, MASTER, Rank, WORKER};

/// Distributed XGBoost or LightGBM.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct XGBoost {
    /// The pods of each role: one Master, and any number of Worker.
    xgb_replica_specs: ReplicaSpecs,
    #[serde(default)]
    run_policy: RunPolicy,
}

impl Framework for XGBoost {
    const FACTS: Facts = Facts {
        kind: Kind::XGBOOST_JOB,
        framework: "xgboost",
        roles_field: "xgbReplicaSpecs",
        roles: &[MASTER, WORKER],
        takes_other_roles: false,
        required_role: Some(MASTER),
        single_role: Some(MASTER),
        endpoint: Some(Endpoint { container: "xgboost", port_name: "xgboostjob-port", port: 9999 }),
        restart_policy: RestartPolicy::Never,
        is_scalable: false,
    };
    const LEADERS: &[&str] = &[MASTER];

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.xgb_replica_specs, &self.run_policy)
    }

    fn env(&self, layout: &Layout, rank: Rank, _: &str) -> Vec<EnvVar> {
        let master = layout.leader().unwrap_or(rank.role);
        let mut env = vec![
            var("MASTER_PORT", master.port),
            var("MASTER_ADDR", layout.host(master.rank(0))),
            var("WORLD_SIZE", layout.size()),
            var("RANK", number_after_master(rank)),
            unbuffered(),
        ];
        if let Some(workers) = layout.role(WORKER).filter(|workers| workers.replicas > 0) {
            let hosts: Vec<_> = layout.hosts(WORKER).collect();
            env.extend([var("WORKER_PORT", workers.port), var("WORKER_ADDRS", hosts.join(","))]);
        }
        env
    }
}
