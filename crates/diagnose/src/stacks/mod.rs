//! Groups the stacks of a job's ranks, and says which ranks are the odd ones.

pub(crate) mod names;
mod place;
mod ray;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use model::diagnosis::{Code, Severity};
use model::stacks::{
    Dump, Frame, MOST_FRAMES, MOST_RANKS, MOST_RELATED, MOST_RELATED_FRAMES, RankProcess, Related,
};
pub use place::describe;
use place::sanitized;
pub use ray::{RayProcess, RayStacks, of_ray};
use serde::Serialize;

use crate::{Finding, Page, Subject};

pub(crate) const PAGE: Page = Page {
    code: Code::new("stacks"),
    title: "Where a job's processes are",
    text: "\
`heliostat doctor --probe` adds this note for a running workload that you name, and for each job
that seems to hang. It is the summary of `heliostat stacks KIND/NAME`, which prints the whole stacks.",
};

const NAME_LIMIT: usize = 300;
const MOST_GROUPS: usize = 256;
const MOST_STATES: usize = 16;
const GROUPS_IN_SUMMARY: usize = 3;
/// Ranks in these states share a group. Any other state sets a rank apart.
const USUAL_STATES: [&str; 2] = ["running", "sleeping"];

/// What was learnt of one pod.
pub struct PodStacks {
    pub pod: String,
    /// Without a dump, this has only an error.
    pub dump: Dump,
    pub last_line: String,
}

#[derive(Debug, Serialize)]
pub struct Stacks {
    pub summary: String,
    /// The smallest first. Groups without a stack come last.
    pub groups: Vec<Group>,
    /// The stacks that could not be taken, and why.
    pub missing: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// Such as "ranks 0, 1 and 3 to 63".
    pub name: String,
    /// The innermost line of the program's own code.
    pub place: Option<String>,
    /// The collective operation in which the ranks wait for each other.
    pub waits_in: Option<String>,
    /// Those of one member. The others may differ only inside the collective operation.
    pub frames: Vec<Frame>,
    /// The other threads and the child processes of one member.
    pub related: Vec<Related>,
    /// An unusual state of the ranks or, without a stack, the state of each process.
    pub states: Vec<String>,
    pub members: Vec<Member>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub rank: Option<u32>,
    pub pod: String,
    pub pid: Option<i32>,
    /// Of the pod's log.
    pub last_line: String,
}

/// Takes pods one at a time, and keeps only one copy of each stack. A pod can print anything, so
/// all that is kept is cut to size.
#[derive(Default)]
pub struct Grouping {
    /// By a hash of the stack and the states.
    groups: BTreeMap<u64, Group>,
    /// The pods that each error affects.
    errors: BTreeMap<String, Vec<String>>,
}

impl Grouping {
    pub fn add(&mut self, PodStacks { pod, dump, last_line }: PodStacks) {
        let last_line = text::line(&last_line, NAME_LIMIT);
        let member =
            |rank, pid| Member { rank, pod: pod.clone(), pid, last_line: last_line.clone() };
        let mut error = dump.error;
        if dump.ranks.is_empty() {
            self.join(member(None, None), &dump.processes, &RankProcess::default());
        }
        for process in dump.ranks.iter().take(MOST_RANKS) {
            let unusual = Some(process.state.clone()).filter(|it| !USUAL_STATES.contains(&&**it));
            if !self.join(member(process.rank, Some(process.pid)), unusual.as_slice(), process) {
                error = Some(format!("the job has more than {MOST_GROUPS} different stacks"));
            }
        }
        if let Some(error) = error {
            // Errors that differ only in the pod's name are one error.
            let error = text::line(&error.replace(&pod, "POD"), text::QUOTE_LIMIT);
            self.errors.entry(error).or_default().push(pod);
        }
    }

    /// Returns false if the member would need a new group, and there is no room for one.
    fn join(&mut self, member: Member, states: &[String], process: &RankProcess) -> bool {
        let mut hasher = DefaultHasher::new();
        (place::down_to_collective(&process.frames), states).hash(&mut hasher);
        let key = hasher.finish();
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            return false;
        }
        self.groups.entry(key).or_insert_with(|| Group::of(process, states)).members.push(member);
        true
    }

    pub fn finish(self) -> Stacks {
        let mut groups: Vec<Group> = self.groups.into_values().collect();
        let naming = names::Naming::of(groups.iter().flat_map(|group| &group.members));
        let order = |member: &Member| (member.rank, names::split(&member.pod), member.pid);
        for group in &mut groups {
            group.members.sort_by_cached_key(order);
            group.name = naming.name(&group.members);
        }
        groups.sort_by_cached_key(|it| {
            (
                it.frames.is_empty(),
                it.members.len(),
                it.waits_in.is_some(),
                it.members.first().map(order),
            )
        });
        let missing = self.errors.into_iter().map(|(error, pods)| {
            format!("the stacks of {}: {error}", names::of_pods(pods.iter().map(String::as_str)))
        });
        Stacks { summary: summary(&groups), groups, missing: missing.collect() }
    }
}

/// The note that `doctor --probe` adds.
pub fn note(workload: Subject, summary: &str, details: impl Iterator<Item = String>) -> Finding {
    Finding::new(PAGE.code, Severity::Note, workload, summary, "").with_evidence(details)
}

fn summary(groups: &[Group]) -> String {
    let known: Vec<&Group> = groups.iter().filter(|group| !group.frames.is_empty()).collect();
    let is_ambiguous = known.iter().filter(|group| group.waits_in.is_some()).count() > 1;
    let mut clauses: Vec<_> = known.iter().map(|group| group.clause(is_ambiguous)).collect();
    match clauses.len().checked_sub(GROUPS_IN_SUMMARY).filter(|more| *more > 1) {
        _ if clauses.is_empty() => return "no Python stack could be taken".to_owned(),
        // The largest group is the last.
        Some(more) => {
            let middle = GROUPS_IN_SUMMARY - 1..clauses.len() - 1;
            clauses.splice(middle, [format!("{more} more groups are elsewhere")]);
        }
        None => {}
    }
    if known.len() == 1 && known[0].waits_in.as_deref().is_some_and(place::is_rendezvous) {
        clauses.push("the program may expect more ranks than the job has".to_owned());
    }
    clauses.join("; ")
}

impl Group {
    fn of(process: &RankProcess, states: &[String]) -> Group {
        let frames = sanitized(&process.frames, MOST_FRAMES);
        let related = process.related.iter().take(MOST_RELATED).map(|it| Related {
            name: text::line(&it.name, NAME_LIMIT),
            frames: sanitized(&it.frames, MOST_RELATED_FRAMES),
        });
        Group {
            place: place::in_program(&frames),
            waits_in: place::collective(&frames),
            frames,
            related: related.collect(),
            states: states.iter().take(MOST_STATES).map(|it| text::line(it, NAME_LIMIT)).collect(),
            ..Group::default()
        }
    }

    /// Such as "rank 2 is in `train.py:41 load_batch`".
    pub fn clause(&self, always_with_place: bool) -> String {
        let (is, waits) = if self.members.len() == 1 { ("is", "waits") } else { ("are", "wait") };
        let (name, states) = (&self.name, self.states.join(", "));
        let state = if states.is_empty() { String::new() } else { format!(" ({states})") };
        match (&self.waits_in, &self.place) {
            (Some(call), Some(place)) if always_with_place || !states.is_empty() => {
                format!("{name} {waits} in `{call}` at `{place}`{state}")
            }
            (Some(call), _) => format!("{name} {waits} in `{call}`{state}"),
            (None, Some(place)) => format!("{name} {is} in `{place}`{state}"),
            (None, None) if states.is_empty() => format!("{name}: no stack"),
            (None, None) => format!("{name}: no Python stack; processes: {states}"),
        }
    }
}
