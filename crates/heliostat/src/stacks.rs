//! `heliostat stacks`, and the command that it runs in each pod.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::process::ExitCode;

use diagnose::stacks::{Group, RayStacks, Stacks, describe};
use inspect::OperatorSettings;
use inspect::stacks::{Request, WorkloadStacks, take};
use model::stacks::Frame;

use crate::cluster::WorkloadArgs;
use crate::operator::Flags;
use crate::output::{Format, print};

/// `-o json` has no such limits.
const MOST_GROUPS: usize = 10;
const MOST_FRAMES: usize = 24;
const MOST_LAST_LINES: usize = 16;
/// Where stderr is no terminal, a line is printed for this many pods.
const PROGRESS_STEP: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
    /// Heliostat's image, as the job's nodes can pull it [default: the operator's]
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::Args)]
pub struct DumpArgs {
    /// Read only the processes of this container
    #[arg(long)]
    container_id: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, key, live) = args.workload.find().await?;
    let snapshot = live.snapshot();
    let settings = OperatorSettings::find(&api, &Flags, &key.namespace).await?;
    let image = args.image.as_deref();
    let request = Request { workload: &key, snapshot: &snapshot, settings: &settings, image };
    let stacks = take(&api, request, show_progress).await?;
    print(&match args.output {
        Format::Text => to_text(&stacks),
        Format::Json => serde_json::to_string_pretty(&stacks)? + "\n",
    })?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(target_os = "linux")]
pub fn dump(args: DumpArgs) -> anyhow::Result<ExitCode> {
    let dump = dump::dump(args.container_id.as_deref());
    print(&(serde_json::to_string(&dump)? + "\n")).map(|()| ExitCode::SUCCESS)
}

#[cfg(not(target_os = "linux"))]
pub fn dump(_: DumpArgs) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this command runs only in a pod")
}

fn show_progress(done: usize, all: usize) {
    let line = format!("Taking stacks: {done} of {}", text::counted(all, "pod"));
    match std::io::stderr().is_terminal() {
        true if done == all => eprint!("\r{}\r", " ".repeat(line.len())),
        true => eprint!("\r{line}"),
        false if done.is_multiple_of(PROGRESS_STEP) => eprintln!("{line}"),
        false => {}
    }
}

fn to_text(stacks: &WorkloadStacks) -> String {
    let mut paragraphs = vec![stacks.summary().to_owned()];
    paragraphs.extend(match stacks {
        WorkloadStacks::Ranks(stacks) => of_ranks(stacks),
        WorkloadStacks::Ray(stacks) => of_ray(stacks),
    });
    paragraphs.extend(stacks.missing().iter().map(|missing| format!("missing {missing}")));
    paragraphs.join("\n\n") + "\n"
}

fn of_ranks(stacks: &Stacks) -> Vec<String> {
    let groups = stacks.groups.iter().take(MOST_GROUPS).enumerate();
    let more = stacks.groups.len().saturating_sub(MOST_GROUPS);
    let more = (more > 0).then(|| format!("{more} more groups are in the output of -o json"));
    groups.map(|(index, group)| of_group(group, index == 0)).chain(more).collect()
}

/// Only the odd group's other threads and child processes are shown.
fn of_group(group: &Group, is_odd: bool) -> String {
    let mut lines = vec![match &group.members[..] {
        _ if group.frames.is_empty() => group.clause(true),
        [only] if only.rank.is_some() => format!("{} (pod {}):", group.name, only.pod),
        _ => format!("{}:", group.name),
    }];
    lines.extend(frames(&group.frames));
    for related in group.related.iter().filter(|_| is_odd) {
        lines.push(format!("  {}:", related.name));
        lines.extend(frames(&related.frames));
    }
    let shown = if group.frames.is_empty() { MOST_LAST_LINES } else { 1 };
    let printed = group.members.iter().filter(|member| !member.last_line.is_empty());
    lines.extend(
        printed.take(shown).map(|it| format!("  last line of {}: {}", it.pod, it.last_line)),
    );
    lines.join("\n")
}

fn of_ray(stacks: &RayStacks) -> Vec<String> {
    // An actor and its running task are one process.
    let mut shown = BTreeSet::new();
    let processes = stacks.processes.iter().map(|process| {
        let since = process.since.map(|since| format!(", since {since}")).unwrap_or_default();
        let title = format!(
            "{} {} (pid {} at {}{since}):",
            process.role, process.name, process.pid, process.ip
        );
        let lines = match shown.insert((&process.ip, process.pid)) {
            true => frames(&process.frames),
            false => vec!["    as above".to_owned()],
        };
        [vec![title], lines].concat().join("\n")
    });
    let counts =
        format!("running tasks: {}; live actors: {}", stacks.running_tasks, stacks.live_actors);
    processes.chain([counts]).collect()
}

fn frames(frames: &[Frame]) -> Vec<String> {
    let more = frames.len().saturating_sub(MOST_FRAMES);
    let shown = frames.iter().take(MOST_FRAMES).map(describe);
    let lines = shown.chain((more > 0).then(|| format!("and {more} more")));
    lines.map(|line| format!("    {line}")).collect()
}
