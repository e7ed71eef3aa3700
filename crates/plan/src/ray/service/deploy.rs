//! Sends each cluster its Serve config, and polls the status of its applications.

use model::diagnosis::quotes_logs;
use model::names::digest;
use model::ray::dashboard::{Answer, Call, Dashboard, Reply, Request};
use model::ray::service::notes::{REJECTED, SENT, UNREACHABLE_SINCE};
use model::ray::service::serve::{self, CAPACITY};
use model::ray::service::status::Side;
use model::view::Pod;
use serde_json::{Value, json};

use super::choice::Lead;
use super::shape::replace;
use super::{Cluster, Observed, Planner, ServicePlan};
use crate::Context;
use crate::ray::job::dashboard;

/// The poll interval while the cluster is changing.
pub const BUSY: i64 = 2;
const STEADY: i64 = 30;
/// Annotations are limited to 256 KiB in total. For a larger config, only a digest is stored.
const LARGEST_NOTE: usize = 128 << 10;

/// For each cluster, whether it runs its config and has an endpoint for requests.
#[derive(Clone, Copy)]
pub struct Readiness {
    pub active: bool,
    pub pending: bool,
}

impl Planner<'_> {
    pub(super) fn deploy(&mut self, lead: Lead) -> Readiness {
        self.start_shares();
        let config = json!(self.service.spec.serve_config().unwrap_or_default());
        let (mut active, mut pending) =
            (self.plan.status.active.clone(), self.plan.status.pending.clone());
        let excludes_head = self.service.spec.exclude_head_pod_from_serve_svc;
        let quotes_logs = quotes_logs(&self.service.meta, self.cx.settings.logs_in_status);
        let mut deployer = Deployer {
            seen: self.seen,
            cx: self.cx,
            excludes_head,
            quotes_logs,
            plan: &mut self.plan,
        };
        let readiness = Readiness {
            active: deployer.tend(&mut active, (lead == Lead::Active).then_some(&config)),
            pending: deployer.tend(&mut pending, (lead == Lead::Pending).then_some(&config)),
        };
        (self.plan.status.active, self.plan.status.pending) = (active, pending);
        readiness
    }
}

pub struct Deployer<'a> {
    pub seen: &'a Observed,
    pub cx: &'a Context<'a>,
    pub excludes_head: bool,
    pub quotes_logs: bool,
    pub plan: &'a mut ServicePlan,
}

impl<'a> Deployer<'a> {
    /// Deploys `config` to one cluster, or the last sent config if `None`. Returns whether the
    /// cluster is ready.
    pub fn tend(&mut self, side: &mut Side, config: Option<&Value>) -> bool {
        let Some(cluster) = self.seen.cluster(side) else { return false };
        side.ray_cluster_status.clone_from(&cluster.status);
        let config = config.map(|config| serve::for_cluster(config, cluster.spec.as_ref()));
        let config = config.as_ref();
        let usable = config.filter(|config| rejection(cluster, config).is_none());
        let mut body = usable.cloned().or_else(|| last_sent(cluster));
        if let Some((body, capacity)) = body.as_mut().zip(side.target_capacity) {
            body[CAPACITY] = json!(capacity);
        }
        let is_current = match cluster.ready_head().zip(dashboard(cluster)) {
            Some((head, dashboard)) => self.converse(cluster, head, dashboard, side, usable, body),
            None => {
                side.application_statuses.clear();
                cluster.note("RayCluster", UNREACHABLE_SINCE, "", self.plan);
                false
            }
        };
        self.label_head(cluster, side);
        is_current && usable == config && side.runs() && cluster.endpoints() > 0
    }

    /// Handles Ray's latest answer and plans the next call. Returns whether `side` now reflects
    /// `body`.
    fn converse(
        &mut self,
        cluster: &Cluster,
        head: &Pod,
        dashboard: Dashboard,
        side: &mut Side,
        config: Option<&Value>,
        body: Option<Value>,
    ) -> bool {
        let is_sent =
            body.as_ref().is_none_or(|body| cluster.meta.annotation(SENT) == Some(&record(body)));
        let read = Call::new(dashboard.clone(), serve::read());
        let send = body
            .clone()
            .map_or(read.clone(), |body| Call::new(dashboard.clone(), serve::put(body)));
        // We cannot know a new head's config, or whether a call from before an operator restart
        // arrived. Sending twice is harmless.
        let Some(answer) = self.answer_from(&dashboard, head) else {
            self.plan.ray_calls.push(send);
            return false;
        };
        let is_unreachable = matches!(answer.reply, Reply::Unreachable(_));
        let since = is_unreachable
            .then(|| cluster.noted_time(UNREACHABLE_SINCE).unwrap_or(answer.at.into()));
        cluster.note(
            "RayCluster",
            UNREACHABLE_SINCE,
            &since.map(|it| it.to_string()).unwrap_or_default(),
            self.plan,
        );

        match (&answer.call.request, &answer.reply) {
            (Request::Read(_), Reply::Read(replies)) => {
                side.application_statuses = replies
                    .first()
                    .map(|reply| serve::applications(reply, self.quotes_logs))
                    .unwrap_or_default();
                if !is_sent {
                    self.plan.ray_calls.push(send);
                } else if side.application_statuses.is_empty()
                    && body.as_ref().is_some_and(serve::has_applications)
                {
                    self.ask_after(answer, BUSY, send);
                } else {
                    self.ask_after(
                        answer,
                        if self.is_steady(cluster, side) { STEADY } else { BUSY },
                        read,
                    );
                }
                return is_sent;
            }
            (Request::Put { body: sent, .. }, Reply::Accepted) => {
                let only_scales =
                    last_sent(cluster).is_some_and(|earlier| identity(&earlier) == identity(sent));
                let role = if only_scales { "ServeTargetCapacity" } else { "ServeApplications" };
                // The next answer replaces this one, so make no call until the annotation is
                // stored.
                if cluster.note(role, SENT, &record(sent), self.plan) {
                    self.plan.ray_calls.push(if body.as_ref() == Some(sent) { read } else { send });
                }
            }
            (Request::Put { body: sent, .. }, Reply::Rejected(cause))
                if config.is_some_and(|config| identity(config) == identity(sent)) =>
            {
                let note = format!("{} {cause}", rejection_key(head, sent));
                cluster.note("RayCluster", REJECTED, &note, self.plan);
                self.plan.warn(
                    "FailedToUpdateServeApplications",
                    "Ray refused serveConfigV2; `heliostat doctor` has its words",
                );
            }
            (Request::Read(_), _) if is_sent => self.ask_after(answer, BUSY, read),
            _ => self.ask_after(answer, BUSY, send),
        }
        false
    }

    /// The latest answer from this port. Answers from before the head last became ready are
    /// ignored.
    pub(super) fn answer_from(&self, port: &Dashboard, head: &Pod) -> Option<&'a Answer> {
        let ready_since = head
            .ready
            .as_ref()
            .and_then(|ready| ready.last_transition_time)
            .map(|it| it.timestamp());
        // A node whose clock runs ahead must not make every answer look old.
        let since = ready_since.filter(|since| *since <= self.cx.now);
        self.seen
            .answers
            .iter()
            .find(|answer| answer.call.dashboard == *port && Some(answer.at) >= since)
    }

    pub(super) fn ask_after(&mut self, answer: &Answer, seconds: i64, call: Call) {
        if self.plan.is_due(
            model::time::after(answer.at, jiff::SignedDuration::from_secs(seconds)),
            self.cx.now,
        ) {
            self.plan.ray_calls.push(call);
        }
    }

    /// Whether all applications run and the cluster's status has not changed lately. Ray takes a
    /// while to notice a change in the pods.
    pub(super) fn is_steady(&self, cluster: &Cluster, side: &Side) -> bool {
        let is_calm = cluster
            .status
            .last_update_time
            .is_none_or(|time| time.plus_seconds(STEADY) <= self.cx.now);
        is_calm && side.runs()
    }
}

/// Ray's error, if the current head has rejected this config.
pub fn rejection<'a>(cluster: &'a Cluster, config: &Value) -> Option<&'a str> {
    let (key, cause) = cluster.meta.annotation(REJECTED)?.split_once(' ')?;
    (key == rejection_key(cluster.children.head()?, config)).then_some(cause)
}

fn rejection_key(head: &Pod, config: &Value) -> String {
    digest(&[&head.meta.uid, &identity(config)])
}

/// The config as text, without `target_capacity`.
fn identity(config: &Value) -> String {
    let mut config = config.clone();
    replace(&mut config, &format!("/{CAPACITY}"), Value::Null);
    config.to_string()
}

fn last_sent(cluster: &Cluster) -> Option<Value> {
    serde_json::from_str(cluster.meta.annotation(SENT)?).ok().filter(Value::is_object)
}

fn record(body: &Value) -> String {
    let text = body.to_string();
    if text.len() <= LARGEST_NOTE { text } else { digest(&[&text]) }
}
