//! A fake cluster for tests: a training job and its children as JSON, to which plans are applied.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use model::annotations::node_loss_timeout;
use model::condition::Truth;
use model::diagnosis::Diagnosis;
use model::disruption::{Disruptions, Hold, lost_pods};
use model::kind::Kind;
use model::nodes::Nodes;
use model::refusal::Refusal;
use model::stall::Output;
use model::time::Time;
use model::training::Framework;
use model::training::history::History;
use model::training::status::TrainingStatus;
use model::view::{Health, Pod};
use model::workload::Stored;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::training::{Observed, fence, ignored_edit, plan};
use crate::{Action, Child, Context, PodNames, Settings};

pub struct World<F> {
    pub job: Value,
    pub status: TrainingStatus,
    pub children: BTreeMap<(Kind, String), Value>,
    pub settings: Settings,
    pub diagnosis: Option<Diagnosis>,
    pub refusals: Vec<Refusal>,
    pub nodes: Nodes,
    /// The last state of the pods that [`World::reap`] removed.
    pub departed: Vec<Value>,
    pub awaits_evidence: bool,
    pub output: Option<Output>,
    pub is_deleted: bool,
    pub now: Timestamp,
    pub wake: Option<Timestamp>,
    created: usize,
    framework: PhantomData<F>,
}

fn decode<T: DeserializeOwned>(json: &Value) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}

impl<F: Framework> World<F> {
    /// Each role is its name, replicas and restart policy.
    pub fn new(roles: &[(&str, i32, &str)], mut spec: Value) -> World<F> {
        let container = F::FACTS.endpoint.map_or("mpi", |endpoint| endpoint.container);
        for (role, replicas, policy) in roles {
            let template = json!({"spec": {"containers": [{"name": container, "image": "image"}]}});
            spec[F::FACTS.roles_field][role] =
                json!({"replicas": replicas, "restartPolicy": policy, "template": template});
        }
        World {
            job: json!({"metadata": {"name": "j", "namespace": "ns", "uid": "uid", "annotations": {}}, "spec": spec}),
            status: TrainingStatus::default(),
            children: BTreeMap::new(),
            settings: Settings::default(),
            diagnosis: None,
            refusals: Vec::new(),
            nodes: Nodes::from_iter([]),
            departed: Vec::new(),
            awaits_evidence: false,
            output: None,
            is_deleted: false,
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            wake: None,
            created: 0,
            framework: PhantomData,
        }
    }

    pub fn annotated(mut self, key: &str, value: &str) -> World<F> {
        self.job["metadata"]["annotations"][key] = json!(value);
        self
    }

    /// Starts every pod.
    pub fn running(mut self) -> World<F> {
        self.start_all();
        self
    }

    pub fn start_all(&mut self) {
        self.settle();
        for name in self.names(Kind::POD) {
            if self.pod(&name)["status"].is_null() {
                self.pod(&name)["status"] = json!({"phase": "Running"});
            }
        }
        self.settle();
    }

    /// Reconciles until nothing changes, and returns the stage as Flyte reads it.
    pub fn settle(&mut self) -> String {
        assert!((0..9).any(|_| !self.reconcile()), "the plans do not settle");
        let holding = self.status.conditions.iter().rev().filter(|it| it.status == Truth::True);
        let current = holding.max_by_key(|it| it.last_transition_time).unwrap();
        assert_eq!(Some(current), self.status.current(), "Flyte and kubectl disagree");
        current.r#type.clone()
    }

    fn observed(&self) -> Observed {
        fn all<T: DeserializeOwned>(
            children: &BTreeMap<(Kind, String), Value>,
            kind: Kind,
        ) -> Vec<Arc<T>> {
            children
                .iter()
                .filter(|(key, _)| key.0 == kind)
                .map(|(_, child)| decode(child))
                .collect()
        }
        let (pods, meta) = (all(&self.children, Kind::POD), decode::<Stored>(&self.job).meta);
        let hold = |_: &Pod, claim: &str| Some(Hold::Volume(claim.to_owned()));
        let mut seen = Observed {
            lost: lost_pods(&pods, &self.nodes, node_loss_timeout(&meta), &hold, self.now),
            departed: self.departed.iter().map(decode).collect(),
            pods,
            services: all(&self.children, Kind::SERVICE),
            others: self.children.iter().map(|(key, child)| (key.0, decode(child))).collect(),
            launcher_job: None,
            leftovers: Vec::new(),
            awaits_evidence: self.awaits_evidence,
            output: self.output.clone(),
        };
        let job = decode::<Stored>(&self.job).validate().unwrap();
        fence::<F>(&job, &mut seen, &self.settings.training);
        seen
    }

    /// Returns whether anything changed.
    pub fn reconcile(&mut self) -> bool {
        let seen = self.observed();
        let (settings, pod_names, diagnosis) =
            (&self.settings, &PodNames::default(), self.diagnosis.clone());
        let cx = Context {
            now: self.now,
            settings,
            pod_names,
            refusals: &self.refusals,
            nodes: &self.nodes,
            diagnosis,
        };
        let plan =
            plan::<F>(&decode::<Stored>(&self.job).validate().unwrap(), &self.status, &seen, &cx);

        let before = (
            self.job.clone(),
            std::mem::replace(&mut self.status, plan.status),
            self.children.clone(),
        );
        self.wake = plan.wake;
        for (key, value) in
            plan.metadata.get("annotations").and_then(Value::as_object).into_iter().flatten()
        {
            self.job["metadata"]["annotations"][key] = value.clone();
        }
        plan.actions.into_iter().for_each(|action| self.apply(action));
        before != (self.job.clone(), self.status.clone(), self.children.clone())
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Create(child) => self.create(child),
            Action::CreatePods(batch) => {
                batch.pods.iter().for_each(|pod| self.create(batch.child(pod)))
            }
            Action::Patch { target, patch } => {
                let child = self.children.get_mut(&(target.kind, target.name)).unwrap();
                for (path, value) in patch {
                    let (parent, field) = path.rsplit_once('/').unwrap();
                    child.pointer_mut(parent).unwrap()[field.replace("~1", "/")] = value;
                }
            }
            Action::Delete { targets, .. } => {
                for target in targets {
                    match target.kind {
                        Kind::POD if target.grace_seconds == Some(0) => self.remove(&target.name),
                        Kind::POD => self.delete(&target.name),
                        kind if kind.is_workload() => self.is_deleted = true,
                        kind => drop(self.children.remove(&(kind, target.name))),
                    }
                }
            }
        }
    }

    fn create(&mut self, mut child: Child) {
        self.created += 1;
        self.departed
            .retain(|pod| child.kind != Kind::POD || pod["metadata"]["name"] != child.name);
        child.manifest["metadata"]["uid"] = json!(self.created.to_string());
        child.manifest["metadata"]["creationTimestamp"] = json!(self.now);
        assert!(
            self.children.insert((child.kind, child.name), child.manifest).is_none(),
            "it exists"
        );
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        self.children.keys().filter(|key| key.0 == kind).map(|key| key.1.clone()).collect()
    }

    pub fn child(&mut self, kind: Kind, name: &str) -> &mut Value {
        self.children.get_mut(&(kind, name.to_owned())).unwrap()
    }

    pub fn pod(&mut self, name: &str) -> &mut Value {
        self.child(Kind::POD, name)
    }

    pub fn exit(&mut self, name: &str, code: i32) {
        let state = json!({"terminated": {"exitCode": code, "reason": "Error", "finishedAt": Time::from(self.now)}});
        let pod = self.pod(name);
        let container = json!({"name": pod["spec"]["containers"][0]["name"], "state": state});
        pod["status"] = json!({"phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [container]});
    }

    /// Crashes the pod's container. With `is_back`, the kubelet has already restarted it.
    pub fn crash(&mut self, name: &str, is_back: bool) {
        let earlier = self.pod(name)["status"]["containerStatuses"][0]["restartCount"].as_u64();
        self.exit(name, 1);
        let status = &mut self.pod(name)["status"];
        status["phase"] = json!("Running");
        let container = &mut status["containerStatuses"][0];
        container["lastState"] = container["state"].take();
        container["state"] = if is_back { json!({"running": {}}) } else { json!({"waiting": {}}) };
        container["restartCount"] = json!(earlier.unwrap_or(0) + 1);
    }

    pub fn role(&mut self, name: &str) -> &mut Value {
        &mut self.job["spec"][F::FACTS.roles_field][name]
    }

    pub fn pods_where(&self, is_chosen: impl Fn(&Value) -> bool) -> Vec<String> {
        let pods =
            self.children.iter().filter(|(key, child)| key.0 == Kind::POD && is_chosen(child));
        pods.map(|(key, _)| key.1.clone()).collect()
    }

    pub fn deleted(&self) -> Vec<String> {
        self.pods_where(|pod| !pod["metadata"]["deletionTimestamp"].is_null())
    }

    pub fn stopped(&self) -> Vec<String> {
        self.pods_where(|pod| pod["spec"]["activeDeadlineSeconds"] == 1)
    }

    pub fn ignored_edit(&self) -> Vec<String> {
        let job = decode::<Stored>(&self.job).validate().unwrap();
        ignored_edit::<F>(&job, &self.status, &self.observed(), self.now).into_iter().collect()
    }

    pub fn history(&self) -> History {
        History::of(&decode::<Stored>(&self.job).meta)
    }

    /// The pod stays until [`World::reap`].
    pub fn delete(&mut self, name: &str) {
        let now = json!(self.now);
        let deleted = &mut self.pod(name)["metadata"]["deletionTimestamp"];
        if deleted.is_null() {
            *deleted = now;
        }
    }

    pub fn reap(&mut self) {
        let is_silent = |pod: &Value| {
            let node = self.nodes.get(pod["spec"]["nodeName"].as_str().unwrap_or_default());
            node.is_some_and(|node| node.health != Health::Reporting)
        };
        let names = self
            .pods_where(|pod| !pod["metadata"]["deletionTimestamp"].is_null() && !is_silent(pod));
        names.iter().for_each(|name| self.remove(name));
    }

    /// Removes the pod at once, as a forced deletion does.
    pub fn remove(&mut self, name: &str) {
        self.delete(name);
        self.departed.extend(self.children.remove(&(Kind::POD, name.to_owned())));
    }

    pub fn wait(&mut self, seconds: i64) -> String {
        self.now += SignedDuration::from_secs(seconds);
        self.settle()
    }

    pub fn seconds_to_wake(&self) -> Option<i64> {
        self.wake.map(|wake| wake.duration_since(self.now).as_secs())
    }

    pub fn disruptions(&self) -> Disruptions {
        Disruptions::of(&decode::<Stored>(&self.job).meta)
    }

    pub fn restarts(&self) -> u32 {
        self.history().restarts
    }

    pub fn message(&self) -> &str {
        &self.status.current().unwrap().message
    }
}
