use k8s_openapi::api::autoscaling::v2::MetricSpec;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{number_after_master, unbuffered, var};
use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::spec::{ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::training::{Endpoint, Facts, Framework, Goal, Layout, MASTER, Rank, Role, WORKER};
use crate::workload::Violations;

/// A PyTorch job, for torchrun or for scripts that read MASTER_ADDR, RANK and WORLD_SIZE.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PyTorch {
    /// The pods of each role: at most one Master, and any number of Worker.
    pytorch_replica_specs: ReplicaSpecs,
    #[serde(default)]
    run_policy: RunPolicy,
    /// How many processes torchrun starts in each pod: auto, cpu, gpu or a number. auto, if unset.
    nproc_per_node: Option<String>,
    /// Lets workers come and go.
    elastic_policy: Option<ElasticPolicy>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct ElasticPolicy {
    /// The fewest workers to train with. If unset, `maxReplicas`, or else the workers' replicas.
    min_replicas: Option<i32>,
    /// The most workers to train with. If unset, `minReplicas`.
    max_replicas: Option<i32>,
    /// c10d, etcd or etcd-v2. c10d, if unset.
    rdzv_backend: String,
    /// Where workers meet. Worker 0, if unset.
    rdzv_host: String,
    /// The port there. The workers' `pytorchjob-port`, if unset.
    rdzv_port: Option<i32>,
    /// The name of the meeting.
    rdzv_id: String,
    /// Further settings of the backend.
    rdzv_conf: Vec<Setting>,
    /// Meets within each pod, for a job of one.
    standalone: bool,
    /// Prefer `spec.nprocPerNode`.
    n_proc_per_node: Option<i32>,
    /// How often torchrun restarts its processes.
    max_restarts: Option<i32>,
    /// With these, a HorizontalPodAutoscaler sets the number of workers.
    #[schemars(with = "Option<Vec<MetricSpec>>")]
    metrics: Option<Vec<Value>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Setting {
    key: String,
    value: String,
}

impl Framework for PyTorch {
    const FACTS: Facts = Facts {
        kind: Kind::PYTORCH_JOB,
        framework: "pytorch",
        roles_field: "pytorchReplicaSpecs",
        roles: &[MASTER, WORKER],
        takes_other_roles: false,
        required_role: None,
        single_role: Some(MASTER),
        endpoint: Some(Endpoint {
            container: "pytorch",
            port_name: "pytorchjob-port",
            port: 23456,
        }),
        restart_policy: RestartPolicy::OnFailure,
        is_scalable: true,
    };
    const LEADERS: &[&str] = &[MASTER, WORKER];
    const HAS_AUTOSCALER: bool = true;
    const SCHEMA_RULES: &[(&str, &str)] = &[
        (
            "!has(self.elasticPolicy) || 'Worker' in self.pytorchReplicaSpecs",
            "elasticPolicy needs the role Worker",
        ),
        (
            "!has(self.nprocPerNode) || !has(self.elasticPolicy) || !has(self.elasticPolicy.nProcPerNode)",
            "elasticPolicy.nProcPerNode cannot be used with nprocPerNode",
        ),
        (
            "!('Worker' in self.pytorchReplicaSpecs) || !has(self.pytorchReplicaSpecs['Worker'].replicas) \
             || self.pytorchReplicaSpecs['Worker'].replicas >= 1",
            "Worker.replicas must be 1 or more",
        ),
    ];

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.pytorch_replica_specs, &self.run_policy)
    }

    fn env(&self, layout: &Layout, rank: Rank, _: &str) -> Vec<EnvVar> {
        let mut env = vec![unbuffered()];
        let twice = |name, torchruns, value: String| [var(name, &value), var(torchruns, value)];
        if let Some(master) = layout.role(MASTER) {
            let processes = self
                .nproc_per_node
                .as_ref()
                .and_then(|count| count.parse::<i32>().ok())
                .unwrap_or(1);
            env.extend(twice("MASTER_PORT", "PET_MASTER_PORT", master.port.to_string()));
            env.extend(twice("MASTER_ADDR", "PET_MASTER_ADDR", layout.host(master.rank(0))));
            env.push(var("WORLD_SIZE", layout.size() * i64::from(processes)));
            env.extend(twice("RANK", "PET_NODE_RANK", number_after_master(rank).to_string()));
        }
        if !self.has_elastic_process_count() {
            env.push(var("PET_NPROC_PER_NODE", self.nproc_per_node.as_deref().unwrap_or("auto")));
        }
        match self.elastic_policy.as_ref().zip(layout.role(WORKER)) {
            Some((elastic, workers)) => env.extend(elastic.env(layout, workers)),
            None => env.push(var("PET_NNODES", layout.size())),
        }
        env
    }

    fn check(&self, layout: &Layout, violations: &mut Violations) {
        if let Some(workers) = layout.role(WORKER).filter(|workers| workers.replicas == 0) {
            violations.add(
                format!("{}.replicas", workers.path),
                "is 0",
                "Use 1 or more, or remove the role.",
            );
        }
        let Some(elastic) = &self.elastic_policy else { return };
        let Some(workers) = layout.role(WORKER) else {
            return violations.add(
                "spec.elasticPolicy",
                "needs the role Worker",
                "Add it, or remove the policy.",
            );
        };
        if self.nproc_per_node.is_some() && self.has_elastic_process_count() {
            violations.add(
                "spec.elasticPolicy.nProcPerNode",
                "cannot be used with nprocPerNode",
                "Remove it.",
            );
        }
        let (least, most) = elastic.bounds(workers);
        if least > most {
            violations.add(
                "spec.elasticPolicy.minReplicas",
                "is above maxReplicas",
                format!("Use {most} or less."),
            );
        }
    }

    fn goal(&self, _: &Role) -> Goal {
        if self.elastic_policy.is_some() { Goal::Any } else { Goal::All }
    }

    fn awaited<'a>(layout: &'a Layout, role: &Role) -> Option<Rank<'a>> {
        layout.role(MASTER).filter(|_| role.name == WORKER).map(|master| master.rank(0))
    }

    /// Without `minReplicas` or `maxReplicas`, torchrun gets the worker count as both bounds.
    fn is_elastic(&self, _: &Layout, role: &Role) -> bool {
        role.name == WORKER
            && self
                .elastic_policy
                .as_ref()
                .is_some_and(|it| it.min_replicas.or(it.max_replicas).is_some())
    }

    fn quorum(&self, _: &Layout, role: &Role) -> i32 {
        let elastic = self.elastic_policy.as_ref().filter(|_| role.name == WORKER);
        elastic.map_or(role.replicas, |elastic| elastic.bounds(role).0.min(role.replicas))
    }

    fn autoscaler(&self, layout: &Layout) -> Option<Value> {
        let elastic = self.elastic_policy.as_ref()?;
        let (least, most) = elastic.bounds(layout.role(WORKER)?);
        Some(
            json!({"minReplicas": least, "maxReplicas": most, "metrics": elastic.metrics.as_ref()?}),
        )
    }
}

impl PyTorch {
    pub fn is_standalone(&self) -> bool {
        self.elastic_policy.as_ref().is_some_and(|elastic| elastic.standalone)
    }

    fn has_elastic_process_count(&self) -> bool {
        self.elastic_policy.as_ref().is_some_and(|elastic| elastic.n_proc_per_node.is_some())
    }
}

impl ElasticPolicy {
    fn bounds(&self, workers: &Role) -> (i32, i32) {
        let either = self.min_replicas.or(self.max_replicas).unwrap_or(workers.replicas);
        (either, self.max_replicas.unwrap_or(either))
    }

    fn env(&self, layout: &Layout, workers: &Role) -> impl Iterator<Item = EnvVar> {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let host = given(&self.rdzv_host).unwrap_or_else(|| layout.host(workers.rank(0)));
        let (least, most) = self.bounds(workers);
        let conf: Vec<_> =
            self.rdzv_conf.iter().map(|pair| format!("{}={}", pair.key, pair.value)).collect();
        let values = [
            (
                "PET_RDZV_ENDPOINT",
                Some(format!("{host}:{}", self.rdzv_port.unwrap_or(workers.port))),
            ),
            ("PET_RDZV_BACKEND", given(&self.rdzv_backend).or(given("c10d"))),
            ("PET_NNODES", Some(format!("{least}:{most}"))),
            ("PET_MAX_RESTARTS", self.max_restarts.map(|count| count.to_string())),
            ("PET_NPROC_PER_NODE", self.n_proc_per_node.map(|count| count.to_string())),
            ("PET_RDZV_ID", given(&self.rdzv_id)),
            ("PET_RDZV_CONF", given(&conf.join(","))),
            ("PET_STANDALONE", self.standalone.then(|| "1".to_owned())),
        ];
        values.into_iter().filter_map(|(name, value)| Some(var(name, value?)))
    }
}
