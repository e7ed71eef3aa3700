//! A fake cluster around one RayJob. Plans apply at once; each test drives the kubelet, Ray and the
//! clock.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use model::diagnosis::{Diagnosis, Severity};
use model::kind::Kind;
use model::ray::dashboard::{Answer, JobInfo, Reply, Request};
use model::ray::job_status::{JobStatus, RayJobStatus, Stage};
use model::workload::Stored;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ray::cluster;
use crate::ray::job::{self, JobPlan, Observed, ObservedCluster};
use crate::{Action, Context, PodNames, Settings};

pub const SESSION: &str = "session_1";
pub const SUBMITTING_MODES: [&str; 3] = ["K8sJobMode", "HTTPMode", "SidecarMode"];

/// Objects are JSON, and null where they do not exist.
#[derive(Clone)]
pub struct World {
    pub job: Value,
    pub status: RayJobStatus,
    pub cluster: Value,
    pub head: Value,
    pub submitter: Value,
    pub submitter_pod: Value,
    pub service: Value,
    /// What Ray answers from now on.
    pub ray: Reply,
    pub now: Timestamp,
    pub settings: Settings,
    pub diagnosis: Option<Diagnosis>,
    pub wake: Option<Timestamp>,
    pub stages: Vec<Stage>,
    pub requests: Vec<Request>,
    pub warnings: Vec<String>,
    pub is_deleted: bool,
    answer: Option<Answer>,
    version: u64,
}

pub fn cluster_spec() -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray:2"}]}});
    let workers = json!({"groupName": "small", "replicas": 1, "minReplicas": 0, "maxReplicas": 1, "template": template});
    json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]})
}

impl World {
    /// A minimal new job, with `spec` merged in.
    pub fn new(spec: Value) -> World {
        let mut job = json!({
            "metadata": {"name": "demo", "namespace": "ns", "uid": "job-uid", "generation": 1},
            "spec": {"entrypoint": "python main.py", "rayClusterSpec": cluster_spec()},
        });
        merge(&mut job["spec"], &spec);
        World {
            job,
            status: RayJobStatus::default(),
            cluster: Value::Null,
            head: Value::Null,
            submitter: Value::Null,
            submitter_pod: Value::Null,
            service: Value::Null,
            ray: Reply::NoSuchJob,
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            settings: Settings::default(),
            diagnosis: None,
            wake: None,
            stages: Vec::new(),
            requests: Vec::new(),
            warnings: Vec::new(),
            is_deleted: false,
            answer: None,
            version: 0,
        }
    }

    pub fn on_shared_cluster(spec: Value) -> World {
        let mut world = World::new(spec);
        merge(
            &mut world.job["spec"],
            &json!({"rayClusterSpec": null, "clusterSelector": {"ray.io/cluster": "shared"}}),
        );
        world.cluster = json!({"metadata": {"name": "shared", "namespace": "ns", "uid": "1"}, "spec": cluster_spec()});
        world
    }

    pub fn owned_by_flyte(mut self) -> World {
        self.job["metadata"]["ownerReferences"] = json!([{"apiVersion": "flyte.lyft.com/v1alpha1", "kind": "flyteworkflow", "controller": true}]);
        self
    }

    /// Makes the cluster ready. Ray has not started the job yet.
    pub fn provisioned(mut self) -> World {
        self.settle().provision();
        self
    }

    pub fn running(self) -> World {
        let mut world = self.provisioned();
        world.ray_says(JobStatus::Running).wait(2);
        world.assert_is(Stage::Running, JobStatus::Running, "");
        world
    }

    pub fn provision(&mut self) -> &mut World {
        assert!(!self.cluster.is_null(), "there is no cluster to provision");
        self.start_head();
        self.cluster["status"] = json!({"state": "ready", "head": {"podName": "head"}});
        self.settle()
    }

    /// Each call creates a head pod with a new UID.
    pub fn start_head(&mut self) {
        self.version += 1;
        let (uid, labels) =
            (format!("head-uid-{}", self.version), json!({"ray.io/node-type": "head"}));
        self.head = json!({
            "metadata": {"name": "head", "namespace": "ns", "uid": uid, "labels": labels},
            "spec": self.cluster["spec"]["headGroupSpec"]["template"]["spec"],
            "status": {"phase": "Running", "podIP": "10.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]},
        });
    }

    /// Sets the status that the next poll returns.
    pub fn ray_says(&mut self, status: JobStatus) -> &mut World {
        let now = Some(self.now.as_millisecond());
        let start_time = if let Reply::Job(before) = &self.ray { before.start_time } else { now };
        let (message, end_time) =
            (Some(format!("Ray says {status:?}")), now.filter(|_| status.is_terminal()));
        self.ray = Reply::Job(JobInfo { status, message, start_time, end_time, metadata: None });
        self
    }

    pub fn ray_is_unreachable(&mut self) -> &mut World {
        self.ray = Reply::Unreachable("connection refused".to_owned());
        self
    }

    /// The submitter, if the mode has one, exits with this termination message and is not retried.
    pub fn submitter_exits(&mut self, code: i32, message: &str) -> &mut World {
        let end = json!({"exitCode": code, "message": message, "finishedAt": self.now});
        let statuses = json!([{"name": "ray-job-submitter", "state": {"terminated": end}}]);
        if self.job["spec"]["submissionMode"] == "SidecarMode" {
            self.head["status"]["containerStatuses"] = statuses;
        } else if !self.submitter.is_null() {
            self.start_submitter_pod();
            self.submitter_pod["status"] = json!({"containerStatuses": statuses});
            let (end, message) =
                if code == 0 { ("Complete", "") } else { ("Failed", "Out of retries") };
            self.submitter["status"] =
                json!({"conditions": [{"type": end, "status": "True", "message": message}]});
        }
        self
    }

    pub fn start_submitter_pod(&mut self) {
        self.submitter_pod = json!({"metadata": {"creationTimestamp": self.now}, "spec": self.submitter["spec"]["template"]["spec"]});
    }

    /// Ends the job in Ray, exits the submitter, and waits for the next poll.
    pub fn ends(&mut self, status: JobStatus) -> &mut World {
        self.ray_says(status).submitter_exits(0, "").wait(2)
    }

    pub fn edit(&mut self, spec: Value) -> &mut World {
        merge(&mut self.job["spec"], &spec);
        self.settle()
    }

    pub fn is_diagnosed(&mut self, code: &'static str, summary: &str) -> &mut World {
        let (code, summary, since) =
            (model::diagnosis::Code::new(code), summary.to_owned(), self.now.into());
        self.diagnosis =
            Some(Diagnosis { code, severity: Severity::Error, summary, fix: String::new(), since });
        self
    }

    /// Advances the clock. Only the planner's own requeues cause reconciles, so a missing requeue
    /// fails the test.
    pub fn wait(&mut self, seconds: i64) -> &mut World {
        let end = self.now + SignedDuration::from_secs(seconds);
        while let Some(wake) = self.wake.filter(|&wake| wake <= end) {
            self.now = wake;
            self.settle();
        }
        self.now = end;
        self
    }

    /// Advances the clock with the operator down, then restarts the operator.
    pub fn operator_returns_after(&mut self, seconds: i64) -> &mut World {
        self.now += SignedDuration::from_secs(seconds);
        self.answer = None;
        self.settle()
    }

    /// Reconciles until nothing changes.
    pub fn settle(&mut self) -> &mut World {
        assert!(
            (0..20).any(|_| !self.reconcile()),
            "the planner never comes to rest: {:#?}",
            self.plan()
        );
        self
    }

    #[track_caller]
    pub fn assert_is(&self, stage: Stage, job_status: JobStatus, reason: &str) {
        let status = &self.status;
        let found = (&status.job_deployment_status, &status.job_status, &*status.reason);
        assert_eq!(
            found,
            (&stage, &job_status, reason),
            "{}: {status:#?}",
            self.job["spec"]["submissionMode"]
        );
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(self.status.message.contains(text), "{:?} lacks {text:?}", self.status.message);
    }

    pub fn count_requests(&self, is_counted: fn(&Request) -> bool) -> usize {
        self.requests.iter().filter(|request| is_counted(request)).count()
    }

    pub fn ignored_edit(&self) -> Vec<String> {
        job::ignored_edit(
            &decode::<Stored>(&self.job).validate().unwrap(),
            &self.status,
            &self.observe(),
        )
    }

    pub fn plan(&self) -> JobPlan {
        let mut stored: Stored = decode(&self.job);
        stored.meta.resource_version = self.version.to_string();
        let (settings, diagnosis) = (&self.settings, self.diagnosis.clone());
        let cx = Context {
            nodes: &Default::default(),
            now: self.now,
            settings,
            pod_names: &PodNames::default(),
            refusals: &[],
            diagnosis,
        };
        match stored.validate() {
            _ if stored.meta.is_terminating() => {
                job::finalize(&stored.meta, &self.status, &self.observe())
            }
            Ok(job) => job::plan(&job, &self.status, &self.observe(), &cx),
            Err(_) => job::reject(&stored.meta, &self.status, &cx),
        }
    }

    /// Returns whether anything changed.
    pub fn reconcile(&mut self) -> bool {
        let plan = self.plan();
        let is_idle = plan.status == self.status
            && plan.metadata.is_empty()
            && plan.actions.is_empty()
            && plan.ray_calls.is_empty();
        if self.is_deleted {
            self.wake = None;
            return false;
        }
        self.version += 1;
        merge(&mut self.job["metadata"], &plan.metadata.into());
        if plan.status.job_deployment_status != self.status.job_deployment_status {
            self.stages.push(plan.status.job_deployment_status.clone());
        }
        (self.status, self.wake) = (plan.status, plan.wake);
        self.warnings.extend(plan.events.into_iter().map(|warning| warning.note));
        plan.actions.into_iter().for_each(|action| self.perform(action));
        for call in plan.ray_calls {
            self.requests.push(call.request.clone());
            if matches!(call.request, Request::Submit { .. }) && self.ray == Reply::NoSuchJob {
                self.ray_says(JobStatus::Pending);
            }
            let reply = match (&call.request, &self.ray) {
                (Request::Session { .. }, Reply::NoSuchJob) => Reply::Session(Some(SESSION.into())),
                (Request::Stop, Reply::Job(_)) => Reply::Stopped,
                (_, reply) => reply.clone(),
            };
            self.answer = Some(Answer { call, at: self.now, reply });
        }
        !is_idle
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Create(mut child) => {
                child.manifest["metadata"]["uid"] = json!(format!("uid-{}", self.version));
                let earlier = std::mem::replace(self.child(child.kind), child.manifest);
                assert!(earlier.is_null(), "a second {} beside {earlier}", child.kind);
            }
            Action::Patch { target, patch } => {
                for (pointer, value) in patch {
                    let (parent, field) = pointer.rsplit_once('/').unwrap();
                    self.child(target.kind).pointer_mut(parent).unwrap()[field] = value;
                }
            }
            Action::Delete { targets, .. } => match targets[0].kind {
                Kind::RAY_JOB => self.is_deleted = true,
                Kind::RAY_CLUSTER => {
                    (self.cluster, self.head, self.ray) =
                        (Value::Null, Value::Null, Reply::NoSuchJob)
                }
                kind => (*self.child(kind), self.submitter_pod) = (Value::Null, Value::Null),
            },
            Action::CreatePods(_) => panic!("a job creates no pods itself"),
        }
    }

    fn child(&mut self, kind: Kind) -> &mut Value {
        match kind {
            Kind::RAY_CLUSTER => &mut self.cluster,
            Kind::JOB => &mut self.submitter,
            Kind::SERVICE => &mut self.service,
            other => panic!("a job has no {other}"),
        }
    }

    fn observe(&self) -> Observed {
        let cluster = existing::<Stored>(&self.cluster).map(|stored| {
            let name = format!("{}-head-svc", stored.meta.name);
            let service =
                json!({"metadata": {"name": name, "namespace": "ns", "labels": {"ray.io/node-type": "head"}}});
            let (pods, services) = (Vec::from_iter(existing(&self.head)), vec![decode(&service)]);
            let children = cluster::Observed { pods, services, ..Default::default() };
            ObservedCluster { meta: stored.meta.clone(), spec: stored.spec(), status: stored.status(), children }
        });
        Observed {
            cluster,
            submitter: existing(&self.submitter),
            submitter_pods: Vec::from_iter(existing(&self.submitter_pod)),
            services: Vec::from_iter(existing(&self.service)),
            answer: self.answer.clone(),
            ..Observed::default()
        }
    }
}

fn decode<T: DeserializeOwned>(object: &Value) -> T {
    serde_json::from_str(&object.to_string()).unwrap()
}

fn existing<T: DeserializeOwned>(object: &Value) -> Option<Arc<T>> {
    (!object.is_null()).then(|| decode(object))
}

/// A JSON merge patch.
pub fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return target.clone_from(patch) };
    for (name, value) in fields {
        match target.as_object_mut() {
            Some(target) if value.is_null() => drop(target.remove(name)),
            _ => merge(&mut target[name], value),
        }
    }
}
