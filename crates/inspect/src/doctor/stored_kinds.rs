//! Decodes the parts of a bundle that hold a kind. A kind is stored as its id, which only the
//! registry can look up.

use std::collections::BTreeMap;

use model::kind::{Key, Kind};
use model::refusal::{Refusal, Verb};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct KindId(#[serde(deserialize_with = "one")] Kind);

pub fn one<'de, D: Deserializer<'de>>(input: D) -> Result<Kind, D::Error> {
    let id = String::deserialize(input)?;
    workloads::kind_with_id(&id)
        .ok_or_else(|| D::Error::custom(format!("this release has no kind {id:?}")))
}

pub fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Kind>, D::Error> {
    Ok(Vec::deserialize(input)?.into_iter().map(|KindId(kind)| kind).collect())
}

pub fn objects<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<Kind, Vec<Box<RawValue>>>, D::Error> {
    Ok(BTreeMap::deserialize(input)?
        .into_iter()
        .map(|(KindId(kind), objects)| (kind, objects))
        .collect())
}

pub fn key<'de, D: Deserializer<'de>>(input: D) -> Result<Key, D::Error> {
    #[derive(Deserialize)]
    struct Stored {
        kind: KindId,
        namespace: String,
        name: String,
    }
    Stored::deserialize(input).map(|it| Key::new(it.kind.0, &it.namespace, &it.name))
}

pub fn refusals<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Refusal>, D::Error> {
    #[derive(Deserialize)]
    struct Stored {
        verb: Verb,
        kind: KindId,
        name: String,
        role: String,
        code: u16,
        message: String,
    }
    let refusal = |Stored { verb, kind: KindId(kind), name, role, code, message }| Refusal {
        verb,
        kind,
        name,
        role,
        code,
        message,
    };
    Ok(Vec::deserialize(input)?.into_iter().map(refusal).collect())
}
