use model::clue::Inquiry;
use model::diagnosis::Severity;
use model::kind::Kind;
use model::quantity::Quantity;
use model::ray::job_status::JobStatus;
use model::ray::node::{Node, is_gpu};
use model::yaml;
use serde_json::Value;

use crate::read::objects::{items, text};

use super::Rule;
use crate::case::Case;
use crate::{Finding, Page, RaySpec};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: "demand-infeasible",
    title: "Ray work asks for more than any one pod has",
    text: "\
Ray places each task, actor and bundle on one node. One that asks for more than any node has waits for ever, however much
is free in all.

`check` compares the CPUs and GPUs of the entrypoint, and of Serve's replicas, with the groups.
The operator asks Ray for its pending demand, from 20 seconds into a job and then twice a minute, while all workers are ready
and the cluster does not autoscale.",
};

const PATIENCE_SECONDS: i64 = 20;
const FIX: &str = "Ask for less in one piece, or give a worker group larger pods or that resource.";

fn check(case: &Case) -> Vec<Finding> {
    of_entrypoint(case).or_else(|| of_serve(case)).or_else(|| pending_in_ray(case)).into_iter().collect()
}

fn of_entrypoint(case: &Case) -> Option<Finding> {
    let (job, ray) = case.job.zip(case.ray)?;
    let demands = [
        ("entrypointNumCpus", job.spec.entrypoint_num_cpus, "num-cpus"),
        ("entrypointNumGpus", job.spec.entrypoint_num_gpus, "num-gpus"),
    ];
    demands.into_iter().find_map(|(field, asked, param)| {
        let largest = largest(ray, param)?;
        let summary =
            format!("spec.{field} is {}, and no pod has more than {largest}", asked.filter(|&asked| asked > largest)?);
        Some(case.finding(PAGE, Severity::Error, summary, FIX).at(format!("spec.{field}")))
    })
}

fn of_serve(case: &Case) -> Option<Finding> {
    let ray = case.ray.filter(|_| case.kind == Kind::RayService)?;
    let config = yaml::mapping(case.written_spec()["serveConfigV2"].as_str()?).ok()?;
    let deployments = items(config.get("applications")?).iter().flat_map(|it| items(&it["deployments"]));
    let mut demands = deployments.flat_map(|it| [(it, "num_cpus", "num-cpus"), (it, "num_gpus", "num-gpus")]);
    demands.find_map(|(deployment, option, param)| {
        let (asked, largest) = (deployment["ray_actor_options"][option].as_f64()?, largest(ray, param)?);
        let name = text(&deployment["name"]);
        let summary = format!("Serve deployment {name} asks for {option}: {asked}, and no pod has more than {largest}");
        (asked > largest).then(|| case.finding(PAGE, Severity::Error, summary, FIX).at("spec.serveConfigV2"))
    })
}

fn largest(ray: RaySpec, param: &str) -> Option<f64> {
    ray.spec.nodes(ray.path).try_fold(0.0, |most, (_, node)| Some(size(&node, param)?.max(most)))
}

/// A node's CPUs or GPUs in Ray, if the spec alone tells.
fn size(node: &Node, param: &str) -> Option<f64> {
    let is_cpu = param == "num-cpus";
    let is_it = |name: &str| if is_cpu { name.eq_ignore_ascii_case("cpu") } else { is_gpu(&name.to_lowercase()) };
    if let Some(written) =
        node.params.get(param).or(node.resources.iter().find(|(name, _)| is_it(name)).map(|(_, amount)| amount))
    {
        return Some(written.parse::<Quantity>().ok()?.rounded_up() as f64);
    }
    let resources = &node.container().resources;
    let amount = match is_cpu {
        true => resources.limit_or_request("cpu")?,
        // Ray finds GPUs that come through a resource claim by itself.
        false if resources.rest.contains_key("claims") => return None,
        false => resources.limits.iter().find(|(name, _)| is_it(name)).map(|(_, amount)| *amount).unwrap_or_default(),
    };
    Some(amount.rounded_up() as f64)
}

fn pending_in_ray(case: &Case) -> Option<Finding> {
    let job = case.job.filter(|job| matches!(job.status.job_status, JobStatus::Pending | JobStatus::Running))?;
    let is_whole = job.cluster.is_some_and(|cluster| cluster.ready_worker_replicas >= cluster.desired_worker_replicas);
    let has_room = job.cluster.is_some_and(|cluster| cluster.max_worker_replicas > cluster.desired_worker_replicas);
    let may_grow = case.ray.is_some_and(|ray| ray.spec.enable_in_tree_autoscaling) && has_room;
    if !is_whole || may_grow || !case.has_lasted(job.status.ray_job_info.start_time?, PATIENCE_SECONDS) {
        return None;
    }
    let keep = ["resourceDemand", "pgDemand", "nodeTypes"]
        .map(|field| format!("data/clusterStatus/loadMetricsReport/{field}"));
    let inquiry =
        Inquiry::Ray { dashboard: job.dashboard?.clone(), path: "/api/cluster_status".to_owned(), keep: keep.into() };
    let report = &case.ask(inquiry)?.as_ref().ok()?["data"]["clusterStatus"]["loadMetricsReport"];

    let nodes: Vec<&Value> = shapes(&report["nodeTypes"]).collect();
    let bundles = shapes(&report["pgDemand"]).flat_map(|group| shapes(&group["bundles"]));
    let mut demands = shapes(&report["resourceDemand"]).chain(bundles).filter(|_| !nodes.is_empty());
    let infeasible = demands.find(|demand| !nodes.iter().any(|node| fits(demand, node)))?;
    // On a shared cluster the demand may be another job's.
    let severity = if case.ray.is_some() { Severity::Error } else { Severity::Warning };
    let summary = format!("Ray waits to place {infeasible} on one node, and no pod has that much");
    Some(
        case.finding(PAGE, severity, summary, FIX).with_evidence(nodes.iter().map(|node| format!("a node has {node}"))),
    )
}

/// Ray counts things as `[[thing, count], ...]`.
fn shapes(counted: &Value) -> impl Iterator<Item = &Value> {
    items(counted).iter().map(|pair| &pair[0])
}

/// Work in a placement group asks for resources that exist only once the group is placed.
fn fits(demand: &Value, node: &Value) -> bool {
    let own = demand.as_object().into_iter().flatten().filter(|(name, _)| !name.to_lowercase().contains("group"));
    own.into_iter().all(|(name, asked)| asked.as_f64() <= node[name].as_f64().or(Some(0.0)))
}
