//! The fields of `ObjectMeta` that the operator reads.

use internment::ArcIntern;
use serde::{Deserialize, Deserializer};

use crate::StringMap;
use crate::interned::Interned;
use crate::kind::{Key, Kind};
use crate::shared_map::SharedMap;
use crate::time::Time;

/// On every child except pods, so that one watch per kind can select the children.
pub const MANAGED_LABEL: &str = "heliostat.dev/managed";
/// On a child that the operator updates: a digest of the manifest that it last wrote.
pub const DIGEST: &str = "heliostat.dev/digest";
/// Puts a workload in one of Kueue's queues.
pub const KUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// The prefix of our own labels and annotations.
pub const OWN_PREFIX: &str = "heliostat.dev/";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: Interned,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Time,
    /// For a pod, when its grace period ends.
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: SharedMap,
    #[serde(deserialize_with = "without_last_applied")]
    pub annotations: SharedMap,
    pub finalizers: Vec<String>,
    /// Siblings share one copy.
    #[serde(rename = "ownerReferences", deserialize_with = "only_controller")]
    pub controller: Option<ArcIntern<Owner>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: bool,
}

impl Owner {
    pub fn of(kind: Kind, meta: &Meta) -> Owner {
        let (api_version, kind) = (kind.api_version().to_owned(), kind.name().to_owned());
        Owner {
            api_version,
            kind,
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            controller: true,
        }
    }

    pub fn is(&self, kind: Kind) -> bool {
        kind.matches(&self.api_version, &self.kind)
    }
}

impl Meta {
    pub fn key(&self, kind: Kind) -> Key {
        Key::new(kind, &self.namespace, &self.name)
    }

    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller.as_ref().is_some_and(|controller| controller.uid == owner.uid)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)
    }

    pub fn annotation_is_true(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The resource version as a number. Within one kind, a later write has a greater version.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }
}

/// Drops kubectl's copy of the whole manifest. The copy would double the size of the cache, and
/// must not be passed on to children.
fn without_last_applied<'de, D: Deserializer<'de>>(input: D) -> Result<SharedMap, D::Error> {
    let mut annotations = StringMap::deserialize(input)?;
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    Ok(annotations.into())
}

fn only_controller<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<ArcIntern<Owner>>, D::Error> {
    Ok(Vec::<Owner>::deserialize(input)?.into_iter().find(|owner| owner.controller).map(Into::into))
}
