use model::diagnosis::{Code, Severity};
use model::training::command::{self, Flag};
use model::training::frameworks::PyTorch;
use model::training::{Layout, Role};

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::TRAINS_ALONE,
    title: "The pods of a PyTorchJob do not train together",
    text: "\
The operator passes the number of pods, each pod's rank and the master's address to `torchrun` in
`PET_*` environment variables. A command-line flag overrides the corresponding variable. With
`--nnodes=1` or `--standalone`, each pod trains a separate model, and the job still succeeds. With
a master address of `localhost`, or the same `--node_rank` in several pods, the pods never connect
to each other.

Only the container's `command` and `args` are checked, not the scripts that they run.",
};

/// The flags that define a pod's place in the job.
const TOPOLOGY_FLAGS: &[&str] =
    &["nnodes", "node-rank", "master-addr", "master-port", "standalone"];
const ENDPOINTS: &[&str] = &["master-addr", "rdzv-endpoint"];

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(spec) = super::spec_of::<PyTorch>(ctx) else { return Vec::new() };
    let layout = Layout::of(ctx.meta, &spec);
    if layout.size() < 2 {
        return Vec::new();
    }
    if spec.is_standalone() {
        let summary = format!(
            "each of the {} pods trains alone, because elasticPolicy.standalone is true",
            layout.size()
        );
        let finding = ctx.finding(PAGE, Severity::Warning, summary, "Remove that field.");
        return vec![finding.at("spec.elasticPolicy.standalone")];
    }
    layout.roles.iter().find_map(|role| check_role(ctx, &layout, role)).into_iter().collect()
}

fn check_role(ctx: &Context, layout: &Layout, role: &Role) -> Option<Finding> {
    let main = role.container()?;
    let flags = command::torchrun(main)?;
    let is_alone = |flag: &&Flag| {
        flag.is_any(&["standalone"])
            || (flag.is_any(&["nnodes"]) && matches!(flag.value, "1" | "1:1"))
    };
    let is_local = |flag: &Flag| {
        flag.is_any(ENDPOINTS)
            && matches!(flag.value.split(':').next(), Some("localhost" | "127.0.0.1"))
    };
    // Rank 0 and a master address of localhost are correct for the master itself.
    let is_master = role.replicas == 1 && layout.leads(role);
    let is_misplaced = |flag: &&Flag| {
        let rank = flag.value.parse::<u32>().ok().filter(|_| flag.is_any(&["node-rank"]));
        !is_master && (is_local(flag) || rank.is_some_and(|rank| rank == 0 || role.replicas > 1))
    };
    let (effect, cause) = match (flags.iter().find(is_alone), flags.iter().find(is_misplaced)) {
        (Some(flag), _) => (format!("each of the {} pods trains alone", layout.size()), flag),
        (None, Some(flag)) => ("the pods cannot meet".to_owned(), flag),
        (None, None) => return None,
    };
    let given = if cause.value.is_empty() {
        cause.written.to_owned()
    } else {
        format!("{}={}", cause.written, cause.value)
    };
    let summary = format!("{effect}, because the command of {} gives torchrun {given}", role.name);
    let topology_flags: Vec<_> = flags
        .iter()
        .filter(|it| it.is_any(TOPOLOGY_FLAGS) || is_local(it))
        .map(|it| it.written)
        .collect();
    let fix = format!(
        "Remove {} from the command of every role. The operator sets these for each pod.",
        topology_flags.join(", ")
    );
    Some(ctx.finding(PAGE, Severity::Warning, summary, fix).at(role.command_path()?))
}
