//! A set of replica indexes, stored as ranges such as `0-3,7`, like a Job's `completedIndexes`.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

/// Above the most pods that a job may have. Bounds what a stored range expands to.
const INDEX_LIMIT: i32 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "String")]
pub struct IndexSet(BTreeSet<i32>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Ranges(String),
    /// The first indexes, as released versions stored them.
    Count(i32),
}

impl From<Stored> for IndexSet {
    fn from(stored: Stored) -> IndexSet {
        let ranges = match stored {
            Stored::Count(count) => return (0..count.min(INDEX_LIMIT)).collect(),
            Stored::Ranges(ranges) => ranges,
        };
        let bounds = ranges.split(',').filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse::<i32>().ok()?..=last.parse::<i32>().ok()?.min(INDEX_LIMIT))
        });
        bounds.flatten().take(INDEX_LIMIT as usize).collect()
    }
}

impl From<IndexSet> for String {
    fn from(set: IndexSet) -> String {
        let indexes = Vec::from_iter(set.0);
        let ranges = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        ranges.collect::<Vec<_>>().join(",")
    }
}

impl FromIterator<i32> for IndexSet {
    fn from_iter<I: IntoIterator<Item = i32>>(indexes: I) -> IndexSet {
        IndexSet(indexes.into_iter().collect())
    }
}

impl Deref for IndexSet {
    type Target = BTreeSet<i32>;

    fn deref(&self) -> &BTreeSet<i32> {
        &self.0
    }
}

impl DerefMut for IndexSet {
    fn deref_mut(&mut self) -> &mut BTreeSet<i32> {
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn ranges_are_compact_and_bounded() {
        assert_eq!(json!(IndexSet::from_iter([0, 1, 2, 3, 7, 9, 10])), "0-3,7,9-10");
        assert_eq!(from_value::<IndexSet>(json!("0-2000000000,x,-1")).unwrap().len(), 10_000);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_set_is_read_as_written(indexes in prop::collection::vec(0..40, 0..40)) {
            let set = IndexSet::from_iter(indexes);
            prop_assert_eq!(from_value::<IndexSet>(json!(set)).unwrap(), set);
        }
    }
}
