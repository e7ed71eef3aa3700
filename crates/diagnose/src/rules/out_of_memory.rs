use model::diagnosis::{Code, Severity};
use model::quantity::Quantity;
use model::view::Pod;

use crate::read::crashes::Crash;
use crate::read::errors::Fault;
use crate::read::json::text;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("out-of-memory"),
    title: "A container ran out of memory",
    text: "\
The kernel killed a container that exceeded its memory limit (`OOMKilled`). The summary names the
container and the limit. An MPI rank is a process in a worker pod, and may be killed while the
worker keeps running. The summary then names that worker. In a training job, this is also reported
if an allocation fails, or if a rank under torchrun or a data loader is killed by SIGKILL.

A Ray head needs about 2 GiB for its control store (GCS) and dashboard before it runs any work.
`heliostat check` warns if the head's limit is below 1 GiB. To keep tasks off the head, set
`num-cpus: \"0\"` in its `rayStartParams`.",
};

/// With less memory than this, a head rarely finishes starting.
const HEAD_FLOOR_MEBIBYTES: i64 = 1024;

fn check(ctx: &Context) -> Vec<Finding> {
    ctx.crashes().iter().filter_map(|crash| explain(ctx, crash)).chain(small_head(ctx)).collect()
}

fn explain(ctx: &Context, crash: &Crash) -> Option<Finding> {
    let what = match crash.error.fault {
        _ if crash.end.reason == "OOMKilled" => "ran out of memory",
        Fault::HostMemory if crash.is_first_rank => "could not allocate memory",
        Fault::Killed if crash.is_first_rank => {
            "had a process killed, as the kernel does when memory runs out"
        }
        _ => return None,
    };
    let limit = limit(ctx, crash.pods.pod, &crash.container.name)?;
    let summary = format!("{} {what}, {limit}", crash.describe());
    Some(crash.finding(
        ctx,
        PAGE,
        summary,
        "Raise the container's memory limit, or run less in it.",
    ))
}

/// A phrase such as "with a memory limit of 1Gi". It reads the live pod, because a LimitRange may
/// have set the limit.
pub fn limit(ctx: &Context, pod: &Pod, name: &str) -> Option<String> {
    let Ok(pod) = ctx.pod_details(pod)? else {
        return Some("at a limit that could not be read".to_owned());
    };
    let mut containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let container = containers.find(|container| container.name == name);
    Some(match container.and_then(|it| it.resources.limits.get("memory")).map_or("", text) {
        "" => "with no memory limit of its own".to_owned(),
        limit => format!("with a memory limit of {limit}"),
    })
}

/// Checks only manifests. On a live cluster, a limit that is too small shows up as an OOM kill.
fn small_head(ctx: &Context) -> Option<Finding> {
    let ray = ctx.ray.cluster.filter(|_| ctx.meta.uid.is_empty())?;
    let limit = ray
        .spec
        .head()
        .container()
        .resources
        .limit("memory")
        .filter(|&it| it < Quantity::mebibytes(HEAD_FLOOR_MEBIBYTES))?;
    let summary =
        format!("the head's memory limit of {limit} is likely too small for Ray to start");
    let field =
        format!("{}.headGroupSpec.template.spec.containers[0].resources.limits.memory", ray.path);
    Some(ctx.finding(PAGE, Severity::Warning, summary, "Give the head 2Gi or more.").at(field))
}
