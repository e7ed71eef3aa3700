//! Ray's HTTP API: jobs and Serve. A head that dies forgets both.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::api::{Object, PODS, Refusal, Reply, Request, items, text};
use crate::clock::{self, Millis, SECOND};
use crate::invariants::{Sender, Submission};
use crate::world::{Author, World};

/// The running heads, by pod UID.
#[derive(Default)]
pub struct Ray(BTreeMap<String, Head>);

#[derive(Default)]
struct Head {
    cluster: String,
    session: String,
    jobs: BTreeMap<String, Job>,
    serve_config: Value,
    deployed_at: Millis,
    /// Whether it has accepted a job since the last tick.
    has_news: bool,
}

struct Job {
    start: Millis,
    end: Millis,
    result: &'static str,
}

impl Ray {
    pub(super) fn start(&mut self, pod: &Object, now: Millis) {
        let (cluster, session) =
            (pod.label("ray.io/cluster").to_owned(), format!("session_{now}_"));
        self.0.insert(pod.uid.clone(), Head { cluster, session, ..Head::default() });
    }

    pub(super) fn is_in_session(&self, head: &str, session: &str) -> bool {
        self.0.get(head).is_some_and(|head| head.session == session)
    }

    pub(super) fn stop(&mut self, pod: &Object) {
        self.0.remove(&pod.uid);
    }

    /// The UID of a head that has just accepted a job.
    pub(super) fn take_news(&mut self) -> Option<String> {
        self.0
            .iter_mut()
            .find_map(|(uid, it)| std::mem::take(&mut it.has_news).then(|| uid.clone()))
    }

    pub fn runs_in(&self, pod: &Object) -> bool {
        self.0.contains_key(&pod.uid)
    }

    pub fn serve_config(&self, head: &str) -> &Value {
        self.0.get(head).map_or(&Value::Null, |head| &head.serve_config)
    }
}

impl World {
    /// `target` is `POD:PORT`.
    pub fn call_ray(
        &mut self,
        namespace: &str,
        target: &str,
        path: &str,
        request: &Request,
        author: Author,
    ) -> Reply {
        let (now, name) = (self.now(), target.split(':').next().unwrap_or_default());
        let Some(pod) = self.server.get(namespace, PODS, name) else {
            return Refusal(404, "pod not found").into();
        };
        if !self.machines.is_reachable(pod.node()) {
            return Refusal(503, "no route to host").into();
        }
        let uid = pod.uid.clone();
        let Some(head) = self.ray.0.get_mut(&uid) else {
            return Refusal(503, "connection refused").into();
        };
        let job_id = path.strip_prefix("/api/jobs/").map(|rest| rest.trim_end_matches("/stop"));
        match (&*request.method, path, job_id) {
            ("GET", "/-/healthz", _) if head.serve_config.is_null() => {
                Refusal(503, "connection refused").into()
            }
            ("GET", "/-/healthz", _) => Reply::plain(200, "success"),
            ("GET", "/api/serve/applications/", _) => Reply::new(200, &head.applications(now)),
            ("PUT", "/api/serve/applications/", _) => {
                if head.serve_config != request.body {
                    (head.serve_config, head.deployed_at) =
                        (request.body.clone(), now + self.rng.u64(..3 * SECOND));
                }
                self.trace.note(now, author, || format!("deploys to {name}: {}", request.body));
                Reply::plain(200, "")
            }
            ("GET", "/api/version", _) => Reply::new(200, &json!({"session_name": head.session})),
            ("GET", "/api/v0/jobs", _) => {
                let live = head.jobs.values().filter(|job| now < job.end).map(|job| job.info(now));
                let list = json!({"total": head.jobs.len(), "result": live.collect::<Value>()});
                Reply::new(200, &json!({"data": {"result": list}}))
            }
            ("GET", "/api/v0/actors", _) => {
                Reply::new(200, &json!({"data": {"result": {"result": []}}}))
            }
            ("GET", "/api/component_activities", _) => {
                Reply::new(200, &json!({"driver": {"is_active": "INACTIVE"}}))
            }
            ("POST", _, Some("")) => {
                let Author::Operator { .. } = author else { return Reply::plain(403, "") };
                let is_taken =
                    self.submit(&uid, text(&request.body["submission_id"]), Sender::Operator);
                if is_taken {
                    Reply::plain(200, "{}")
                } else {
                    Reply::plain(500, "Job already exists")
                }
            }
            (method, _, Some(id)) => {
                let Some(job) = head.jobs.get_mut(id) else {
                    return Reply::plain(404, "Job does not exist");
                };
                if method == "POST" && now < job.end {
                    (job.end, job.result) = (now, "STOPPED");
                }
                let reply = Reply::new(200, &job.info(now));
                self.job_status(&uid, id);
                reply
            }
            _ => Reply::plain(404, "Not Found"),
        }
    }

    /// Returns whether Ray accepted the job. A head accepts each id only once.
    pub fn submit(&mut self, pod: &str, id: &str, sender: Sender) -> bool {
        let now = self.now();
        let Some(head) = self.ray.0.get_mut(pod).filter(|head| !head.jobs.contains_key(id)) else {
            return false;
        };
        let result = if self.rng.u8(..4) == 0 { "FAILED" } else { "SUCCEEDED" };
        // Some jobs outlast the time that Kubernetes needs to notice a lost node.
        let longest = if self.rng.u8(..4) == 0 { 60 } else { 12 } * SECOND;
        head.has_news = true;
        head.jobs.insert(
            id.to_owned(),
            Job { start: now, end: now + self.rng.u64(SECOND..longest), result },
        );
        self.trace
            .note(now, "ray", || format!("takes job {id} on {} from {sender:?}", head.cluster));
        let session = head.session.clone();
        let submission =
            Submission { head: pod.to_owned(), session, sender, version: self.server.version() };
        self.checker.review_submission(id, &head.cluster, submission, &self.server);
        for (other, head) in self.ray.0.iter().filter(|(other, _)| *other != pod) {
            if head.jobs.values().any(|job| now < job.end) {
                self.checker.review_copy_of_job(other, pod, &self.server);
            }
        }
        true
    }

    /// `None` if the head does not know the job.
    pub fn job_status(&mut self, pod: &str, id: &str) -> Option<&'static str> {
        let head = self.ray.0.get(pod)?;
        let status = head.jobs.get(id)?.status(self.server.now);
        if status != "RUNNING" {
            self.checker.note_result(&head.cluster);
        }
        Some(status)
    }
}

impl Head {
    fn applications(&self, now: Millis) -> Value {
        let status = if now < self.deployed_at { "DEPLOYING" } else { "RUNNING" };
        let entry = |application: &Value| {
            (text(&application["name"]).to_owned(), json!({"status": status}))
        };
        json!({"applications": items(&self.serve_config["applications"]).iter().map(entry).collect::<Map<_, _>>()})
    }
}

impl Job {
    fn status(&self, now: Millis) -> &'static str {
        if now < self.end { "RUNNING" } else { self.result }
    }

    fn info(&self, now: Millis) -> Value {
        let [start, end] =
            [self.start, self.end].map(|time| clock::timestamp(time).as_millisecond());
        json!({"status": self.status(now), "start_time": start, "end_time": (now >= self.end).then_some(end)})
    }
}
