//! Extracts the named parts of a JSON document without building the rest, since a parsed tree can
//! be a hundred times the size of its text.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The memory that the parts of one reply may take.
const ROOM: usize = 8 << 20;
/// An object's first field allocates a whole node of a B-tree.
const OBJECT_BYTES: usize = 640;

/// The parts of `value` that `keep` names, as paths such as `items/*/name`. `*` stands for every
/// item or field.
pub fn project(value: Value, keep: &[impl AsRef<str>]) -> Value {
    Part::root(keep, &Cell::new(usize::MAX)).deserialize(value).unwrap_or_default()
}

/// Like [`project`], for untrusted JSON text. Returns a [data error](serde_json::Error::is_data) if
/// the kept parts exceed the memory limit.
pub fn project_text(json: &[u8], keep: &[impl AsRef<str>]) -> serde_json::Result<Value> {
    let mut input = serde_json::Deserializer::from_slice(json);
    let kept = Part::root(keep, &Cell::new(ROOM)).deserialize(&mut input)?;
    input.end().map(|()| kept)
}

struct Part<'a> {
    /// The paths to keep, relative to this value. An empty path keeps everything.
    paths: Vec<&'a str>,
    room: &'a Cell<usize>,
}

impl<'a> Part<'a> {
    fn root(keep: &'a [impl AsRef<str>], room: &'a Cell<usize>) -> Part<'a> {
        Part { paths: keep.iter().map(AsRef::as_ref).collect(), room }
    }

    fn below(&self, name: &str) -> Part<'a> {
        let steps = self.paths.iter().map(|path| path.split_once('/').unwrap_or((path, "")));
        let paths = steps
            .filter(|(step, _)| ["", "*", name].contains(step))
            .map(|(_, rest)| rest)
            .collect();
        Part { paths, room: self.room }
    }

    fn take_room<E: Error>(&self, bytes: usize) -> Result<(), E> {
        let too_much = || {
            E::custom(format_args!(
                "the reply needs more than {} MiB once it is decoded",
                ROOM >> 20
            ))
        };
        self.room.get().checked_sub(bytes).map(|left| self.room.set(left)).ok_or_else(too_much)
    }

    fn scalar<E>(self, value: impl Into<Value>) -> Result<Value, E> {
        Ok(if self.paths.contains(&"") { value.into() } else { Value::Null })
    }
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        self.take_room(size_of::<Value>())?;
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        self.scalar(value)
    }

    /// A string's bytes are not counted, since they are no more than in the input.
    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.below("*")).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            let part = self.below(&name);
            if part.paths.is_empty() {
                fields.next_value::<IgnoredAny>()?;
            } else {
                self.take_room(if kept.is_empty() {
                    OBJECT_BYTES
                } else {
                    size_of::<(String, Value)>()
                })?;
                kept.insert(name, fields.next_value_seed(part)?);
            }
        }
        Ok(kept.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_named_fields_are_kept() {
        let limits = json!({"cpu": 1, "all": [-1, 0.5, true, null, {"": "a"}]});
        let reply = json!({"data": "secret", "items": [{"name": "a", "env": ["secret"], "limits": limits}, {}, "secret"]});
        let keep = ["items/*/name", "items/*/limits", "absent/field"];
        let kept = json!({"items": [{"name": "a", "limits": limits}, {}, null]});
        assert_eq!(project_text(reply.to_string().as_bytes(), &keep).unwrap(), kept);
        assert_eq!(project(reply, &keep), kept);
    }

    #[test]
    fn only_what_is_kept_takes_room() {
        let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
        for flood in [list("0", 300_000), list(r#"{"status":0}"#, 20_000)] {
            assert!(project_text(flood.as_bytes(), &["*/status"]).unwrap_err().is_data());
            let beside = format!(r#"{{"flood": {flood}, "status": 1}}"#);
            assert_eq!(project_text(beside.as_bytes(), &["status"]).unwrap(), json!({"status": 1}));
        }
        let jobs = list(r#"{"status": "SUCCEEDED", "end_time": 1, "type": "SUBMISSION"}"#, 9000);
        assert_eq!(project_text(jobs.as_bytes(), &["*/*"]).unwrap()[8999]["end_time"], 1);
        assert!(!project_text(b"200 OK", &[""]).unwrap_err().is_data());
    }
}
