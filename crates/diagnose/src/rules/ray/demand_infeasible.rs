use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::quantity::Quantity;
use model::ray::node::{Node, is_gpu};
use serde::Deserialize;
use serde_json::Value;
use text::yaml;

use crate::read::json::decode;

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page, RaySpec};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("demand-infeasible"),
    title: "A Ray task or actor needs more resources than any one pod has",
    text: "\
Ray runs each task, actor and placement group bundle on a single node, which is one pod. If it
requests more than any one pod has, it waits forever, however much the cluster has free in total.

`heliostat check` compares the CPUs and GPUs that a job's entrypoint or a Serve replica requests
with the pods of each group. The operator also asks Ray for its pending demand, starting 20
seconds into a job and then twice a minute, while all workers are ready. On a job's own cluster,
demand is not reported if the autoscaler could add a worker that meets it.",
};

const FIX: &str = "Request less for each task, actor or bundle, or add a worker group whose pods \
                   have enough of that resource.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServeConfig<'a> {
    #[serde(borrow)]
    applications: Vec<Application<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Application<'a> {
    #[serde(borrow)]
    deployments: Vec<Deployment<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Deployment<'a> {
    name: &'a str,
    ray_actor_options: ActorOptions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ActorOptions {
    num_cpus: Option<f64>,
    num_gpus: Option<f64>,
}

fn check(ctx: &Context) -> Vec<Finding> {
    entrypoint_demand(ctx)
        .or_else(|| serve_demand(ctx))
        .or_else(|| pending_in_ray(ctx))
        .into_iter()
        .collect()
}

fn entrypoint_demand(ctx: &Context) -> Option<Finding> {
    let (job, ray) = ctx.ray.job.zip(ctx.ray.cluster)?;
    let demands = [
        ("entrypointNumCpus", job.spec.entrypoint_num_cpus, "num-cpus"),
        ("entrypointNumGpus", job.spec.entrypoint_num_gpus, "num-gpus"),
    ];
    demands.into_iter().find_map(|(field, asked, param)| {
        let largest = largest(ray, param)?;
        let summary = format!(
            "spec.{field} is {}, and no pod has more than {largest}",
            asked.filter(|&asked| asked > largest)?
        );
        Some(ctx.finding(PAGE, Severity::Error, summary, FIX).at(format!("spec.{field}")))
    })
}

fn serve_demand(ctx: &Context) -> Option<Finding> {
    let ray = ctx.ray.cluster.filter(|_| ctx.kind == Kind::RAY_SERVICE)?;
    let config = Value::from(yaml::mapping(ctx.raw_spec()["serveConfigV2"].as_str()?).ok()?);
    let config: ServeConfig = decode(&config);
    let deployments = config.applications.iter().flat_map(|it| &it.deployments);
    let mut demands = deployments.flat_map(|Deployment { name, ray_actor_options: options }| {
        [
            (name, options.num_cpus, "num_cpus", "num-cpus"),
            (name, options.num_gpus, "num_gpus", "num-gpus"),
        ]
    });
    demands.find_map(|(name, asked, option, param)| {
        let (asked, largest) = (asked?, largest(ray, param)?);
        let summary = format!(
            "Serve deployment {name} asks for {option}: {asked}, and no pod has more than {largest}"
        );
        (asked > largest)
            .then(|| ctx.finding(PAGE, Severity::Error, summary, FIX).at("spec.serveConfigV2"))
    })
}

pub(super) fn largest(ray: RaySpec, param: &str) -> Option<f64> {
    ray.spec.nodes(ray.path).try_fold(0.0, |most, (_, node)| Some(size(&node, param)?.max(most)))
}

/// The CPUs or GPUs that Ray will see on the node. `None` if the spec does not determine the
/// number.
fn size(node: &Node, param: &str) -> Option<f64> {
    let is_cpu = param == "num-cpus";
    let is_resource = |name: &str| {
        if is_cpu { name.eq_ignore_ascii_case("cpu") } else { is_gpu(&name.to_lowercase()) }
    };
    if let Some(written) = node.params.get(param).or(node
        .resources
        .iter()
        .find(|(name, _)| is_resource(name))
        .map(|(_, amount)| amount))
    {
        return Some(written.parse::<Quantity>().ok()?.rounded_up() as f64);
    }
    let resources = &node.container().resources;
    let amount = match is_cpu {
        true => resources.limit_or_request("cpu")?,
        // Ray detects GPUs from a resource claim at run time.
        false if resources.rest.contains_key("claims") => return None,
        false => resources
            .limits
            .iter()
            .find(|(name, _)| is_resource(name))
            .map(|(_, amount)| *amount)
            .unwrap_or_default(),
    };
    Some(amount.rounded_up() as f64)
}

fn pending_in_ray(ctx: &Context) -> Option<Finding> {
    let head = ctx.job_head().filter(|_| ctx.has_all_workers())?;
    let demands = Some(pending_demands(head.status()?)).filter(|all| !all.is_empty())?;
    let nodes: Vec<Value> = head.nodes()?.into_iter().map(|node| node.resources_total).collect();
    let autoscaled = ctx.ray.cluster.filter(|ray| ray.spec.enable_in_tree_autoscaling);
    let groups = || {
        autoscaled
            .iter()
            .flat_map(|ray| ray.spec.active_groups())
            .filter(|group| group.max_replicas > 0)
    };
    let infeasible = demands.iter().find(|demand| {
        !nodes.iter().any(|node| fits(demand, node))
            && !groups().any(|group| may_fit(demand, &group.node()))
    })?;
    // On a shared cluster the demand may be another job's.
    let severity = if ctx.ray.cluster.is_some() { Severity::Error } else { Severity::Warning };
    let summary = format!("Ray waits to place {infeasible} on one node, and no pod has that much");
    Some(
        ctx.finding(PAGE, severity, summary, FIX)
            .with_evidence(nodes.iter().map(|node| format!("a node has {node}"))),
    )
}

/// Parses the resources of each task, actor and bundle from lines such as `{'CPU': 3.0} * 2 (PACK):
/// 1+ pending placement groups`.
pub(super) fn pending_demands(status: &str) -> Vec<Value> {
    let lines = status.lines().filter(|line| line.contains("+ pending "));
    let shapes = lines
        .flat_map(|line| line.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)));
    shapes.filter_map(|shape| format!("{{{}}}", shape.replace('\'', "\"")).parse().ok()).collect()
}

/// Skips placement group resources, which exist only after the group is placed.
pub(super) fn amounts(demand: &Value) -> impl Iterator<Item = (&String, f64)> {
    let own = demand
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| !name.to_lowercase().contains("group"));
    own.filter_map(|(name, asked)| Some((name, asked.as_f64()?)))
}

fn fits(demand: &Value, node: &Value) -> bool {
    amounts(demand).all(|(name, asked)| asked <= node[name].as_f64().unwrap_or(0.0))
}

/// Whether a new worker of this group might satisfy the demand. False only if the spec rules it
/// out.
fn may_fit(demand: &Value, node: &Node) -> bool {
    const DETECTED_BY_RAY: [&str; 6] =
        ["memory", "object_store_memory", "node:", "accelerator_type:", "TPU", "neuron_cores"];
    amounts(demand).all(|(name, asked)| match &**name {
        "CPU" => size(node, "num-cpus").is_none_or(|size| asked <= size),
        "GPU" => size(node, "num-gpus").is_none_or(|size| asked <= size),
        _ => {
            DETECTED_BY_RAY.iter().any(|start| name.starts_with(start))
                || node.resources.contains_key(name)
                || node
                    .params
                    .get("resources")
                    .is_some_and(|custom| custom.contains(name) || custom.contains('$'))
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_group_that_has_no_workers_yet_is_judged_by_its_spec() {
        let params = json!({"num-cpus": "2", "resources": r#"'{"slot": 1}'"#});
        let group = json!({"groupName": "g", "rayStartParams": params, "template": {}});
        let group: model::ray::cluster::WorkerGroupSpec = serde_json::from_value(group).unwrap();
        let demands = [
            (json!({"CPU": 2.0, "slot": 1.0, "memory": 1e9}), true),
            (json!({"CPU": 3.0}), false),
            (json!({"GPU": 1.0}), false),
            (json!({"licence": 1.0}), false),
        ];
        for (demand, expected) in demands {
            assert_eq!(may_fit(&demand, &group.node()), expected, "{demand}");
        }
    }

    #[test]
    fn tasks_and_bundles_are_demands_and_requests_are_not() {
        let status = "From request_resources:\n {'CPU': 9.0}: 1 from request_resources()\n\
                      Pending Demands:\n {'CPU': 3.0}: 1+ pending tasks/actors\n {'CPU': 1.0} * 2, \
                      {'GPU': 1.0} * 1 (PACK): 1+ pending placement groups";
        assert_eq!(
            json!(pending_demands(status)),
            json!([{"CPU": 3.0}, {"CPU": 1.0}, {"GPU": 1.0}])
        );
    }
}
