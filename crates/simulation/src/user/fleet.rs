//! The cluster that a run's workload meets: its nodes, its timings and its other tenant.

use fastrand::Rng;
use model::kind::Kind;
use serde_json::{Value, json};

use super::scenario::{NAME, manifest, pick, template};
use crate::clock::{Millis, SECOND};

/// The other tenant's namespace.
pub const NEIGHBOUR: &str = "neighbour";
/// The other tenant's pod prefers this node, and crashes on it until the faults end.
pub const BAD_NODE: &str = "node-0";
pub const CLAIM: &str = "checkpoints";

#[derive(Debug)]
pub struct Fleet {
    pub nodes: usize,
    /// How long Kubernetes takes to notice a silent node.
    pub notice: Millis,
    /// How long pods tolerate an unreachable node.
    pub toleration: Millis,
    /// False in an install that is limited to namespaces.
    pub may_read_nodes: bool,
    pub has_neighbour: bool,
    /// Whether the ranks mount a `ReadWriteOnce` claim.
    pub has_volume: bool,
}

impl Fleet {
    /// Most timings are shorter than Kubernetes' defaults, so that they overlap with other faults.
    pub fn choose(has_roles: bool, rng: &mut Rng) -> Fleet {
        Fleet {
            nodes: rng.usize(3..=4),
            notice: pick(rng, &[5, 15, 50]) * SECOND,
            toleration: pick(rng, &[20, 20, 60, 300]) * SECOND,
            may_read_nodes: rng.u8(..6) > 0,
            has_neighbour: rng.u8(..10) == 0,
            has_volume: has_roles && rng.u8(..6) == 0,
        }
    }
}

/// It has the name of the run's workload, so that only the namespace tells their pods apart.
pub fn neighbours_job() -> Value {
    let workers = json!({"replicas": 1, "restartPolicy": "ExitCode", "template": template("jax")});
    let spec =
        json!({"runPolicy": {"cleanPodPolicy": "None"}, "jaxReplicaSpecs": {"Worker": workers}});
    manifest(Kind::JAX_JOB, NAME, spec)
}

pub fn claim() -> Value {
    json!({"metadata": {"name": CLAIM}, "spec": {"accessModes": ["ReadWriteOnce"]}})
}
