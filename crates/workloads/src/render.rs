//! Computes the children that the operator would create, by running the planners as if each child
//! became ready at once.

use diagnose::QueryResults;
use jiff::Timestamp;
use model::kind::{Key, Kind};
use model::names::{derive, is_subdomain};
use model::object::Object;
use plan::{Action, Child, PodBatch, Settings};
use serde_json::{Value, json};

use crate::{Decision, Situation, Snapshot};

/// More than the reconciles that a workload takes between two of its children.
const QUIET_ROUNDS: usize = 6;
/// More than the longest chain of Jobs in a JobSet takes.
const MOST_ROUNDS: usize = 2_000;

/// One child, or the pods of one group.
#[derive(Debug)]
pub struct Planned {
    /// The workload that would create it.
    pub parent: Key,
    /// The first pod, for a group. An owner that does not exist yet has an empty UID.
    pub child: Child,
    batch: Option<PodBatch>,
}

impl Planned {
    /// The group, for pods.
    pub fn group(&self) -> Option<&str> {
        self.batch.as_ref().map(|batch| &*batch.group)
    }

    pub fn count(&self) -> usize {
        self.batch.as_ref().map_or(1, |batch| batch.pods.len() + batch.deferred)
    }

    /// For a large group, only the pods that one reconcile creates.
    pub fn manifests(&self) -> Vec<Value> {
        match &self.batch {
            Some(batch) => batch.pods.iter().map(|pod| batch.child(pod).manifest).collect(),
            None => vec![self.child.manifest.clone()],
        }
    }

    /// The pod itself, or the pod that the Job controller would create for a Job.
    pub fn pod(&self) -> Option<Value> {
        let manifest = &self.child.manifest;
        match self.child.kind {
            Kind::POD => Some(manifest.clone()),
            Kind::JOB => {
                let template = &manifest["spec"]["template"];
                Some(
                    json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
                        "name": derive(&self.child.name, "-pod", is_subdomain),
                        "namespace": manifest["metadata"]["namespace"],
                        "labels": template["metadata"]["labels"],
                        "annotations": template["metadata"]["annotations"],
                    }}),
                )
            }
            _ => None,
        }
    }

    fn is_same_as(&self, other: &Planned) -> bool {
        let (this, that) = (&self.child, &other.child);
        (&self.parent, this.kind, this.role, self.group())
            == (&other.parent, that.kind, that.role, other.group())
            && (self.batch.is_some() || this.name == that.name)
    }

    /// The children as the operator would see them once this condition holds.
    fn observed(&self, condition: &str) -> impl Iterator<Item = Object> {
        self.manifests().into_iter().filter_map(move |mut manifest| {
            if !self.child.kind.is_workload() {
                let conditions = json!([{"type": condition, "status": "True"}]);
                manifest["status"] = json!({"phase": "Running", "conditions": conditions});
            }
            Object::decode(self.child.kind, manifest.to_string().as_bytes()).ok()
        })
    }
}

/// Every child that the workloads of `snapshot` lack, in creation order. Includes children that are
/// created only after others are ready.
pub fn missing(mut snapshot: Snapshot, settings: &Settings) -> Vec<Planned> {
    let query_results = QueryResults::new();
    // The clock is fixed at the epoch, so that no deadline expires.
    let situation = Situation::fresh(Timestamp::UNIX_EPOCH, settings, &query_results);
    let mut all: Vec<Planned> = Vec::new();
    let mut last_news = 0;
    for round in 0..MOST_ROUNDS {
        let mut has_changed = false;
        for key in snapshot.workloads() {
            let now = if round == 0 { first_run(&snapshot, &key, situation) } else { None }
                .unwrap_or(situation.now);
            let Some(Decision { plan, .. }) = snapshot.decide(&key, Situation { now, ..situation })
            else {
                continue;
            };
            has_changed |= plan.status.change.is_some();
            plan.status.change.iter().for_each(|change| snapshot.set_status(&key, &change.status));
            if let Some((workload, stored)) = crate::of(key.kind).zip(snapshot.workload(&key)) {
                snapshot.set_status(&key, &workload.status_when_ready(&stored));
            }
            for planned in plan.actions.into_iter().filter_map(|action| creation(&key, action)) {
                if !all.iter().any(|known| known.is_same_as(&planned)) {
                    planned
                        .observed("Ready")
                        .for_each(|it| snapshot.insert(planned.child.kind, it));
                    all.push(planned);
                    last_news = round;
                }
            }
        }
        // Later Jobs of a JobSet may wait for the earlier ones to complete.
        if round == last_news + 1 {
            let jobs = all
                .iter()
                .filter(|it| (it.parent.kind, it.child.kind) == (Kind::JOB_SET, Kind::JOB));
            jobs.flat_map(|it| it.observed("Complete"))
                .for_each(|it| snapshot.insert(Kind::JOB, it));
        }
        let is_settled = round > 0 && all.is_empty() && !has_changed;
        if is_settled || round == last_news + QUIET_ROUNDS {
            break;
        }
    }
    all
}

/// A scheduled workload that has yet to be applied is shown with the children of its first run.
fn first_run(snapshot: &Snapshot, key: &Key, situation: Situation) -> Option<Timestamp> {
    let has_schedule = crate::of(key.kind)?.has_schedule();
    snapshot.workload(key).filter(|stored| has_schedule && stored.meta.uid.is_empty())?;
    snapshot.decide(key, situation)?.plan.wake
}

fn creation(parent: &Key, action: Action) -> Option<Planned> {
    let (child, batch) = match action {
        Action::Create(child) => (child, None),
        Action::CreatePods(batch) => (batch.child(batch.pods.first()?), Some(batch)),
        _ => return None,
    };
    Some(Planned { parent: parent.clone(), child, batch })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(kind: Kind, spec: Value) -> Snapshot {
        let object =
            json!({"metadata": {"name": "a", "namespace": "team"}, "spec": spec}).to_string();
        let mut snapshot = Snapshot::default();
        snapshot.insert(kind, Object::decode(kind, object.as_bytes()).unwrap());
        snapshot
    }

    fn cluster_spec(replicas: i32) -> Value {
        let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray:1"}]}});
        json!({
            "headGroupSpec": {"template": template, "enableIngress": true},
            "workerGroupSpecs": [{"groupName": "cpu", "replicas": replicas, "template": template}],
        })
    }

    fn roles(snapshot: Snapshot) -> Vec<(&'static str, usize)> {
        let mut roles: Vec<_> = missing(snapshot, &Settings::default())
            .iter()
            .map(|it| (it.child.role, it.count()))
            .collect();
        roles.sort_unstable();
        roles
    }

    #[test]
    fn a_job_has_its_clusters_children_too() {
        let spec = json!({"entrypoint": "true", "rayClusterSpec": cluster_spec(3), "activeDeadlineSeconds": 1});
        let once = ["HeadPod", "Ingress", "RayCluster", "RayJobSubmitter", "Service", "Service"]
            .map(|role| (role, 1));
        assert_eq!(roles(snapshot(Kind::RAY_JOB, spec)), [&once[..], &[("WorkerPod", 3)]].concat());
    }

    #[test]
    fn a_huge_group_is_counted_and_not_spelt_out() {
        let workers =
            missing(snapshot(Kind::RAY_CLUSTER, cluster_spec(20_000)), &Settings::default())
                .pop()
                .unwrap();
        assert_eq!((workers.count(), workers.manifests().len()), (20_000, 256));
    }

    #[test]
    fn children_that_exist_are_not_missing() {
        let mut snapshot = snapshot(Kind::RAY_CLUSTER, cluster_spec(3));
        for planned in missing(snapshot.clone(), &Settings::default()) {
            let first = planned.observed("Ready").next().unwrap();
            snapshot.insert(planned.child.kind, first);
        }
        assert_eq!(roles(snapshot), [("WorkerPod", 2)]);
    }
}
