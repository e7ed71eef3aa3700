mod sizes;

use model::diagnosis::{Code, Severity};
use model::disruption::Outcome;
use model::stall::LEAST_SILENCE_SECONDS;
use model::view::Pod;

use crate::context::Context;
use crate::read::between;
use crate::read::errors::Fault;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const WAITING: Rule = Rule { page: PAGE, check };
pub const TIMED_OUT: Rule = Rule { page: PAGE, check: |ctx| Vec::from_iter(timed_out(ctx)) };

pub const PAGE: Page = Page {
    code: Code::RENDEZVOUS_FAILED,
    title: "The ranks cannot all meet",
    text: "\
Before they train, the ranks wait for each other, silently and for 10 to 30 minutes. This is an
error if a PyTorchJob's torchrun waits for another number of pods than the job has, or if a rank
has timed out in that wait. `heliostat check` finds the first of these.

It is a warning if the job fell silent in its first ten minutes, has been silent for 40 seconds, and
one of these holds:

- The command gives another world size than the job has processes.
- `nprocPerNode` is above 1, but the command starts no launcher.
- The roles' commands disagree on `nproc_per_node`. torchrun allows that; other launchers do not.
- A rank exited with code 0 within two minutes of its start.

A world size that only the program's code sets is not seen until the time-out. Before then,
`heliostat stacks` shows every rank in `init_process_group`.",
};

/// A rank that ran for longer has probably done its part.
const EARLY_SECONDS: i64 = 120;
const START_UP_SECONDS: i64 = 600;

fn check(ctx: &Context) -> Vec<Finding> {
    let output = ctx.ranks.and_then(|ranks| ranks.output.output());
    let is_training = output.is_some_and(|it| it.is_steady && it.silence.is_none());
    // Installing packages prints steadily too.
    let fell_silent_early = output.is_some_and(|it| {
        it.silence
            .as_ref()
            .is_some_and(|silence| silence.since.seconds_since(it.started_at) < START_UP_SECONDS)
    });
    let may_wait = fell_silent_early
        && ctx.live_pods().all(|pod| pod.running_since().is_some() || has_finished(pod));
    let suspected =
        || may_wait.then(|| ended_early(ctx).or_else(|| sizes::wrong_process_count(ctx)))?;
    Vec::from_iter(sizes::wrong_node_count(ctx).filter(|_| !is_training).or_else(suspected))
}

fn timed_out(ctx: &Context) -> Option<Finding> {
    let crash = ctx.first_rank_with(&[Fault::Rendezvous])?;
    let counts = between(crash.error.line(), "waiting for clients. ", " clients joined");
    let counts = counts
        .and_then(|it| it.split_once('/'))
        .and_then(|(joined, wanted)| joined.parse::<u32>().ok().zip(wanted.parse::<u32>().ok()));
    let what = match counts {
        Some((joined, wanted)) => {
            format!("waited for {wanted} ranks to join, and only {joined} did")
        }
        None => "timed out while it waited for the other ranks to join".to_owned(),
    };
    let fix = "Take the world size from WORLD_SIZE, or leave it to torchrun. Check that every \
               rank starts in time, and joins.";
    Some(crash.explained(ctx, PAGE, &what, fix))
}

fn has_finished(pod: &Pod) -> bool {
    pod.outcome() == Outcome::Finished
}

fn ended_early(ctx: &Context) -> Option<Finding> {
    ctx.ranks.filter(|ranks| ranks.is_collective)?;
    let is_early = |pod: &&Pod| {
        let end = pod.containers.first().and_then(|main| main.state.terminated.as_ref());
        end.and_then(|end| end.started_at.zip(end.finished_at)).is_some_and(|(start, end)| {
            end.seconds_since(start) < EARLY_SECONDS && ctx.has_elapsed(end, LEAST_SILENCE_SECONDS)
        })
    };
    let pod = ctx.live_pods().filter(|pod| has_finished(pod)).find(is_early)?;
    let name = &pod.meta.name;
    let summary = format!(
        "pod {name} exited with code 0 right after its start, and the other ranks are silent; they \
         may be waiting for it to join"
    );
    let fix =
        "Have every pod run the training program, and wait for it to end. See what that pod did:";
    Some(ctx.finding(
        PAGE,
        Severity::Warning,
        summary,
        fix.to_owned() + &ctx.kubectl(format!("logs {name}")),
    ))
}
