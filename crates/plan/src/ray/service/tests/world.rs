//! A RayService, its children as JSON, and a model of the Ray on each of its clusters.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use model::ray::dashboard::{Answer, Call, Reply, Request};
use model::ray::service::{RayServiceSpec, RayServiceStatus};
use model::workload::Stored;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ray::job::ObservedCluster;
use crate::ray::service::{self, Cluster, Observed};
use crate::ray::testing::{group, merge, name_of, template};
use crate::{Action, Context, Plan, PodNames, Settings};

/// An application with this name fails to deploy. Ray rejects a config that contains `REFUSED`.
pub const BROKEN: &str = "broken";
pub const REFUSED: &str = "refused";

pub struct World {
    pub service: Value,
    pub status: RayServiceStatus,
    pub children: Vec<Value>,
    pub settings: Settings,
    /// The config of each head pod that has one.
    pub configs: BTreeMap<String, Value>,
    /// Clear this to simulate an operator restart.
    pub answers: Vec<Answer>,
    pub asked: Vec<Call>,
    pub failing_ports: Vec<i32>,
    pub gateway_works: bool,
    pub now: Timestamp,
}

impl World {
    pub fn new() -> World {
        let cluster = json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group("a", 2, 1)]});
        let mut world = World {
            service: json!({"metadata": {"name": "demo", "namespace": "ns", "uid": "uid"}, "spec": {"rayClusterConfig": cluster}}),
            status: RayServiceStatus::default(),
            children: Vec::new(),
            settings: Settings::default(),
            configs: BTreeMap::new(),
            answers: Vec::new(),
            asked: Vec::new(),
            failing_ports: Vec::new(),
            gateway_works: true,
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
        };
        world.release("one");
        world
    }

    pub fn serving() -> World {
        let mut world = World::new();
        world.run(20);
        world
    }

    pub fn edit(&mut self, spec: Value) {
        merge(&mut self.service["spec"], &spec);
        let generation = self.service["metadata"]["generation"].as_i64().unwrap_or(0) + 1;
        merge(
            &mut self.service["metadata"],
            &json!({"generation": generation, "resourceVersion": generation.to_string()}),
        );
    }

    pub fn configure(&mut self, application: &str) {
        self.edit(json!({"serveConfigV2": format!("applications: [{{name: {application}}}]")}));
    }

    /// Edits the cluster spec, and deploys an application called `name`.
    pub fn release(&mut self, name: &str) {
        self.configure(name);
        self.edit(json!({"rayClusterConfig": {"rayVersion": name}}));
    }

    pub fn plan(&self) -> Plan<RayServiceStatus> {
        let stored: Stored = view(&self.service);
        let pod_names = &PodNames::default();
        let cx = Context {
            nodes: &Default::default(),
            now: self.now,
            settings: &self.settings,
            pod_names,
            refusals: &[],
            diagnosis: None,
        };
        match stored.validate::<RayServiceSpec>() {
            Ok(valid) => service::plan(&valid, &self.status, &self.observed(), &cx),
            Err(_) => service::keep_serving(&stored, true, &self.status, &self.observed(), &cx),
        }
    }

    pub fn observed(&self) -> Observed {
        let cluster = |stored: Arc<Stored>| {
            let (pods, services) =
                (self.views("Pod", &stored.meta.name), self.views("Service", &stored.meta.name));
            let children = crate::ray::cluster::Observed { pods, services, ..Default::default() };
            let seen = ObservedCluster {
                meta: stored.meta.clone(),
                spec: stored.spec(),
                status: stored.status(),
                children,
            };
            Cluster { stored, seen }
        };
        Observed {
            clusters: self.views("RayCluster", "demo").into_iter().map(cluster).collect(),
            services: self.views("Service", "demo"),
            gateway: self.views("Gateway", "demo").pop(),
            route: self.views("HTTPRoute", "demo").pop(),
            answers: self.answers.clone(),
        }
    }

    fn views<T: DeserializeOwned>(&self, kind: &str, owner: &str) -> Vec<Arc<T>> {
        self.all(kind).into_iter().filter(|child| owner_of(child) == owner).map(view).collect()
    }

    /// Reconciles once a second.
    pub fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            let plan = self.plan();
            merge(&mut self.service["metadata"], &plan.metadata.into());
            self.status = plan.status;
            plan.ray_calls.into_iter().for_each(|call| self.ask(call));
            plan.actions.into_iter().for_each(|action| self.perform(action));
            self.play_gateway();
            self.now += SignedDuration::from_secs(1);
        }
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Create(mut child) => {
                assert!(
                    self.children.iter().all(|other| name_of(other) != child.name),
                    "{} exists",
                    child.name
                );
                child.manifest["metadata"]["uid"] = json!(child.name);
                if child.manifest["kind"] == "RayCluster" {
                    self.children.push(head_of(&child.name));
                }
                self.children.push(child.manifest);
            }
            Action::Patch { target, patch } => {
                for (path, value) in patch {
                    let (parent, field) = path.rsplit_once('/').unwrap();
                    self.child(&target.name).pointer_mut(parent).unwrap()
                        [field.replace("~1", "/")] = value;
                }
            }
            Action::Delete { targets, .. } => {
                targets.iter().for_each(|target| self.delete(&target.name))
            }
            Action::CreatePods(_) => unreachable!(),
        }
    }

    fn ask(&mut self, call: Call) {
        let pod = &call.dashboard.pod;
        let reply = match &call.request {
            _ if self.failing_ports.contains(&call.dashboard.port) => {
                Reply::Unreachable("timed out".into())
            }
            Request::Put { body, .. } if body.to_string().contains(REFUSED) => {
                Reply::Rejected("no".into())
            }
            Request::Put { body, .. } => {
                self.configs.insert(pod.clone(), body.clone());
                Reply::Accepted
            }
            _ => match self
                .configs
                .get(pod)
                .and_then(|config| config["applications"][0]["name"].as_str())
            {
                None if call.dashboard.port == 8000 => Reply::Unreachable("refused".into()),
                None => Reply::Read(vec![json!({})]),
                Some(name) => {
                    let status = if name == BROKEN { "DEPLOY_FAILED" } else { "RUNNING" };
                    Reply::Read(vec![json!({"applications": {name: {"status": status}}})])
                }
            },
        };
        self.answers.retain(|answer| answer.call.dashboard != call.dashboard);
        self.asked.push(call.clone());
        self.answers.push(Answer { call, at: self.now, reply });
    }

    fn play_gateway(&mut self) {
        let status = if self.gateway_works { "True" } else { "False" };
        let conditions = ["Accepted", "Programmed", "ResolvedRefs"]
            .map(|name| json!({"type": name, "status": status}));
        let parent = json!({"parentRef": {"name": "demo-gateway"}, "conditions": conditions});
        for child in self
            .children
            .iter_mut()
            .filter(|it| it["kind"] == "Gateway" || it["kind"] == "HTTPRoute")
        {
            child["status"] = json!({"conditions": conditions, "parents": [parent]});
        }
    }

    pub fn delete(&mut self, name: &str) {
        self.children.retain(|child| name_of(child) != name && owner_of(child) != name);
    }

    pub fn child(&mut self, name: &str) -> &mut Value {
        self.children.iter_mut().find(|child| name_of(child) == name).unwrap()
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.children.iter().filter(|child| child["kind"] == kind).collect()
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        self.all(kind).into_iter().map(name_of).collect()
    }

    pub fn active(&self) -> String {
        self.status.active.ray_cluster_name.clone()
    }

    /// The application that a cluster runs; empty if there is none, or no such cluster.
    pub fn application_of(&self, cluster: &str) -> String {
        let head = format!("{cluster}-head");
        let config = self.configs.get(&head).filter(|_| self.names("Pod").contains(&head));
        config
            .and_then(|config| config["applications"][0]["name"].as_str())
            .unwrap_or_default()
            .to_owned()
    }

    /// The application that a request to the serve Service reaches.
    pub fn reply(&mut self) -> String {
        let cluster = self.child("demo-serve-svc")["spec"]["selector"]["ray.io/cluster"]
            .as_str()
            .unwrap()
            .to_owned();
        self.application_of(&cluster)
    }

    /// The condition as `STATUS REASON`.
    pub fn condition(&self, name: &str) -> String {
        self.status
            .conditions
            .get(name)
            .map(|it| format!("{:?} {}", it.status, it.reason))
            .unwrap_or_default()
    }
}

pub fn view<T: DeserializeOwned>(object: &Value) -> T {
    serde_json::from_str(&object.to_string()).unwrap()
}

fn owner_of(child: &Value) -> &Value {
    &child["metadata"]["ownerReferences"][0]["name"]
}

fn head_of(cluster: &str) -> Value {
    json!({
        "kind": "Pod",
        "metadata": {
            "name": format!("{cluster}-head"),
            "labels": {"ray.io/node-type": "head", "ray.io/serve": "false"},
            "annotations": {"ray.io/ft-enabled": "false"},
            "ownerReferences": [{"name": cluster}],
        },
        "status": {"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]},
    })
}
