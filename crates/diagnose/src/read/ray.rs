//! Asks a Ray head what its jobs are doing. Each function returns `None` until the result is
//! available, and if the request fails.
//!
//! Ray's replies quote environment variables and command lines, so only the listed fields are kept.

use jiff::Timestamp;
use model::names::url_segment;
use model::ray::dashboard::{Dashboard, job_path};
use model::ray::job_status::JobStatus;
use model::time::Time;
use serde::Deserialize;
use serde_json::Value;

use super::json::{decode, text};
use crate::context::Context;
use crate::query::{Query, QueryResult};

/// A job that ends sooner costs no request.
const GRACE_SECONDS: i64 = 20;
const LOG_LINES: usize = 50;

#[derive(Clone, Copy)]
pub struct Head<'c, 'a> {
    pub ctx: &'c Context<'a>,
    pub dashboard: &'c Dashboard,
}

/// A job whose driver has connected to Ray.
pub struct Driver<'c, 'a> {
    pub head: Head<'c, 'a>,
    pub job: Job<'a>,
}

/// A row of one of Ray's listings.
pub trait Row<'a>: Deserialize<'a> + Default {
    const LISTING: &'static str;
    const FIELDS: &'static [&'static str];
    /// Ray sorts by id, so a longer listing gives an arbitrary sample.
    const LIMIT: usize;
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing<T: Default> {
    /// How many rows match.
    #[serde(rename = "num_filtered")]
    pub count: i64,
    #[serde(rename = "result")]
    pub rows: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job<'a> {
    pub job_id: &'a str,
    pub submission_id: &'a str,
    pub status: &'a str,
    pub start_time: f64,
    pub driver_node_id: &'a str,
    pub driver_info: DriverInfo<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DriverInfo<'a> {
    pub node_ip_address: &'a str,
    pub pid: &'a str,
}

impl Job<'_> {
    pub const FIELDS: [&'static str; 6] =
        ["job_id", "submission_id", "status", "start_time", "driver_node_id", "driver_info"];
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node<'a> {
    pub node_id: &'a str,
    pub node_ip: &'a str,
    pub state: &'a str,
    /// Amounts by resource name. Findings quote this JSON.
    pub resources_total: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Task<'a> {
    pub task_id: &'a str,
    pub parent_task_id: &'a str,
    pub name: &'a str,
    pub r#type: &'a str,
    pub error_type: &'a str,
    pub actor_id: &'a str,
    pub node_id: &'a str,
    pub worker_pid: i64,
    pub required_resources: Value,
    pub creation_time_ms: f64,
    pub start_time_ms: f64,
}

impl<'a> Row<'a> for Task<'a> {
    const LISTING: &'static str = "tasks";
    const FIELDS: &'static [&'static str] = &[
        "task_id",
        "parent_task_id",
        "name",
        "type",
        "error_type",
        "actor_id",
        "node_id",
        "worker_pid",
        "required_resources",
        "creation_time_ms",
        "start_time_ms",
    ];
    const LIMIT: usize = 100;
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Actor<'a> {
    pub actor_id: &'a str,
    pub class_name: &'a str,
    pub state: &'a str,
    pub node_id: &'a str,
    pub pid: i64,
    pub required_resources: Value,
    pub death_cause: Value,
    num_restarts: &'a str,
    num_restarts_due_to_node_preemption: &'a str,
    num_restarts_due_to_lineage_reconstruction: &'a str,
}

impl<'a> Row<'a> for Actor<'a> {
    const LISTING: &'static str = "actors";
    const FIELDS: &'static [&'static str] = &[
        "actor_id",
        "class_name",
        "state",
        "node_id",
        "pid",
        "required_resources",
        "death_cause/runtime_env_failed_context",
        "num_restarts",
        "num_restarts_due_to_node_preemption",
        "num_restarts_due_to_lineage_reconstruction",
    ];
    const LIMIT: usize = 200;
}

impl Actor<'_> {
    /// How often the actor's process has died by itself.
    pub fn crashes(&self) -> u32 {
        let [all, preempted, rebuilt] = [
            self.num_restarts,
            self.num_restarts_due_to_node_preemption,
            self.num_restarts_due_to_lineage_reconstruction,
        ]
        .map(|count| count.parse::<u32>().unwrap_or(0));
        all.saturating_sub(preempted).saturating_sub(rebuilt)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Worker<'a> {
    pub node_id: &'a str,
    pub start_time_ms: f64,
    pub end_time_ms: f64,
}

impl<'a> Row<'a> for Worker<'a> {
    const LISTING: &'static str = "workers";
    const FIELDS: &'static [&'static str] = &["node_id", "start_time_ms", "end_time_ms"];
    const LIMIT: usize = 100;
}

/// Ray gives times in milliseconds since 1970.
pub fn time(milliseconds: f64) -> Time {
    Timestamp::from_millisecond(milliseconds as i64).unwrap_or_default().into()
}

impl<T: Default> Listing<T> {
    pub fn is_sample(&self) -> bool {
        self.count > self.rows.len() as i64
    }
}

impl<'a> Context<'a> {
    /// The head on which a RayJob is pending or running.
    pub fn job_head(&self) -> Option<Head<'_, 'a>> {
        let job = self.ray.job?;
        let is_active = matches!(job.status.job_status, JobStatus::Pending | JobStatus::Running);
        let is_due =
            is_active && self.has_elapsed(job.status.ray_job_info.start_time?, GRACE_SECONDS);
        Some(Head { ctx: self, dashboard: job.dashboard.filter(|_| is_due)? })
    }

    pub fn driver(&self) -> Option<Driver<'_, 'a>> {
        let head = self.job_head()?;
        let job: Job = decode(head.get(job_path(&self.ray.job?.status.job_id), &Job::FIELDS)?);
        (!job.job_id.is_empty()).then_some(Driver { head, job })
    }

    /// Whether every worker that the RayJob's cluster wants is ready.
    pub fn has_all_workers(&self) -> bool {
        let cluster = self.ray.job.and_then(|job| job.cluster);
        cluster.is_some_and(|it| it.ready_worker_replicas >= it.desired_worker_replicas)
    }
}

impl<'a> Head<'_, 'a> {
    /// Without fields to keep, the reply is taken as text.
    pub fn ask(self, path: String, keep: &[impl ToString]) -> Option<&'a QueryResult> {
        let keep = keep.iter().map(ToString::to_string).collect();
        self.ctx.query(Query::Ray { dashboard: self.dashboard.clone(), path, keep })
    }

    pub fn get(self, path: String, keep: &[impl ToString]) -> Option<&'a Value> {
        self.ask(path, keep)?.as_ref().ok()
    }

    /// The rows in which each of these fields has its value.
    pub fn list<T: Row<'a>>(self, filters: &[(&str, &str)]) -> Option<Listing<T>> {
        let filter = |(key, value): &(&str, &str)| {
            format!("&filter_keys={key}&filter_predicates=%3D&filter_values={}", url_segment(value))
        };
        let filters: String = filters.iter().map(filter).collect();
        let path = format!("/api/v0/{}?detail=1&timeout=4&limit={}{filters}", T::LISTING, T::LIMIT);
        let fields = T::FIELDS.iter().map(|field| format!("data/result/result/*/{field}"));
        let keep: Vec<_> = fields.chain(["data/result/num_filtered".to_owned()]).collect();
        Some(decode(&self.get(path, &keep)?["data"]["result"]))
    }

    /// The nodes that are alive. `None` also if there are too many to list.
    pub fn nodes(self) -> Option<Vec<Node<'a>>> {
        let fields = ["node_id", "node_ip", "state", "resources_total"];
        let fields = fields.map(|field| format!("data/result/result/*/{field}"));
        let keep = [&fields[..], &["data/result/total".to_owned()]].concat();
        let listing = &self.get("/api/v0/nodes?limit=1000".to_owned(), &keep)?["data"]["result"];
        let mut nodes: Vec<Node> = decode(&listing["result"]);
        let is_whole = !nodes.is_empty() && listing["total"] == nodes.len();
        nodes.retain(|node| node.state == "ALIVE");
        is_whole.then_some(nodes)
    }

    /// What `ray status` prints. Only that form lists the demand under both versions of Ray's
    /// autoscaler.
    pub fn status(self) -> Option<&'a str> {
        let reply = self.get("/api/cluster_status?format=1".to_owned(), &["data/clusterStatus"])?;
        Some(text(&reply["data"]["clusterStatus"]))
    }

    /// The last lines of one of Ray's log files, on the node with this address.
    pub fn log(self, node_ip: &str, file: &str) -> Option<&'a str> {
        let (node_ip, file) = (url_segment(node_ip), url_segment(file));
        let path = format!("/api/v0/logs/file?node_ip={node_ip}&filename={file}&lines={LOG_LINES}");
        self.get(path, &[""; 0]).map(text)
    }
}

impl<'a> Driver<'_, 'a> {
    pub fn tasks(&self, state: &str) -> Option<Listing<Task<'a>>> {
        self.head.list(&[("job_id", self.job.job_id), ("state", state)])
    }

    pub fn actors(&self) -> Option<Listing<Actor<'a>>> {
        self.head.list(&[("job_id", self.job.job_id)])
    }

    /// A task that has failed with this error. The one with the first name, so that it is stable.
    pub fn failed_task(&self, error_type: &str) -> Option<Task<'a>> {
        let mut failed = self.tasks("FAILED")?;
        if failed.is_sample() {
            let filters =
                [("job_id", self.job.job_id), ("state", "FAILED"), ("error_type", error_type)];
            failed = self.head.list(&filters)?;
        }
        failed.rows.into_iter().filter(|it| it.error_type == error_type).min_by_key(|it| it.name)
    }
}
