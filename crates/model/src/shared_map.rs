//! Labels and the like, as cached objects hold them.

use internment::ArcIntern;
use serde::Deserialize;

use crate::StringMap;

/// A read-only string map whose entries are shared with all other maps. The nodes of a pool, or the
/// children of a job, differ in only a few of their labels.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "StringMap")]
pub struct SharedMap(Box<[ArcIntern<Entry>]>);

type Entry = (Box<str>, Box<str>);

impl SharedMap {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.0.binary_search_by(|entry| (*entry.0).cmp(key)).ok()?;
        Some(&self.0[index].1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|entry| (&*entry.0, &*entry.1))
    }

    pub fn to_map(&self) -> StringMap {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

impl From<StringMap> for SharedMap {
    fn from(map: StringMap) -> SharedMap {
        let entries = map.into_iter().map(|(key, value)| (key.into(), value.into()));
        SharedMap(entries.map(ArcIntern::new).collect())
    }
}
