//! A fake cluster for tests: a RayCluster and its children as JSON, to which plans are applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use model::kind::Kind;
use model::ray::cluster::RayClusterSpec;
use model::ray::cluster_status::RayClusterStatus;
use model::ray::dashboard::Answer;
use model::workload::Stored;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::cluster::{self, Observed};
use crate::{Action, Context, Plan, PodNames, Settings};

pub fn template() -> Value {
    json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}})
}

pub fn group(name: &str, replicas: u32, hosts: u32) -> Value {
    json!({"groupName": name, "replicas": replicas, "maxReplicas": 9, "numOfHosts": hosts, "template": template()})
}

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: &Value) {
    match patch {
        Value::Object(fields) if target.is_object() => {
            fields.iter().for_each(|(key, value)| merge(&mut target[key], value));
            target.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
        _ => *target = patch.clone(),
    }
}

pub struct World {
    pub cluster: Value,
    pub status: RayClusterStatus,
    pub children: Vec<Value>,
    pub settings: Settings,
    pub answers: Vec<Answer>,
    pub awaits_evidence: bool,
    pub now: Timestamp,
    /// The names of all pods that any reconcile has seen.
    seen_pods: BTreeSet<String>,
}

impl World {
    pub fn new(groups: &[Value]) -> World {
        let spec = json!({"rayVersion": "2.55.1", "headGroupSpec": {"template": template()}, "workerGroupSpecs": groups});
        World {
            cluster: json!({"metadata": {"name": "demo", "namespace": "ns", "uid": "uid", "generation": 1}, "spec": spec}),
            status: RayClusterStatus::default(),
            children: Vec::new(),
            settings: Settings::default(),
            answers: Vec::new(),
            awaits_evidence: false,
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            seen_pods: BTreeSet::new(),
        }
    }

    pub fn plan(&self) -> Plan<RayClusterStatus> {
        let stored: Stored = serde_json::from_str(&self.cluster.to_string()).unwrap();
        let seen = Observed {
            pods: self.views("Pod"),
            services: self.views("Service"),
            ingresses: self.views("Ingress"),
            answers: self.answers.clone(),
            awaits_evidence: self.awaits_evidence,
            others: [Kind::SECRET, Kind::SERVICE_ACCOUNT, Kind::ROLE, Kind::ROLE_BINDING]
                .into_iter()
                .flat_map(|kind| self.stored(kind))
                .collect(),
            ..Observed::default()
        };
        let pod_names = &PodNames::new(self.now.as_second().unsigned_abs());
        let cx = Context {
            nodes: &Default::default(),
            now: self.now,
            settings: &self.settings,
            pod_names,
            refusals: &[],
            diagnosis: None,
        };
        cluster::plan(&stored.validate::<RayClusterSpec>().unwrap(), &self.status, &seen, &cx)
    }

    fn stored(&self, kind: Kind) -> impl Iterator<Item = (Kind, Arc<Stored>)> {
        let of_kind = self.children.iter().filter(move |child| child["kind"] == kind.name());
        of_kind.map(move |child| (kind, serde_json::from_str(&child.to_string()).unwrap()))
    }

    fn views<T: DeserializeOwned>(&self, kind: &str) -> Vec<Arc<T>> {
        let of_kind = self.children.iter().filter(|child| child["kind"] == kind);
        of_kind.map(|child| Arc::new(T::deserialize(child).unwrap())).collect()
    }

    /// One reconcile, which stops after `budget` writes to children. Returns whether there was
    /// anything to do.
    pub fn reconcile(&mut self, budget: usize) -> bool {
        let plan = self.plan();
        self.seen_pods.extend(self.pods().map(name_of).collect::<Vec<_>>());
        let is_idle =
            plan.actions.is_empty() && plan.metadata.is_empty() && plan.status == self.status;
        merge(&mut self.cluster["metadata"], &plan.metadata.into());
        self.status = plan.status;
        let mut budget = 0..budget;
        for action in plan.actions {
            match action {
                Action::Create(child) => {
                    budget.next().into_iter().for_each(|_| self.create(child.manifest.clone()))
                }
                Action::CreatePods(batch) => {
                    batch
                        .pods
                        .iter()
                        .zip(&mut budget)
                        .for_each(|(pod, _)| self.create(batch.child(pod).manifest));
                }
                Action::Patch { target, patch } => {
                    let child = self
                        .children
                        .iter_mut()
                        .chain([&mut self.cluster])
                        .find(|it| it["metadata"]["uid"] == target.uid)
                        .unwrap();
                    for (path, value) in patch {
                        let (parent, field) = path.rsplit_once('/').unwrap();
                        child.pointer_mut(parent).unwrap()[field.replace("~1", "/")] = value;
                    }
                }
                Action::Delete { targets, .. } => {
                    targets.iter().zip(&mut budget).for_each(|(it, _)| self.delete(&it.name))
                }
            }
        }
        self.now += SignedDuration::from_secs(1);
        // Ignore distant requeues, such as the one that clears the restart record.
        !is_idle || plan.wake.is_some_and(|wake| wake <= self.now + SignedDuration::from_mins(1))
    }

    /// Reconciles and completes deletions until there is nothing left to do.
    pub fn converge(&mut self) {
        for _ in 0..100 {
            self.finish_deletions();
            if !self.reconcile(usize::MAX) {
                return;
            }
        }
        panic!("still planning {:#?}", self.plan());
    }

    fn create(&mut self, mut child: Value) {
        let name = name_of(&child);
        assert!(
            !self
                .children
                .iter()
                .any(|other| name_of(other) == name && other["kind"] == child["kind"]),
            "{name} exists"
        );
        assert!(
            child["kind"] != "Pod" || !self.seen_pods.contains(&name),
            "{name} was used before"
        );
        let uid = format!(
            "uid-of-{}",
            if child["kind"] == "Pod" {
                name
            } else {
                format!("{}-{name}", child["kind"].as_str().unwrap())
            }
        );
        merge(&mut child["metadata"], &json!({"uid": uid, "creationTimestamp": self.now}));
        self.children.push(child);
    }

    pub fn delete(&mut self, name: &str) {
        self.child(name)["metadata"]["deletionTimestamp"] = json!(self.now);
    }

    pub fn finish_deletions(&mut self) {
        self.children.retain(|child| child["metadata"]["deletionTimestamp"].is_null());
    }

    pub fn set_phase(&mut self, pod: &str, phase: &str) {
        let ready =
            json!({"type": "Ready", "status": if phase == "Running" { "True" } else { "False" }});
        self.child(pod)["status"] =
            json!({"phase": phase, "podIP": "192.0.2.1", "conditions": [ready]});
    }

    pub fn run_pods(&mut self) {
        let pending: Vec<_> =
            self.pods().filter(|pod| pod["status"].is_null()).map(name_of).collect();
        pending.iter().for_each(|pod| self.set_phase(pod, "Running"));
    }

    pub fn pods(&self) -> impl Iterator<Item = &Value> {
        self.children.iter().filter(|child| child["kind"] == "Pod")
    }

    /// In the order of their creation. The head's group is `headgroup`.
    pub fn pods_of(&self, group: &str) -> Vec<&Value> {
        self.pods().filter(|pod| pod["metadata"]["labels"]["ray.io/group"] == group).collect()
    }

    pub fn child(&mut self, name: &str) -> &mut Value {
        self.children.iter_mut().find(|child| name_of(child) == name).unwrap()
    }
}

pub fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}
