//! Counts the stored records, and chooses which to delete. It holds no record's body.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::run::{BYTES, RESULT_LABEL, RunResult, UPDATED};
use model::time::{Time, after};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub runs: usize,
    pub bytes: usize,
    pub runs_in_namespace: usize,
    pub bytes_in_namespace: usize,
    pub age: SignedDuration,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            runs: 5000,
            bytes: 128 << 20,
            runs_in_namespace: 1000,
            bytes_in_namespace: 32 << 20,
            age: SignedDuration::from_hours(30 * 24),
        }
    }
}

/// A Run with its RunLog.
#[derive(Clone, Copy)]
pub struct Record {
    pub bytes: usize,
    pub updated_at: Time,
    pub result: RunResult,
    /// A listed Run does not say whether it has a RunLog.
    pub may_have_log: bool,
}

impl Record {
    pub fn of(run: &Meta) -> Record {
        let result = StrDeserializer::<Error>::new(run.label(RESULT_LABEL).unwrap_or_default());
        let updated_at = run.annotation(UPDATED).and_then(|it| it.parse::<Timestamp>().ok());
        let bytes = run.annotation(BYTES).and_then(|it| it.parse::<u32>().ok());
        Record {
            bytes: bytes.unwrap_or_default() as usize,
            updated_at: updated_at.map_or(run.creation_timestamp, Time::from),
            result: RunResult::deserialize(result).unwrap_or(RunResult::Unknown),
            may_have_log: true,
        }
    }
}

pub struct Ledger {
    limits: Limits,
    namespaces: BTreeMap<String, Share>,
}

/// One namespace's records, by name.
#[derive(Default)]
struct Share {
    records: BTreeMap<String, Record>,
    bytes: usize,
}

impl Share {
    /// The record to delete first: the oldest success, or else the oldest failure, or else the
    /// oldest unfinished run. The newest tenth of the records is not sorted by result, or in a
    /// namespace that is full of failures, each success would last only until the next record.
    fn least_wanted(&self, spared: Option<&str>) -> Option<&String> {
        let mut times: Vec<Time> = self.records.values().map(|it| it.updated_at).collect();
        let old = times.len() - times.len() / 10;
        let newest_old = *times.select_nth_unstable(old.checked_sub(1)?).1;
        let candidates = self.records.iter().filter(|(name, _)| Some(name.as_str()) != spared);
        let order = |Record { result, updated_at, .. }: &Record| {
            let is_kept_longer = *result == RunResult::Failed || *updated_at > newest_old;
            (*result == RunResult::Running, is_kept_longer, *updated_at)
        };
        candidates.min_by_key(|(_, record)| order(record)).map(|(name, _)| name)
    }
}

impl Ledger {
    pub fn new(limits: Limits) -> Ledger {
        Ledger { limits, namespaces: BTreeMap::new() }
    }

    fn get(&self, key: &Key) -> Option<&Record> {
        self.namespaces.get(&*key.namespace)?.records.get(&key.name)
    }

    pub fn may_have_log(&self, key: &Key) -> bool {
        self.get(key).is_none_or(|record| record.may_have_log)
    }

    pub fn has(&self, key: &Key) -> bool {
        self.get(key).is_some()
    }

    pub fn insert(&mut self, key: &Key, record: Record) {
        self.remove(key);
        let share = self.namespaces.entry(key.namespace.to_string()).or_default();
        share.bytes += record.bytes;
        share.records.insert(key.name.clone(), record);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Record> {
        let share = self.namespaces.get_mut(&*key.namespace)?;
        let record = share.records.remove(&key.name)?;
        share.bytes -= record.bytes;
        if share.records.is_empty() {
            self.namespaces.remove(&*key.namespace);
        }
        Some(record)
    }

    /// Enters the record if it fits. Otherwise returns another that must be deleted first.
    pub fn admit(&mut self, key: &Key, record: Record) -> Option<Key> {
        let earlier = self.remove(key);
        self.insert(key, record);
        let victim = self.over_a_limit(Some(key))?;
        self.remove(key);
        earlier.into_iter().for_each(|earlier| self.insert(key, earlier));
        Some(victim)
    }

    /// A record that is too old, or that exceeds limits that have been lowered.
    pub fn excess(&self, now: Time) -> Option<Key> {
        let is_expired = |it: &Record| {
            it.result != RunResult::Running
                && after(it.updated_at.timestamp(), self.limits.age) < now.timestamp()
        };
        self.keys(is_expired).next().or_else(|| self.over_a_limit(None))
    }

    /// When all namespaces together are over a limit, the one that uses the most gives way. So a
    /// namespace never loses a record to another while it uses no more than an equal share.
    fn over_a_limit(&self, spared: Option<&Key>) -> Option<Key> {
        let Limits { runs, bytes, runs_in_namespace, bytes_in_namespace, .. } = self.limits;
        let victim_in = |(namespace, share): (&String, &Share)| {
            let spared = spared.filter(|key| key.namespace == *namespace).map(|key| &*key.name);
            Some(Key::new(Kind::RUN, namespace, share.least_wanted(spared)?))
        };
        // Among equals, the namespace that adds a record pays for it.
        let is_adding = |namespace: &String| spared.is_some_and(|key| key.namespace == *namespace);
        let largest = |size: fn(&Share) -> usize, limit: usize| {
            let is_over = self.namespaces.values().map(size).sum::<usize>() > limit;
            let mut shares: Vec<_> = self.namespaces.iter().filter(|_| is_over).collect();
            shares.sort_by_key(|(namespace, share)| (size(share), is_adding(namespace)));
            shares.into_iter().rev().find_map(victim_in)
        };
        let is_full =
            |it: &Share| it.records.len() > runs_in_namespace || it.bytes > bytes_in_namespace;
        (self.namespaces.iter().filter(|(_, share)| is_full(share)).find_map(victim_in))
            .or_else(|| largest(|share| share.records.len(), runs))
            .or_else(|| largest(|share| share.bytes, bytes))
    }

    /// Whether a run that ended at this time has yet to be recorded. Where records have been
    /// deleted to make room, a missing one may be among those, unless others would have gone first.
    pub fn lacks(&self, key: &Key, ended_at: Time) -> bool {
        if let Some(record) = self.get(key) {
            return record.result == RunResult::Running;
        }
        let Some(share) = self.namespaces.get(&*key.namespace) else { return true };
        let total = |size: fn(&Share) -> usize| self.namespaces.values().map(size).sum::<usize>();
        let uses = [
            (share.records.len(), self.limits.runs_in_namespace),
            (share.bytes, self.limits.bytes_in_namespace),
            (total(|share| share.records.len()), self.limits.runs),
            (total(|share| share.bytes), self.limits.bytes),
        ];
        // A record of the same second may be newer.
        let (newer, older): (Vec<&Record>, Vec<_>) =
            share.records.values().partition(|it| it.updated_at >= ended_at);
        uses.iter().all(|(used, limit)| *used < limit - limit / 10)
            || newer.len() <= share.records.len() / 10
            || older.iter().any(|it| it.result == RunResult::Succeeded)
    }

    pub fn unfinished(&self) -> Vec<Key> {
        self.keys(|record| record.result == RunResult::Running).collect()
    }

    fn keys(&self, is_wanted: impl Fn(&Record) -> bool + Copy) -> impl Iterator<Item = Key> {
        self.namespaces.iter().flat_map(move |(namespace, share)| {
            let wanted = share.records.iter().filter(move |(_, record)| is_wanted(record));
            wanted.map(move |(name, _)| Key::new(Kind::RUN, namespace, name))
        })
    }

    pub fn usage(&self) -> Vec<(String, usize, usize)> {
        let shares = self.namespaces.iter();
        shares.map(|(namespace, it)| (namespace.clone(), it.records.len(), it.bytes)).collect()
    }
}

#[cfg(test)]
mod tests {
    use RunResult::{Failed, Running, Succeeded};

    use super::*;

    const LIMITS: Limits = Limits {
        runs: 30,
        bytes: 3000,
        runs_in_namespace: 20,
        bytes_in_namespace: 2000,
        age: SignedDuration::from_secs(1000),
    };

    fn time(second: i64) -> Time {
        Timestamp::from_second(second).unwrap().into()
    }

    /// Returns the names of the records that were deleted for this one.
    fn add(
        ledger: &mut Ledger,
        namespace: &str,
        second: i64,
        result: RunResult,
        bytes: usize,
    ) -> Vec<String> {
        let key = Key::new(Kind::RUN, namespace, &second.to_string());
        let mut deleted = Vec::new();
        while let Some(victim) = ledger
            .admit(&key, Record { may_have_log: true, bytes, updated_at: time(second), result })
        {
            ledger.remove(&victim).unwrap();
            deleted.push(format!("{}/{}", victim.namespace, victim.name));
        }
        deleted
    }

    #[test]
    fn old_successes_go_first_then_failures_and_unfinished_runs_last() {
        let ledger = &mut Ledger::new(LIMITS);
        for (second, result) in
            (0..20).zip([Running, Failed, Succeeded, Succeeded].into_iter().chain([Failed; 16]))
        {
            assert!(add(ledger, "a", second, result, 1).is_empty());
        }
        let deleted: Vec<_> =
            (20..23).flat_map(|second| add(ledger, "a", second, Failed, 1)).collect();
        assert_eq!(deleted, ["a/2", "a/3", "a/1"]);
        // The latest success stays, although older failures must go for it.
        let deleted: Vec<_> =
            (23..26).flat_map(|second| add(ledger, "a", second, Succeeded, 1)).collect();
        assert_eq!(deleted, ["a/4", "a/5", "a/23"]);
    }

    #[test]
    fn a_flood_takes_nothing_from_a_namespace_within_its_share() {
        for bytes in [1, 190] {
            let ledger = &mut Ledger::new(LIMITS);
            (0..5).for_each(|second| drop(add(ledger, "quiet", second, Succeeded, bytes)));
            for (second, namespace) in (5..500).zip(["a", "b"].into_iter().cycle()) {
                let deleted = add(ledger, namespace, second, Failed, bytes);
                assert!(deleted.iter().all(|name| !name.starts_with("quiet")), "{deleted:?}");
                let usage = ledger.usage();
                assert!(usage.iter().all(|it| it.1 <= 20 && it.2 <= 2000), "{usage:?}");
                assert!(usage.iter().map(|it| it.1).sum::<usize>() <= 30, "{usage:?}");
                assert!(usage.iter().map(|it| it.2).sum::<usize>() <= 3000, "{usage:?}");
            }
        }
    }

    #[test]
    fn a_run_is_not_recorded_again_after_others_of_its_second_have_replaced_it() {
        let ledger = &mut Ledger::new(Limits { runs_in_namespace: 2, ..LIMITS });
        let (updated_at, result) = (time(5), Succeeded);
        for name in ["b", "c"] {
            let record = Record { bytes: 1, updated_at, result, may_have_log: false };
            ledger.insert(&Key::new(Kind::RUN, "a", name), record);
        }
        let missing = Key::new(Kind::RUN, "a", "a");
        assert_eq!([5, 6].map(|ended| ledger.lacks(&missing, time(ended))), [false, true]);
    }

    #[test]
    fn finished_runs_expire_and_deleted_ones_are_not_recorded_again() {
        let ledger = &mut Ledger::new(LIMITS);
        let key = |name| Key::new(Kind::RUN, "a", name);
        add(ledger, "a", 1, Running, 1);
        add(ledger, "a", 2, Failed, 1);
        assert_eq!([1002, 1003].map(|now| ledger.excess(time(now))), [None, Some(key("2"))]);
        assert_eq!(
            ["1", "2", "new"].map(|name| ledger.lacks(&key(name), time(1))),
            [true, false, true]
        );
        (3..30).for_each(|second| drop(add(ledger, "a", second, Succeeded, 1)));
        assert_eq!(
            [3, 20, 29, 31].map(|ended| ledger.lacks(&key("3"), time(ended))),
            [false, true, true, true]
        );
    }
}
