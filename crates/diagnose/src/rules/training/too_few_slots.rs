use model::diagnosis::{Code, Severity};
use model::template::Container;
use model::training::command::{self, Flag};
use model::training::frameworks::{Mpi, MpiV2};
use model::training::{Framework, LAUNCHER, Layout, WORKER};

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("too-few-slots"),
    title: "mpirun asks for more ranks than there are slots",
    text: "\
Open MPI starts at most one rank in each slot. An MPIJob has `slotsPerWorker` slots in each
worker, and also in a launcher that has a GPU (`v1`) or `runLauncherAsWorker` (`v2beta1`).

This is an error once `mpirun` has failed for lack of slots. In `heliostat check` it is a warning,
because the image may allow more ranks than slots, as Intel MPI and MPICH do.",
};

const REFUSALS: &[&str] = &["not enough slots available", "than available slots"];

fn check(ctx: &Context) -> Vec<Finding> {
    explain::<Mpi>(ctx).or_else(|| explain::<MpiV2>(ctx)).into_iter().collect()
}

fn explain<F: Framework>(ctx: &Context) -> Option<Finding> {
    let spec = super::spec_of::<F>(ctx)?;
    let layout = Layout::of(ctx.meta, &spec);
    let (launcher, each) = (layout.role(LAUNCHER)?, i64::from(spec.launch()?.slots));
    let hosts = i64::from(layout.replicas(WORKER)) + i64::from(spec.launch()?.is_host(launcher));
    let (main, slots) = (launcher.container()?, hosts * each);
    let flags = command::mpirun(main).unwrap_or_default();
    let own_hosts = flags.iter().any(|flag| {
        flag.is_any(&["H", "host"])
            || (flag.is_any(&["hostfile", "machinefile"]) && flag.value != "/etc/mpi/hostfile")
    });
    if own_hosts || hosts == 0 {
        return None;
    }
    let ranks = flags
        .iter()
        .find(|flag| flag.is_any(&["np", "n", "c"]))
        .and_then(|it| it.value.parse::<i64>().ok());
    let ranks = ranks.filter(|ranks| *ranks > slots);

    let asked = ranks.map_or("more ranks than that".to_owned(), |ranks| format!("{ranks} ranks"));
    let summary = format!(
        "the job has {slots} slots, {each} in each of {hosts} pods, and mpirun asks for {asked}"
    );
    let enough = ranks.map_or("more".to_owned(), |ranks| {
        ranks.unsigned_abs().div_ceil(hosts.unsigned_abs()).to_string()
    });
    let fix = format!(
        "Set spec.slotsPerWorker to {enough}, or add workers, or remove -np to get one rank in \
         each slot."
    );
    if ctx.meta.uid.is_empty() {
        let will_fail = ranks.is_some() && !oversubscribes(main, &flags);
        return will_fail
            .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix).at("spec.slotsPerWorker"));
    }
    let refused = ctx.crashes().iter().find(|crash| crash.line_with(REFUSALS).is_some())?;
    Some(refused.finding(ctx, PAGE, summary, fix))
}

/// Whether a flag, a mapping policy or an MCA parameter allows more ranks than slots.
fn oversubscribes(launcher: &Container, flags: &[Flag]) -> bool {
    let variables = launcher.env.iter().flat_map(|variable| [&*variable.name, &*variable.value]);
    let mut words = flags.iter().flat_map(|flag| [flag.written, flag.value]).chain(variables);
    words.any(|word| word.to_lowercase().contains("oversubscribe"))
}
