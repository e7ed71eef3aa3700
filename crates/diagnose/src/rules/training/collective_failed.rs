use std::collections::BTreeSet;

use model::diagnosis::Code;
use model::view::Pod;

use crate::context::Context;
use crate::read::between;
use crate::read::crashes::Crash;
use crate::read::errors::Fault;
use crate::rules::Rule;
use crate::stacks::names;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::COLLECTIVE_FAILED,
    title: "A collective operation timed out, or the ranks disagree about it",
    text: "\
After a time-out, the rank that failed had only waited for others. The summary names the ranks that
did not arrive: from the log if the framework names them, and otherwise the pods that were still
running when the others had failed. A rank that hangs beside others under torchrun is stopped with
them, and is then not named.

After a mismatch, the ranks called different operations, or passed tensors or models of different
shapes. `TORCH_DISTRIBUTED_DEBUG=DETAIL` makes PyTorch say which ones.",
};

const TIMEOUT_FIX: &str = "Find out what held those ranks up, with `heliostat stacks` while the job \
                           hangs. Check that every rank makes the same calls in the same order, or \
                           raise the process group's timeout.";
const MISMATCH_FIX: &str = "Have every rank build the same model, and make the same calls with \
                            tensors of the same shape. Set TORCH_DISTRIBUTED_DEBUG=DETAIL to see \
                            what differs.";

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(crash) = ctx.first_rank_with(&[Fault::Timeout, Fault::Mismatch]) else {
        return Vec::new();
    };
    if crash.error.fault == Fault::Mismatch {
        let what = "disagrees with another rank about a collective operation";
        return vec![crash.explained(ctx, PAGE, what, MISMATCH_FIX)];
    }
    let absent =
        absent(ctx, crash).map(|who| format!("; {who} did not arrive")).unwrap_or_default();
    let what = format!("timed out in a collective operation{absent}");
    vec![crash.explained(ctx, PAGE, &what, TIMEOUT_FIX)]
}

fn absent(ctx: &Context, crash: &Crash) -> Option<String> {
    let named = named_ranks(crash.log);
    if !named.is_empty() {
        return Some(names::of_ranks(&named));
    }
    // A rank that the kubelet has restarted was one of those that waited.
    let is_first_run =
        |pod: &Pod| pod.containers.first().is_some_and(|main| main.restart_count == 0);
    let running = ctx.live_pods().filter(|pod| pod.running_since().is_some() && is_first_run(pod));
    let unfailed: Vec<&str> = running
        .map(|pod| &*pod.meta.name)
        .filter(|name| !crash.pods.names.contains(name))
        .collect();
    // An MPI worker runs on whatever its ranks do.
    let is_collective = ctx.ranks.is_some_and(|ranks| ranks.is_collective);
    (is_collective && !unfailed.is_empty()).then(|| names::of_pods(unfailed.into_iter()))
}

/// From `monitored_barrier`, NCCL's desync report, or the list of tasks after JAX's barrier.
fn named_ranks(log: &str) -> BTreeSet<u32> {
    let list = |line| {
        let before = |end| str::split_once(line, end).map(|(before, _)| before);
        let of_barrier =
            before(" failed to pass monitoredBarrier").and_then(|it| it.rsplit_once("Rank"));
        let late = before("] finished collective #").and_then(|it| it.rsplit_once('['));
        of_barrier
            .or(late)
            .map(|(_, list)| list)
            .or_else(|| between(line, "ranks [", "] are the lagging"))
    };
    let listed = log.lines().filter_map(list).flat_map(|list| list.split([',', ' ']));
    let tasks =
        log.rsplit_once("imed out task names:").map_or("", |(_, tasks)| tasks).lines().skip(1);
    let tasks = tasks.map_while(|line| Some(line.trim().split_once("/task:")?.1));
    listed.chain(tasks).filter_map(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_that_a_framework_names_are_read() {
        let cases: [(&str, &[u32]); 6] = [
            ("[Rank 0]: Rank 3 failed to pass monitoredBarrier in 2000 ms", &[3]),
            ("[Rank 0]: Ranks 1, 2, 5 failed to pass monitoredBarrier in 2000 ms", &[1, 2, 5]),
            (" - To our best knowledge, ranks [2, 3] are the lagging ranks that caused", &[2, 3]),
            (" - [1] joined but didn't finish #11\n [2, 4] finished collective #11, but", &[2, 4]),
            (
                "The first task at the barrier: /job:w/replica:0/task:0. Some timed out task names:\n\
                 /job:w/replica:0/task:3\n/job:w/replica:0/task:1\n\nleader: /job:w/replica:0/task:7",
                &[1, 3],
            ),
            ("[Rank 2] Watchdog caught collective operation timeout", &[]),
        ];
        for (log, ranks) in cases {
            assert_eq!(Vec::from_iter(named_ranks(log)), ranks, "{log}");
        }
    }
}
