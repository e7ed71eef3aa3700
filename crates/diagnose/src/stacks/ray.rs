//! Where a Ray cluster's drivers, and their oldest tasks and actors, are.

use std::collections::BTreeSet;

use jiff::Timestamp;
use model::kind::Kind;
use model::meta::Meta;
use model::names::url_segment;
use model::ray::dashboard::{Dashboard, job_path};
use model::stacks::{Frame, MOST_FRAMES};
use model::time::Time;
use serde::Serialize;

use super::{NAME_LIMIT, place, sanitized};
use crate::context::Context;
use crate::query::Query;
use crate::read::json::{decode, text};
use crate::read::ray::{Actor, Head, Job, Task, time};
use crate::{Evidence, QueryResults};

/// Of drivers, of tasks and of actors.
const MOST_SHOWN: usize = 5;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RayStacks {
    pub summary: String,
    pub running_tasks: i64,
    pub live_actors: i64,
    /// Drivers, then tasks, then actors, each with the oldest first.
    pub processes: Vec<RayProcess>,
    pub missing: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct RayProcess {
    /// `driver`, `task` or `actor`.
    pub role: &'static str,
    pub name: String,
    pub ip: String,
    pub pid: i64,
    pub since: Option<Time>,
    /// The innermost line outside Ray's own code.
    pub place: Option<String>,
    pub frames: Vec<Frame>,
    #[serde(skip)]
    node_id: String,
}

/// Call this again with the results of the queries that it returns, until it asks for no more.
/// With `job`, a submission id, other jobs are left out.
pub fn of_ray(
    dashboard: &Dashboard,
    job: Option<&str>,
    results: &QueryResults,
) -> (RayStacks, BTreeSet<Query>) {
    let no_object = Meta::default();
    let evidence = Evidence::about(Kind::POD, &no_object, Timestamp::UNIX_EPOCH, results);
    let ctx = Context::unbounded(&evidence);
    let head = Head { ctx: &ctx, dashboard };
    let mut stacks = oldest(head, job).unwrap_or_default();
    for process in &mut stacks.processes {
        process.read_stack(head);
    }
    stacks.summary = summary(&stacks);
    let queries = ctx.report(Vec::new()).queries;
    let errors = queries
        .iter()
        .filter_map(|query| Some((query, results.get(query)?.as_ref().as_ref().err()?)));
    let missing = errors.map(|(query, error)| match query.subject().contains("/traceback") {
        true if error.message.contains("ermission") => "stacks: ptrace is refused".to_owned(),
        true => format!("stacks: {}", text::line(&error.message, NAME_LIMIT)),
        false => format!("Ray's lists: {}", text::line(&error.message, NAME_LIMIT)),
    });
    stacks.missing = BTreeSet::from_iter(missing).into_iter().collect();
    (stacks, queries)
}

fn oldest(head: Head, submission: Option<&str>) -> Option<RayStacks> {
    let mut jobs: Vec<Job> = match submission {
        Some(id) => vec![decode(head.get(job_path(id), &Job::FIELDS)?)],
        None => {
            decode(head.get("/api/jobs/".to_owned(), &Job::FIELDS.map(|it| format!("*/{it}")))?)
        }
    };
    jobs.retain(|job| job.status == "RUNNING" && !job.job_id.is_empty());
    let own = submission.map(|_| Some(("job_id", jobs.first()?.job_id)));
    let own = own.map_or(Some(None), |filter| filter.map(Some))?;
    let filters = |key, value| Vec::from_iter(own.into_iter().chain([(key, value)]));
    let nodes = head.nodes().unwrap_or_default();
    let tasks = head.list::<Task>(&filters("state", "RUNNING")).unwrap_or_default();
    let actors = head.list::<Actor>(&filters("state", "ALIVE")).unwrap_or_default();
    // An actor's own row has no time.
    let creations = head.list::<Task>(&filters("type", "ACTOR_CREATION_TASK")).unwrap_or_default();

    let process = |role, name: &str, node_id: &str, pid, started_ms: Option<f64>| RayProcess {
        role,
        name: text::line(name, NAME_LIMIT),
        ip: nodes.iter().find(|it| it.node_id == node_id).map_or("", |it| it.node_ip).to_owned(),
        pid,
        since: started_ms.filter(|it| *it > 0.0).map(time),
        node_id: node_id.to_owned(),
        ..RayProcess::default()
    };
    let drivers = jobs.iter().map(|job| {
        let name = if job.submission_id.is_empty() { job.job_id } else { job.submission_id };
        let pid = job.driver_info.pid.parse().unwrap_or_default();
        let ip = job.driver_info.node_ip_address.to_owned();
        RayProcess { ip, ..process("driver", name, job.driver_node_id, pid, Some(job.start_time)) }
    });
    let running = tasks.rows.iter().map(|task| {
        process("task", task.name, task.node_id, task.worker_pid, Some(task.start_time_ms))
    });
    let alive = actors.rows.iter().map(|actor| {
        let creation = creations.rows.iter().find(|task| task.actor_id == actor.actor_id);
        process(
            "actor",
            actor.class_name,
            actor.node_id,
            actor.pid,
            creation.map(|it| it.start_time_ms),
        )
    });
    let first = |mut all: Vec<RayProcess>| {
        all.sort_by_key(|process| (process.since.is_none(), process.since));
        all.into_iter().take(MOST_SHOWN)
    };
    let processes =
        [drivers.collect(), running.collect(), alive.collect()].into_iter().flat_map(first);
    Some(RayStacks {
        running_tasks: tasks.count,
        live_actors: actors.count,
        processes: processes.collect(),
        ..RayStacks::default()
    })
}

impl RayProcess {
    /// Older releases of Ray take the address, and newer ones the node's id.
    fn read_stack(&mut self, head: Head) {
        self.ip = text::line(&self.ip, NAME_LIMIT);
        if self.ip.is_empty() || self.pid == 0 {
            return;
        }
        let mut path = format!("/worker/traceback?pid={}&ip={}", self.pid, url_segment(&self.ip));
        if !self.node_id.is_empty() {
            path += &format!("&node_id={}", url_segment(&self.node_id));
        }
        self.frames =
            sanitized(&main_thread(head.get(path, &[""; 0]).map_or("", text)), MOST_FRAMES);
        let own: Vec<_> =
            self.frames.iter().filter(|it| !it.file.starts_with("ray/")).cloned().collect();
        self.place = place::in_program(&own);
    }

    /// Such as "task load is in `etl.py:9 load`".
    pub fn clause(&self) -> String {
        let RayProcess { role, name, .. } = self;
        match &self.place {
            Some(place) => format!("{role} {name} is in `{place}`"),
            None if self.frames.is_empty() => format!("{role} {name} has no stack"),
            None => format!("{role} {name} is in Ray's own code"),
        }
    }
}

/// Reads py-spy's text, whose first line is left out because it has the command line.
fn main_thread(dump: &str) -> Vec<Frame> {
    let lines = dump.lines().skip_while(|line| !line.ends_with("\"MainThread\"")).skip(1);
    let frame = |line: &str| {
        let (function, place) = line.strip_prefix("    ")?.strip_suffix(')')?.split_once(" (")?;
        let (file, line) = place.rsplit_once(':').unwrap_or((place, ""));
        let line = line.parse().unwrap_or_default();
        Some(Frame { file: file.to_owned(), line, function: function.to_owned() })
    };
    lines.map_while(frame).collect()
}

fn summary(stacks: &RayStacks) -> String {
    let first = |role| stacks.processes.iter().find(|it| it.role == role).map(RayProcess::clause);
    let driver = first("driver").unwrap_or("no driver is connected to Ray".to_owned());
    let task =
        first("task").map_or("no task is running".to_owned(), |it| format!("the oldest {it}"));
    format!("{driver}; {task}")
}
