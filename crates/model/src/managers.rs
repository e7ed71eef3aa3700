//! Which client last wrote each field of a spec, from `metadata.managedFields`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::time::Time;

/// Decodes from an object's `metadata`. Only the top-level fields of the spec are kept.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Metadata")]
pub struct FieldManagers(Box<[FieldManager]>);

#[derive(Clone, Debug)]
pub struct FieldManager {
    pub name: String,
    /// The time of the manager's latest write.
    pub time: Time,
    /// The spec fields that the manager owns. One space-separated string takes less memory than a
    /// list.
    fields: Box<str>,
}

impl FieldManagers {
    pub fn last_writer_of(&self, field: &str) -> Option<&FieldManager> {
        let owners =
            self.0.iter().filter(|manager| manager.fields.split(' ').any(|owned| owned == field));
        owners.max_by_key(|manager| manager.time)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    managed_fields: Option<Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    manager: String,
    time: Time,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: BTreeMap<String, IgnoredAny>,
}

impl From<Metadata> for FieldManagers {
    fn from(metadata: Metadata) -> FieldManagers {
        let managers = metadata.managed_fields.into_iter().flatten().filter_map(|entry| {
            let fields: Vec<&str> =
                entry.fields_v1.spec.keys().filter_map(|key| key.strip_prefix("f:")).collect();
            let fields = (!fields.is_empty()).then(|| fields.join(" ").into())?;
            Some(FieldManager { name: entry.manager, time: entry.time, fields })
        });
        FieldManagers(managers.collect())
    }
}
