//! A set of replica indexes, stored as ranges such as `0-3,7`, like a Job's `completedIndexes`.

use serde::{Deserialize, Serialize};

/// Holds sorted ranges that neither overlap nor touch, so that a stored set never expands in memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "String")]
pub struct IndexSet(Vec<(i32, i32)>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Ranges(String),
    /// The first indexes, as released versions stored them.
    Count(i32),
}

impl IndexSet {
    fn of_ranges(mut ranges: Vec<(i32, i32)>) -> IndexSet {
        ranges.retain(|(first, last)| first <= last);
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let is_joined = next.0 <= kept.1.saturating_add(1);
            if is_joined {
                kept.1 = kept.1.max(next.1);
            }
            is_joined
        });
        IndexSet(ranges)
    }

    pub fn contains(&self, index: i32) -> bool {
        let range = self.0.get(self.0.partition_point(|&(_, last)| last < index));
        range.is_some_and(|&(first, _)| first <= index)
    }

    pub fn insert(&mut self, index: i32) {
        *self = IndexSet::of_ranges([&self.0[..], &[(index, index)]].concat());
    }

    pub fn remove(&mut self, index: i32) {
        let (below, above) = (index.saturating_sub(1), index.saturating_add(1));
        let split =
            |&(first, last): &(i32, i32)| [(first, last.min(below)), (first.max(above), last)];
        *self = IndexSet::of_ranges(self.0.iter().flat_map(split).collect());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Stored> for IndexSet {
    fn from(stored: Stored) -> IndexSet {
        let parse = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse().ok().zip(last.parse().ok())
        };
        IndexSet::of_ranges(match stored {
            Stored::Count(count) => vec![(0, count.saturating_sub(1))],
            Stored::Ranges(ranges) => ranges.split(',').filter_map(parse).collect(),
        })
    }
}

impl From<IndexSet> for String {
    fn from(set: IndexSet) -> String {
        let print = |(first, last): (i32, i32)| {
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        set.0.into_iter().map(print).collect::<Vec<_>>().join(",")
    }
}

impl FromIterator<i32> for IndexSet {
    fn from_iter<I: IntoIterator<Item = i32>>(indexes: I) -> IndexSet {
        IndexSet::of_ranges(indexes.into_iter().map(|index| (index, index)).collect())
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
        let hostile = from_value::<IndexSet>(json!("5-2147483647,x,-1,9-3,0-7")).unwrap();
        assert_eq!(hostile, IndexSet(vec![(0, i32::MAX)]));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_set_is_read_as_written(indexes in prop::collection::vec(0..40, 0..40)) {
            let mut set = IndexSet::from_iter(indexes.iter().copied());
            set.remove(20);
            for index in 0..41 {
                prop_assert_eq!(set.contains(index), index != 20 && indexes.contains(&index));
            }
            prop_assert_eq!(from_value::<IndexSet>(json!(set)).unwrap(), set);
        }
    }
}
