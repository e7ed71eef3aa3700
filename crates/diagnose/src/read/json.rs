//! Tolerant reading of JSON that the API server, Ray or a user wrote.

use serde::de::value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::{Error, Value};

/// Decodes `value`, and reads a null or a value of the wrong type as empty, zero or false.
///
/// Plain serde would reject a whole list for one odd field, and a query's `keep` list leaves nulls
/// behind. Structs need `#[serde(default)]`, and numbers must be `i64` or `f64`.
pub fn decode<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> T {
    T::deserialize(Lenient(value)).unwrap_or_default()
}

/// The items of an array. Empty for any other value.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string. Empty for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

struct Lenient<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, Error> for Lenient<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Lenient<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_i64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.0.as_i64().unwrap_or_default())
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.0.as_f64().unwrap_or_default())
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(text(self.0))
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(items(self.0).iter().map(Lenient)))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let fields = self.0.as_object().into_iter().flatten();
        let fields = fields.map(|(key, value)| (BorrowedStrDeserializer::new(key), Lenient(value)));
        visitor.visit_map(MapDeserializer::new(fields))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 i32 u8 u16 u32 u64 f32 char bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct enum identifier
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::decode;
    use crate::read::api::{List, PodDetails};

    #[test]
    fn an_odd_field_does_not_hide_the_rest_of_a_list() {
        let odd = json!({
            "metadata": {"name": "a", "labels": null},
            "spec": {"tolerations": "none", "overhead": {"cpu": "many", "memory": 3}},
        });
        let list = json!({"metadata": null, "items": [odd, null, {"metadata": {"name": 1}}]});
        let pods = decode::<List<PodDetails>>(&list).items;
        assert_eq!(Vec::from_iter(pods.iter().map(|pod| pod.metadata.name)), ["a", "", ""]);
        let overhead = pods[0].spec.overhead.values();
        assert_eq!(Vec::from_iter(overhead.map(ToString::to_string)), ["0", "3"]);
    }
}
