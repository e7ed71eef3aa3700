//! Strings that many cached objects have in common, such as an image or a node's name.

use std::fmt;
use std::ops::Deref;

use internment::ArcIntern;
use serde::{Deserialize, Serialize};

/// A pointer to the only copy of a string. The copy is freed with its last user.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Interned(Option<ArcIntern<String>>);

impl Interned {
    pub fn as_str(&self) -> &str {
        self.0.as_deref().map_or("", String::as_str)
    }
}

impl Deref for Interned {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl From<&str> for Interned {
    fn from(text: &str) -> Interned {
        Interned((!text.is_empty()).then(|| ArcIntern::from_ref(text)))
    }
}

impl From<String> for Interned {
    fn from(text: String) -> Interned {
        text.as_str().into()
    }
}

impl From<Interned> for String {
    fn from(text: Interned) -> String {
        text.to_string()
    }
}

impl From<&Interned> for String {
    fn from(text: &Interned) -> String {
        text.as_str().to_owned()
    }
}

impl PartialEq<str> for Interned {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for Interned {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl PartialEq<String> for Interned {
    fn eq(&self, other: &String) -> bool {
        self.as_str() == other
    }
}

impl fmt::Display for Interned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Interned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_strings_share_their_bytes_and_sort_as_strings() {
        let [b, a, again, empty] = ["b", "a", "a", ""].map(Interned::from);
        assert_eq!(a.as_ptr(), again.as_ptr());
        assert!(empty < a && a < b);
        assert_eq!(empty, Interned::default());
    }
}
