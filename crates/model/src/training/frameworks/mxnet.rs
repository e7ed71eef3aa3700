use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{task, var};
use crate::kind::Kind;
use crate::template::EnvVar;
use crate::training::spec::{ReplicaSpecs, RestartPolicy, RunPolicy};
use crate::training::{Duty, Endpoint, Facts, Framework, Layout, Rank, Role, WORKER};

/// An MXNet job with parameter servers, or a TVM tuning job.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MxNet {
    /// The pods of each role: Scheduler, Server, Worker, TunerTracker, TunerServer and Tuner.
    mx_replica_specs: ReplicaSpecs,
    #[serde(default)]
    run_policy: RunPolicy,
    /// MXTrain or MXTune. It has no effect.
    #[expect(dead_code, reason = "only the schema needs it")]
    job_mode: String,
}

const SCHEDULER: &str = "Scheduler";
const SERVER: &str = "Server";
const TUNER: &str = "Tuner";

impl Framework for MxNet {
    const FACTS: Facts = Facts {
        kind: Kind::MX_JOB,
        framework: "mxnet",
        roles_field: "mxReplicaSpecs",
        roles: &[SCHEDULER, SERVER, WORKER, "TunerTracker", "TunerServer", TUNER],
        takes_other_roles: true,
        required_role: None,
        single_role: None,
        endpoint: Some(Endpoint { container: "mxnet", port_name: "mxjob-port", port: 9091 }),
        restart_policy: RestartPolicy::Never,
        is_scalable: false,
    };
    const LEADERS: &[&str] = &[SCHEDULER, WORKER, TUNER];

    fn parts(&self) -> (&ReplicaSpecs, &RunPolicy) {
        (&self.mx_replica_specs, &self.run_policy)
    }

    fn env(&self, layout: &Layout, rank: Rank, _: &str) -> Vec<EnvVar> {
        let scheduler = layout.role(SCHEDULER).filter(|scheduler| scheduler.replicas > 0);
        let mut env = vec![
            var("MX_CONFIG", config(layout, rank)),
            var("DMLC_PS_ROOT_PORT", scheduler.map_or(0, |scheduler| scheduler.port)),
            var("DMLC_PS_ROOT_URI", layout.hosts(SCHEDULER).next().unwrap_or_default()),
            var("DMLC_NUM_SERVER", layout.replicas(SERVER)),
            var("DMLC_NUM_WORKER", layout.replicas(WORKER)),
            var("DMLC_ROLE", &rank.role.label),
            var("DMLC_USE_KUBERNETES", 1),
        ];
        env.extend((rank.role.name == WORKER).then(|| var("DMLC_WORKER_ID", rank.index)));
        env
    }

    fn duty(&self, _: &Layout, role: &Role) -> Duty {
        if matches!(role.name, SERVER | "TunerTracker" | "TunerServer") {
            Duty::Server
        } else {
            Duty::Peer
        }
    }

    fn is_master(_: &Layout, rank: Rank) -> bool {
        rank.role.name == SERVER
    }
}

fn config(layout: &Layout, rank: Rank) -> String {
    let by_role = |value: &dyn Fn(&Role) -> String| {
        let entries: BTreeMap<_, _> =
            layout.roles.iter().map(|role| (&role.label, value(role))).collect();
        entries
            .iter()
            .map(|(role, value)| format!(r#""{role}":{value}"#))
            .collect::<Vec<_>>()
            .join(",")
    };
    let cluster = by_role(&|role| {
        let addresses = layout
            .hosts(role.name)
            .map(|host| format!(r#"{{"url":"{host}","port":{}}}"#, role.port));
        format!("[{}]", addresses.collect::<Vec<_>>().join(","))
    });
    let labels = by_role(&|role| {
        json!(role.template.metadata.annotations.get("tuner-server-key").map_or("", String::as_str))
            .to_string()
    });
    format!(r#"{{"cluster":{{{cluster}}},"labels":{{{labels}}},"task":{}}}"#, task(rank))
}
