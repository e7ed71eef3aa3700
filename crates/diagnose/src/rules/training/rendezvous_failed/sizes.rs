//! Compares the sizes in a PyTorchJob's commands with the size of the job.

use model::diagnosis::Severity;
use model::training::frameworks::PyTorch;
use model::training::{Framework, Layout, Role, command};

use super::PAGE;
use crate::Finding;
use crate::context::Context;
use crate::rules::training::spec_of;

/// torchrun waits for as many pods as its flag, or else the operator's variable, says.
pub fn wrong_node_count(ctx: &Context) -> Option<Finding> {
    let spec = spec_of::<PyTorch>(ctx)?;
    let layout = Layout::of(ctx.meta, &spec);
    let pods = layout.size();
    let check = |role: &Role| {
        let flags = command::torchrun(role.container()?)?;
        let (value, source, field) = match flags.iter().rfind(|flag| flag.is_any(&["nnodes"])) {
            Some(flag) => (flag.value.to_owned(), flag.written, role.command_path()?),
            None if spec.autoscaler(&layout).is_some() => return None,
            None => {
                let nodes = variable(&spec, &layout, role, "PET_NNODES")?;
                (nodes, "elasticPolicy.minReplicas", "spec.elasticPolicy".to_owned())
            }
        };
        let least: i64 = value.split(':').next()?.parse().ok()?;
        // With one node, each pod trains alone, which is another finding.
        let is_wrong = least > pods || (!value.contains(':') && (2..pods).contains(&least));
        let summary =
            format!("torchrun expects {least} pods, because of {source}, but the job has {pods}");
        let fix = format!("Remove {source}, or make it agree with the replicas.");
        is_wrong.then(|| ctx.finding(PAGE, Severity::Error, summary, fix).at(field))
    };
    layout.roles.iter().find_map(check)
}

/// Only a suspicion, because a program may start more processes itself.
pub fn wrong_process_count(ctx: &Context) -> Option<Finding> {
    let spec = spec_of::<PyTorch>(ctx)?;
    let layout = Layout::of(ctx.meta, &spec);
    let (cause, fix) = disagreement(&layout)
        .or_else(|| layout.roles.iter().find_map(|role| world_size(&spec, &layout, role)))?;
    let summary = format!("the ranks are silent, and may never all meet: {cause}");
    let fix = format!("{fix} To see whether the ranks wait:{}", ctx.heliostat("stacks", ""));
    Some(ctx.finding(PAGE, Severity::Warning, summary, fix))
}

fn disagreement(layout: &Layout) -> Option<(String, &'static str)> {
    let count = |role: &Role| command::number(role.container()?, "nproc-per-node");
    let mut counts = layout.roles.iter().filter_map(|role| Some((role.name, count(role)?)));
    let (first, one) = counts.next()?;
    let (second, other) = counts.find(|(_, count)| *count != one)?;
    let cause = format!("nproc_per_node is {one} for {first}, but {other} for {second}");
    Some((cause, "Give every role the same nproc_per_node."))
}

fn world_size(spec: &PyTorch, layout: &Layout, role: &Role) -> Option<(String, &'static str)> {
    let (main, pods) = (role.container()?, layout.size());
    let in_spec = || variable(spec, layout, role, "PET_NPROC_PER_NODE")?.parse::<i64>().ok();
    let per_pod = command::number(main, "nproc-per-node").or_else(in_spec);
    let has_launcher = command::torchrun(main).is_some();
    let Some(written) = command::number(main, "world-size") else {
        let per_pod =
            in_spec().filter(|count| *count > 1 && !has_launcher && command::runs_python(main))?;
        let cause = format!(
            "WORLD_SIZE counts {per_pod} processes in each pod, because of nprocPerNode, but the \
             command of {} starts one",
            role.name
        );
        return Some((cause, "Start the program with torchrun, or remove nprocPerNode."));
    };
    let fits = match per_pod {
        Some(per_pod) => written == pods || Some(written) == pods.checked_mul(per_pod),
        None if has_launcher => written.checked_rem(pods) == Some(0),
        None => written == pods,
    };
    let cause =
        format!("the command of {} gives a world size of {written} to {pods} pods", role.name);
    (!fits).then_some((cause, "Remove that size, and read WORLD_SIZE, which the operator sets."))
}

/// The value that the operator gives the variable.
fn variable(spec: &PyTorch, layout: &Layout, role: &Role, name: &str) -> Option<String> {
    let env = spec.env(layout, role.rank(0), "");
    env.into_iter().find(|variable| variable.name == name).map(|variable| variable.value)
}
