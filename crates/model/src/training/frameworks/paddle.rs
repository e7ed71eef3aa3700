use k8s_openapi::api::autoscaling::v2::MetricSpec;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{unbuffered, var};
use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::spec::{ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::training::{Endpoint, Facts, Framework, Layout, MASTER, Rank, WORKER};

/// A PaddlePaddle job: collective with workers alone, or with a master as parameter server.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Paddle {
    /// The pods of each role: Master and Worker.
    paddle_replica_specs: ReplicaSpecs,
    #[serde(default)]
    run_policy: RunPolicy,
    /// Accepted, and has no effect.
    #[expect(dead_code, reason = "only the schema needs it")]
    elastic_policy: Option<PaddleElasticPolicy>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema needs it")]
struct PaddleElasticPolicy {
    min_replicas: Option<i32>,
    max_replicas: Option<i32>,
    max_restarts: Option<i32>,
    metrics: Option<Vec<MetricSpec>>,
}

impl Framework for Paddle {
    const FACTS: Facts = Facts {
        kind: Kind::PADDLE_JOB,
        framework: "paddle",
        roles_field: "paddleReplicaSpecs",
        roles: &[MASTER, WORKER],
        takes_other_roles: false,
        required_role: None,
        single_role: None,
        endpoint: Some(Endpoint { container: "paddle", port_name: "master", port: 36543 }),
        restart_policy: RestartPolicy::OnFailure,
        is_scalable: true,
    };
    const LEADERS: &[&str] = &[MASTER, WORKER];

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.paddle_replica_specs, &self.run_policy)
    }

    fn env(&self, layout: &Layout, rank: Rank, _: &str) -> Vec<EnvVar> {
        let leader = layout.leader().unwrap_or(rank.role);
        let mut env = vec![
            unbuffered(),
            var("PADDLE_JOB_ID", &layout.meta.name),
            var("PADDLE_NNODES", layout.size()),
        ];
        // Paddle's launcher acts as the master only if `PADDLE_MASTER` holds its own IP.
        let host = if layout.leads(rank.role) && rank.index == 0 {
            env.push(EnvVar::from_field("POD_IP_DUMMY", "status.podIP"));
            "$(POD_IP_DUMMY)".to_owned()
        } else {
            layout.host(leader.rank(0))
        };
        env.push(var("PADDLE_MASTER", format!("{host}:{}", leader.port)));
        if leader.name == MASTER {
            env.push(var(
                if rank.role.name == MASTER { "PADDLE_SERVER_NUM" } else { "PADDLE_TRAINER_NUM" },
                1,
            ));
        }
        env
    }

    fn is_master(_: &Layout, rank: Rank) -> bool {
        rank.role.name == MASTER
    }
}
