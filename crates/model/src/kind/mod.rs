//! Kinds and object keys. A kind knows its own API path, so Heliostat never needs discovery.

mod external;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Serialize, Serializer};

use crate::interned::Interned;

/// One version of one kind. Any module may define another:
///
/// ```text
/// const TOY: Kind = Kind(&KindInfo::new("example.com/v1", "Toy", "toys").workload(FAMILY));
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub &'static KindInfo);

#[derive(PartialEq, Eq)]
pub struct KindInfo {
    id: &'static str,
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    is_namespaced: bool,
    family: Option<Family>,
    template_of: Option<Kind>,
}

/// Workload kinds that are enabled and disabled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family {
    /// What `--disable` and the chart's `disabledKinds` call the family. Families may share it.
    pub name: &'static str,
    /// What messages call the family's workloads, such as "training jobs".
    pub description: &'static str,
    pub event_style: EventStyle,
}

/// How a family spells the reasons of its Events about children. Users' alerts match on these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventStyle {
    /// `SuccessfulCreatePod` and `FailedCreatePod`, like Kubernetes' own controllers.
    Kubernetes,
    /// `CreatedPod` and `FailedToCreatePod`.
    PastTense,
}

impl KindInfo {
    /// A namespaced kind that is not a workload.
    pub const fn new(
        api_version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> KindInfo {
        KindInfo {
            id: name,
            api_version,
            name,
            plural,
            is_namespaced: true,
            family: None,
            template_of: None,
        }
    }

    /// Marks a kind that users create and Heliostat reconciles.
    pub const fn workload(self, family: Family) -> KindInfo {
        KindInfo { family: Some(family), ..self }
    }

    /// Marks a kind that users create and that workloads only refer to, such as a TrainingRuntime.
    /// It has a CRD and is checked like a workload, but it never runs.
    pub const fn template_of(self, workload: Kind) -> KindInfo {
        KindInfo { template_of: Some(workload), family: workload.family(), ..self }
    }

    pub const fn cluster_scoped(self) -> KindInfo {
        KindInfo { is_namespaced: false, ..self }
    }

    /// Needed if another group or version already has a kind of this name. See [`Kind::id`].
    pub const fn with_id(self, id: &'static str) -> KindInfo {
        KindInfo { id, ..self }
    }
}

impl Kind {
    /// Unique among all kinds; defaults to the name. Bundles store the id, so it must never change.
    pub const fn id(self) -> &'static str {
        self.0.id
    }

    pub const fn name(self) -> &'static str {
        self.0.name
    }

    pub const fn api_version(self) -> &'static str {
        self.0.api_version
    }

    pub const fn plural(self) -> &'static str {
        self.0.plural
    }

    pub const fn is_namespaced(self) -> bool {
        self.0.is_namespaced
    }

    pub const fn family(self) -> Option<Family> {
        self.0.family
    }

    pub const fn is_workload(self) -> bool {
        self.0.family.is_some()
    }

    pub const fn is_template(self) -> bool {
        self.0.template_of.is_some()
    }

    /// The kind with which this one is enabled and installed: a template's workload, or else
    /// itself.
    pub fn main(self) -> Kind {
        self.0.template_of.unwrap_or(self)
    }

    /// Whether Heliostat serves the kind only under its own CRD. Other projects bundle these kinds'
    /// controllers, and cloud providers run them out of sight.
    pub fn yields_to_foreign_crd(self) -> bool {
        matches!(self.family(), Some(Family::JOB_SET | Family::TRAINER | Family::MPI))
    }

    /// The other API that has this kind's CRD name. A cluster serves only one of the two.
    pub fn namesake(self) -> Option<Kind> {
        match self {
            Kind::MPI_JOB => Some(Kind::MPI_JOB_V2),
            Kind::MPI_JOB_V2 => Some(Kind::MPI_JOB),
            _ => None,
        }
    }

    /// Empty for the core group.
    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    pub fn version(self) -> &'static str {
        self.api_version().split_once('/').map_or(self.api_version(), |(_, version)| version)
    }

    /// The name that RBAC errors and CRDs use, such as `rayjobs.ray.io`.
    pub fn resource(self) -> String {
        match self.group() {
            "" => self.plural().to_owned(),
            group => format!("{}.{group}", self.plural()),
        }
    }

    /// Whether kubectl would take `word` for this kind, as with `rayjob` or `rayjobs.ray.io`.
    pub fn is_called(self, word: &str) -> bool {
        let (word, group) =
            word.split_once('.').map_or((word, None), |(word, group)| (word, Some(group)));
        [self.name(), self.plural()].iter().any(|name| name.eq_ignore_ascii_case(word))
            && group.is_none_or(|group| group.ends_with(self.group()))
    }

    /// Whether `word` names this kind or its family, as in `--disable`.
    pub fn is_selected_by(self, word: &str) -> bool {
        self.main().is_called(word)
            || self.family().is_some_and(|family| family.name.eq_ignore_ascii_case(word))
    }

    /// Whether an object or an owner reference with these fields is of this kind, in any version.
    pub fn matches(self, api_version: &str, name: &str) -> bool {
        self.name() == name && self.group() == group_of(api_version)
    }

    /// The kind among `kinds` that [matches](Kind::matches), preferring the exact version.
    pub fn find(kinds: &[Kind], api_version: &str, name: &str) -> Option<Kind> {
        let matching = kinds.iter().copied().filter(|kind| kind.matches(api_version, name));
        matching.min_by_key(|kind| kind.api_version() != api_version)
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Ord for Kind {
    fn cmp(&self, other: &Kind) -> Ordering {
        self.id().cmp(other.id())
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Kind) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Identifies one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: Interned,
    pub name: String,
}

impl Key {
    /// Ignores `namespace` if the kind is cluster-scoped.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Key {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Key { kind, namespace: namespace.into(), name: name.to_owned() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.kind.is_namespaced() { "/" } else { "" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_versions_of_one_name_are_two_kinds() {
        const V2: Kind = Kind::MPI_JOB_V2;
        let find = |api_version| Kind::find(&[Kind::MPI_JOB, V2], api_version, "MPIJob");
        assert_eq!(find("kubeflow.org/v2beta1"), Some(V2));
        assert_eq!(find("kubeflow.org/v1"), Some(Kind::MPI_JOB));
        assert_eq!(find("kubeflow.org/v1alpha2"), Some(Kind::MPI_JOB));
        assert_eq!(find("example.com/v1"), None);
        assert_ne!(Key::new(V2, "team", "a"), Key::new(Kind::MPI_JOB, "team", "a"));
    }

    #[test]
    fn a_cluster_scoped_object_has_one_key_from_every_namespace() {
        let key = |namespace| Key::new(Kind::CUSTOM_RESOURCE_DEFINITION, namespace, "a");
        assert_eq!(key("team"), key(""));
        assert_eq!(key("team").to_string(), "CustomResourceDefinition a");
    }
}
