//! An MPI rank is one process in a worker pod. The OOM killer may kill only that process, and then
//! the launcher is the only container that fails.

use model::training::frameworks::{Mpi, MpiV2};
use model::training::{Framework, Layout, WORKER};

use crate::Finding;
use crate::context::Context;
use crate::read::between;
use crate::read::crashes::Crash;
use crate::rules::Rule;
use crate::rules::out_of_memory::{PAGE, limit};

pub const RULE: Rule = Rule { page: PAGE, check };

/// The end of the Open MPI message that names the killed rank and its host.
const KILLED: &str = "exited on signal 9 ";

fn check(ctx: &Context) -> Vec<Finding> {
    let explain = |crash| explain::<Mpi>(ctx, crash).or_else(|| explain::<MpiV2>(ctx, crash));
    ctx.crashes().iter().filter_map(explain).collect()
}

fn explain<F: Framework>(ctx: &Context, crash: &Crash) -> Option<Finding> {
    let spec = super::spec_of::<F>(ctx)?;
    // Open MPI 5 wraps its messages at any word.
    let output = crash.output.split_whitespace().collect::<Vec<_>>().join(" ");
    let (_, sentence) = output.split_once(KILLED)?.0.rsplit_once("process ")?;
    let rank: u32 = between(sentence, "rank ", " ")?.parse().ok()?;
    let host = between(sentence, "on node ", " ")?.split('.').next()?;
    let worker = ctx.live_pods().find(|pod| pod.meta.name == host)?;
    let first = Layout::of(ctx.meta, &spec).role(WORKER)?.container()?;
    let container = spec
        .launch()
        .map(|launch| launch.container)
        .filter(|it| !it.is_empty())
        .unwrap_or(&first.name);

    let summary = format!(
        "rank {rank} was killed in pod {host}, as the kernel does when memory runs out; its \
         container {container} runs {}",
        limit(ctx, worker, container)?
    );
    let fix = "Raise the memory limit of the workers, or run fewer ranks in each. The launcher's \
               limit does not matter.";
    Some(crash.finding(ctx, PAGE, summary, fix))
}
