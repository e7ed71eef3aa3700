use std::collections::{BTreeMap, BTreeSet};

use model::diagnosis::{Code, Severity};
use serde::Deserialize;
use serde_json::Value;

use super::demand_infeasible::{amounts, pending_demands};
use crate::context::Context;
use crate::read::ray::{Actor, Driver, Node, Row, Task, time};
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::RESOURCES_HELD,
    title: "A Ray job waits for resources that its own actors hold",
    text: "\
An actor keeps its CPUs and GPUs for as long as it lives, and so does a placement group. A task,
actor or placement group of the job has waited for 30 seconds, would fit if the job held nothing,
and does not fit beside what the job holds. No other task of the job is running, except those that
wait for the pending one, so nothing will be freed.",
};

const WAIT_SECONDS: i64 = 30;
const FIX: &str = "Create fewer actors or placement groups, give them fewer resources, or add \
                   workers. To see where the job waits:";

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlacementGroup<'a> {
    state: &'a str,
    #[serde(borrow)]
    bundles: Vec<Bundle<'a>>,
    stats: Stats<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bundle<'a> {
    node_id: &'a str,
    unit_resources: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats<'a> {
    creation_request_received_ns: &'a str,
}

impl<'a> Row<'a> for PlacementGroup<'a> {
    const LISTING: &'static str = "placement_groups";
    const FIELDS: &'static [&'static str] = &[
        "state",
        "bundles/*/node_id",
        "bundles/*/unit_resources",
        "stats/creation_request_received_ns",
    ];
    const LIMIT: usize = 100;
}

/// What each node has left, by the node's id.
#[derive(Clone)]
struct Room<'a>(BTreeMap<&'a str, BTreeMap<&'a str, f64>>);

impl<'a> Room<'a> {
    fn of(nodes: &'a [Node]) -> Room<'a> {
        let free = |node: &'a Node| {
            amounts(&node.resources_total).map(|(name, it)| (&**name, it)).collect()
        };
        Room(nodes.iter().map(|node| (node.node_id, free(node))).collect())
    }

    fn take(&mut self, node: &str, demand: &Value) {
        for (name, amount) in amounts(demand) {
            if let Some(free) = self.0.get_mut(node).and_then(|free| free.get_mut(&**name)) {
                *free -= amount;
            }
        }
    }

    /// Places each demand on the first node with room.
    fn fits(&self, demands: &[&Value]) -> bool {
        let mut room = self.clone();
        demands.iter().all(|demand| {
            let has_room = |free: &BTreeMap<&str, f64>| {
                amounts(demand).all(|(name, it)| it <= free.get(&**name).unwrap_or(&0.0) + 1e-6)
            };
            let node = room.0.iter().find(|(_, free)| has_room(free)).map(|(node, _)| *node);
            node.inspect(|node| room.take(node, demand)).is_some()
        })
    }
}

fn check(ctx: &Context) -> Vec<Finding> {
    Vec::from_iter(ctx.driver().filter(|_| ctx.has_all_workers()).and_then(|it| starved(ctx, &it)))
}

fn starved(ctx: &Context, driver: &Driver) -> Option<Finding> {
    pending_demands(driver.head.status()?).first()?;
    let holds =
        |actor: &Actor| actor.required_resources.as_object().is_some_and(|it| !it.is_empty());
    let mut holders = driver.actors()?.rows;
    holders.retain(|actor| actor.state == "ALIVE" && holds(actor));
    holders.first()?;
    let groups = driver.head.list::<PlacementGroup>(&[("creator_job_id", driver.job.job_id)]);
    let (nodes, pending) = (driver.head.nodes(), driver.tasks("PENDING_NODE_ASSIGNMENT"));
    let (groups, nodes, pending) = (groups?.rows, nodes?, pending?.rows);

    let (empty, mut left) = (Room::of(&nodes), Room::of(&nodes));
    holders.iter().for_each(|actor| left.take(actor.node_id, &actor.required_resources));
    let bundles = groups.iter().filter(|it| it.state == "CREATED").flat_map(|it| &it.bundles);
    bundles.for_each(|bundle| left.take(bundle.node_id, &bundle.unit_resources));
    let is_starved = |demands: &[&Value], since_ms: f64| {
        !left.fits(demands) && empty.fits(demands) && ctx.has_elapsed(time(since_ms), WAIT_SECONDS)
    };
    let tasks =
        pending.iter().filter(|it| is_starved(&[&it.required_resources], it.creation_time_ms));
    let task = tasks.min_by_key(|task| task.name).map(|task| {
        format!("task {} waits for {}", text::line(task.name, 100), task.required_resources)
    });
    let group = || {
        let group = groups.iter().filter(|group| group.state == "PENDING").find(|group| {
            let demands: Vec<_> = group.bundles.iter().map(|it| &it.unit_resources).collect();
            let since_ns: f64 = group.stats.creation_request_received_ns.parse().unwrap_or(0.0);
            is_starved(&demands, since_ns / 1e6)
        })?;
        Some(format!(
            "a placement group waits for {}",
            text::counted(group.bundles.len(), "bundle")
        ))
    };
    let waiter = task.or_else(group)?;
    if is_any_at_work(&driver.tasks("RUNNING")?.rows, &pending) {
        return None;
    }
    let classes =
        BTreeSet::from_iter(holders.iter().map(|actor| text::line(actor.class_name, 100)));
    let summary = format!(
        "{waiter}, which the job's own actors hold ({}), and nothing else runs",
        text::some_of(&Vec::from_iter(classes))
    );
    let fix = FIX.to_owned() + &ctx.heliostat("stacks", "");
    Some(ctx.finding(PAGE, Severity::Warning, summary, fix))
}

/// Ray reports a task that is blocked in `ray.get` as running, so the ancestors of the pending
/// tasks do not count.
fn is_any_at_work(running: &[Task], pending: &[Task]) -> bool {
    let parent = |task: &&Task| running.iter().find(|it| it.task_id == task.parent_task_id);
    let ancestors = pending.iter().flat_map(|task| {
        let first = running.iter().find(|it| it.task_id == task.parent_task_id);
        std::iter::successors(first, parent).take(running.len())
    });
    let blocked: BTreeSet<&str> = ancestors.map(|task| task.task_id).collect();
    running.iter().any(|task| !blocked.contains(task.task_id))
}
