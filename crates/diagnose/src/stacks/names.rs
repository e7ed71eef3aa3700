//! Short names for sets of ranks.

use std::collections::{BTreeMap, BTreeSet};

use super::Member;

const MOST_RANGES: usize = 8;

pub enum Naming {
    ByRank,
    /// Not every process has a rank number of its own.
    ByPod,
}

impl Naming {
    pub fn of<'a>(members: impl Iterator<Item = &'a Member>) -> Naming {
        let mut seen = BTreeSet::new();
        let mut processes = members.filter(|member| member.pid.is_some());
        let are_distinct = processes.all(|it| it.rank.is_some_and(|rank| seen.insert(rank)));
        if are_distinct { Naming::ByRank } else { Naming::ByPod }
    }

    pub fn name(&self, members: &[Member]) -> String {
        let ranks: Option<BTreeSet<u32>> = members.iter().map(|member| member.rank).collect();
        let pods: BTreeSet<&str> = members.iter().map(|member| &*member.pod).collect();
        match (self, ranks) {
            (Naming::ByRank, Some(ranks)) => of_ranks(&ranks),
            _ if pods.len() == members.len() => of_pods(pods.into_iter()),
            _ => format!("{} processes of {}", members.len(), of_pods(pods.into_iter())),
        }
    }
}

/// "rank 2", or "ranks 0, 1 and 3 to 63".
pub fn of_ranks(ranks: &BTreeSet<u32>) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, listed(ranges(ranks)))
}

/// "pod a-master-0", or "pods a-master-0 and a-worker-0 to 62".
pub fn of_pods<'a>(pods: impl Iterator<Item = &'a str>) -> String {
    let mut by_role: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
    let (mut parts, mut count) = (Vec::new(), 0);
    for pod in pods {
        count += 1;
        match split(pod) {
            (role, Some(index)) => drop(by_role.entry(role).or_default().insert(index)),
            (name, None) => parts.push(name),
        }
    }
    for (role, indexes) in by_role {
        parts.extend(ranges(&indexes).into_iter().map(|range| format!("{role}-{range}")));
    }
    format!("pod{} {}", if count == 1 { "" } else { "s" }, listed(parts))
}

/// A pod's name without its index, and the index.
pub fn split(pod: &str) -> (String, Option<u32>) {
    let split = pod.rsplit_once('-').and_then(|(role, index)| Some((role, index.parse().ok()?)));
    split.map_or((pod.to_owned(), None), |(role, index)| (role.to_owned(), Some(index)))
}

fn ranges(numbers: &BTreeSet<u32>) -> Vec<String> {
    let numbers = Vec::from_iter(numbers.iter().copied());
    let parts = numbers.chunk_by(|a, b| b - a == 1).flat_map(|run| match run {
        [first, _, .., last] => vec![format!("{first} to {last}")],
        _ => run.iter().map(u32::to_string).collect(),
    });
    parts.collect()
}

fn listed(mut parts: Vec<String>) -> String {
    if parts.len() > MOST_RANGES {
        parts.splice(MOST_RANGES - 1.., ["more".to_owned()]);
    }
    match &*parts {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => parts.concat(),
    }
}
