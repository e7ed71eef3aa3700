use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{task, var};
use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::spec::{ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::training::{Duty, Endpoint, Facts, Framework, Goal, Layout, MASTER, Rank, Role, WORKER};
use crate::workload::Violations;

/// A TensorFlow job, whose pods find each other through TF_CONFIG.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TensorFlow {
    /// The pods of each role: Chief or Master, PS, Worker and Evaluator.
    tf_replica_specs: ReplicaSpecs,
    #[serde(default)]
    run_policy: RunPolicy,
    /// Without a chief, the job succeeds when worker 0 does, unless this is AllWorkers.
    #[serde(default)]
    #[schemars(extend("enum" = ["", ALL_WORKERS]))]
    success_policy: String,
    /// Tells each worker only of itself and the parameter servers, so that workers may come and go.
    #[serde(default)]
    enable_dynamic_worker: bool,
}

const CHIEF: &str = "Chief";
const PS: &str = "PS";
const EVALUATOR: &str = "Evaluator";
const ALL_WORKERS: &str = "AllWorkers";

impl Framework for TensorFlow {
    const FACTS: Facts = Facts {
        kind: Kind::TF_JOB,
        framework: "tensorflow",
        roles_field: "tfReplicaSpecs",
        roles: &[CHIEF, MASTER, PS, WORKER, EVALUATOR],
        takes_other_roles: true,
        required_role: None,
        single_role: None,
        endpoint: Some(Endpoint { container: "tensorflow", port_name: "tfjob-port", port: 2222 }),
        restart_policy: RestartPolicy::Never,
        is_scalable: false,
    };
    const LEADERS: &[&str] = &[CHIEF, MASTER, WORKER];
    const SCHEMA_RULES: &[(&str, &str)] = &[(
        "!('Chief' in self.tfReplicaSpecs && 'Master' in self.tfReplicaSpecs)",
        "use Chief or Master, not both",
    )];

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.tf_replica_specs, &self.run_policy)
    }

    fn env(&self, layout: &Layout, rank: Rank, container: &str) -> Vec<EnvVar> {
        let is_alone = Self::FACTS.roles.iter().map(|role| layout.replicas(role)).sum::<i32>() == 1;
        if is_alone || rank.role.container().is_none_or(|main| main.name != container) {
            return Vec::new();
        }
        vec![var(
            "TF_CONFIG",
            if self.enable_dynamic_worker { sparse(layout, rank) } else { full(layout, rank) },
        )]
    }

    fn check(&self, layout: &Layout, violations: &mut Violations) {
        if let Some((_, master)) = layout.role(CHIEF).zip(layout.role(MASTER)) {
            violations.add(&master.path, "cannot be used with Chief", "Remove one of them.");
        }
    }

    fn goal(&self, leader: &Role) -> Goal {
        if leader.name == WORKER && self.success_policy != ALL_WORKERS {
            Goal::First
        } else {
            Goal::All
        }
    }

    fn can_lose(&self, role: &Role) -> bool {
        self.enable_dynamic_worker && role.name == WORKER
    }

    /// Under ParameterServerStrategy the chief sends the workers their steps, and workers never
    /// exit.
    fn duty(&self, layout: &Layout, role: &Role) -> Duty {
        match role.name {
            PS => Duty::Server,
            WORKER if layout.replicas(PS) > 0 && !layout.leads(role) => Duty::Server,
            EVALUATOR => Duty::Follower,
            _ => Duty::Peer,
        }
    }

    fn is_elastic(&self, _: &Layout, role: &Role) -> bool {
        self.can_lose(role)
    }

    /// Only the all-reduce strategies, which have no parameter servers, form a collective.
    fn rejoins(&self, layout: &Layout, role: &Role) -> bool {
        layout.replicas(PS) > 0
            || self.enable_dynamic_worker
            || ![CHIEF, MASTER, WORKER].contains(&role.name)
    }

    /// With parameter servers, the workers do not wait for each other.
    fn quorum(&self, layout: &Layout, role: &Role) -> i32 {
        match role.name {
            WORKER if layout.replicas(PS) > 0 || self.enable_dynamic_worker => role.replicas.min(1),
            CHIEF | MASTER | PS | WORKER => role.replicas,
            _ => 0,
        }
    }
}

fn address(layout: &Layout, rank: Rank) -> String {
    let domain = layout.domain.map(|domain| format!(".{domain}")).unwrap_or_default();
    format!("{}.{}.svc{domain}:{}", layout.host(rank), layout.meta.namespace, rank.role.port)
}

fn addresses(layout: &Layout, role: &Role) -> Vec<String> {
    role.ranks().map(|rank| address(layout, rank)).collect()
}

fn full(layout: &Layout, rank: Rank) -> String {
    let cluster: BTreeMap<_, _> =
        layout.roles.iter().map(|role| (&role.label, addresses(layout, role))).collect();
    format!(r#"{{"cluster":{},"task":{},"environment":"cloud"}}"#, json!(cluster), task(rank))
}

fn sparse(layout: &Layout, rank: Rank) -> String {
    let own = address(layout, rank);
    let (workers, servers) = match rank.role.name {
        WORKER => (
            json!({rank.index.to_string(): own}),
            json!(layout.role(PS).map(|ps| addresses(layout, ps))),
        ),
        PS => (json!({}), json!([own])),
        _ => (json!({}), json!([])),
    };
    format!(r#"{{"cluster":{{"worker":{workers},"ps":{servers}}},"task":{}}}"#, task(rank))
}
