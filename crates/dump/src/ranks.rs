//! Tells the processes that train from their launchers and their helpers.

use std::collections::BTreeSet;

use model::stacks::{
    Dump, Frame, MOST_FRAMES, MOST_RANKS, MOST_RELATED, MOST_RELATED_FRAMES, RankProcess, Related,
};

use crate::read::{Process, Python};

/// The file and the function in which a launcher, or Python's own bookkeeping, waits. An empty
/// function stands for any.
const BYSTANDERS: [(&str, &str); 7] = [
    ("torch/distributed/launcher/api.py", "launch_agent"),
    ("torch/multiprocessing/spawn.py", "join"),
    ("accelerate/commands/launch.py", ""),
    ("deepspeed/launcher/", ""),
    ("horovod/runner/launch.py", ""),
    ("paddle/distributed/launch/", ""),
    ("multiprocessing/resource_tracker.py", "main"),
];

pub fn summarize(processes: &[Process]) -> Dump {
    let mut ranks: Vec<RankProcess> = Vec::new();
    let mut helpers = Vec::new();
    for (process, python) in processes.iter().filter_map(|it| Some((it, worker(it)?))) {
        match owner(process, python, processes) {
            Some(owner) => helpers.push((owner, process.pid, python)),
            None => ranks.push(RankProcess {
                pid: process.pid,
                rank: python.rank,
                state: process.state.to_owned(),
                frames: innermost(&python.main_thread, MOST_FRAMES),
                related: python.other_threads.clone(),
            }),
        }
    }
    ranks.truncate(MOST_RANKS);
    for rank in &mut ranks {
        let children =
            helpers.iter().filter(|(owner, ..)| *owner == rank.pid).map(|(_, pid, it)| Related {
                name: format!("child process {pid}"),
                frames: it.main_thread.clone(),
            });
        rank.related = distinct(children.chain(std::mem::take(&mut rank.related)));
    }
    let states = processes.iter().map(|it| format!("{} ({})", it.command, it.state));
    Dump {
        ranks,
        processes: BTreeSet::from_iter(states).into_iter().collect(),
        error: processes.iter().find_map(|process| process.error.clone()),
    }
}

/// Present if the process runs Python, and not only to wait for others.
fn worker(process: &Process) -> Option<&Python> {
    let is_bystander = |frame: &Frame| {
        let matches = |(file, function): (&str, &str)| {
            frame.file.contains(file) && (function.is_empty() || frame.function == function)
        };
        BYSTANDERS.into_iter().any(matches)
    };
    process.python.as_ref().filter(|python| !python.main_thread.iter().any(is_bystander))
}

/// The topmost worker above this process that has the same rank, as a data loader's parent has. A
/// rank may also start other ranks, as in Lightning.
fn owner(process: &Process, python: &Python, all: &[Process]) -> Option<i32> {
    let parent = |child: &&Process| all.iter().find(|it| it.pid == child.parent);
    let ancestors = std::iter::successors(Some(process), parent).skip(1).take(all.len());
    let is_same_rank = |it: &Python| (it.rank, it.local_rank) == (python.rank, python.local_rank);
    ancestors.filter(|it| worker(it).is_some_and(is_same_rank)).last().map(|owner| owner.pid)
}

fn distinct(stacks: impl Iterator<Item = Related>) -> Vec<Related> {
    let mut seen = BTreeSet::new();
    let short =
        stacks.map(|it| Related { frames: innermost(&it.frames, MOST_RELATED_FRAMES), ..it });
    short
        .filter(|it| !it.frames.is_empty() && seen.insert(it.frames.clone()))
        .take(MOST_RELATED)
        .collect()
}

fn innermost(frames: &[Frame], count: usize) -> Vec<Frame> {
    frames.iter().take(count).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRAIN: (&str, &str) = ("/code/train.py", "step");
    const LOAD: (&str, &str) = ("/code/data.py", "read");

    fn process(pid: i32, parent: i32, local_rank: Option<u32>, at: (&str, &str)) -> Process {
        let frame = Frame { file: at.0.to_owned(), line: 1, function: at.1.to_owned() };
        let python = Python { local_rank, main_thread: vec![frame], ..Python::default() };
        Process { pid, parent, python: Some(python), ..Process::default() }
    }

    fn ranks(processes: &[Process]) -> Vec<(i32, usize)> {
        summarize(processes).ranks.iter().map(|it| (it.pid, it.related.len())).collect()
    }

    #[test]
    fn launchers_and_data_loaders_are_not_ranks() {
        let torchrun = [
            process(1, 0, None, ("/lib/torch/distributed/launcher/api.py", "launch_agent")),
            Process { pid: 2, parent: 1, ..Process::default() },
            process(3, 2, Some(0), TRAIN),
            process(4, 1, Some(1), TRAIN),
            process(5, 3, Some(0), LOAD),
            process(6, 3, Some(0), LOAD),
        ];
        assert_eq!(ranks(&torchrun), [(3, 1), (4, 0)]);
        let spawn = [
            process(1, 0, None, ("/lib/torch/multiprocessing/spawn.py", "join")),
            process(2, 1, None, ("/lib/multiprocessing/resource_tracker.py", "main")),
            process(3, 1, None, TRAIN),
            process(4, 1, None, TRAIN),
        ];
        assert_eq!(ranks(&spawn), [(3, 0), (4, 0)]);
        let lightning =
            [process(1, 0, None, TRAIN), process(2, 1, Some(1), TRAIN), process(3, 1, None, LOAD)];
        assert_eq!(ranks(&lightning), [(1, 1), (2, 0)]);
    }
}
