//! Every kind that Heliostat reads or writes. Their paths are fixed, so it never walks discovery.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    RayCluster,
    RayJob,
    Pod,
    Service,
    Ingress,
    Job,
}

impl Kind {
    pub const ALL: [Kind; 6] = [Kind::RayCluster, Kind::RayJob, Kind::Pod, Kind::Service, Kind::Ingress, Kind::Job];

    /// Name, API version and plural.
    const fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Kind::RayCluster => ("RayCluster", "ray.io/v1", "rayclusters"),
            Kind::RayJob => ("RayJob", "ray.io/v1", "rayjobs"),
            Kind::Pod => ("Pod", "v1", "pods"),
            Kind::Service => ("Service", "v1", "services"),
            Kind::Ingress => ("Ingress", "networking.k8s.io/v1", "ingresses"),
            Kind::Job => ("Job", "batch/v1", "jobs"),
        }
    }

    pub const fn name(self) -> &'static str {
        self.names().0
    }

    pub const fn api_version(self) -> &'static str {
        self.names().1
    }

    pub const fn plural(self) -> &'static str {
        self.names().2
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// The name that RBAC errors and CRDs use, such as `rayjobs.ray.io`.
    pub fn resource(self) -> String {
        match self.group() {
            "" => self.plural().to_owned(),
            group => format!("{}.{group}", self.plural()),
        }
    }

    /// Whether users create this kind and Heliostat reconciles it.
    pub fn is_workload(self) -> bool {
        self.family().is_some()
    }

    pub fn family(self) -> Option<Family> {
        match self.group() {
            "ray.io" => Some(Family::Ray),
            "kubeflow.org" => Some(Family::Training),
            _ => None,
        }
    }

    /// The workload kind that kubectl would take this word for.
    pub fn workload_named(word: &str) -> Option<Kind> {
        let (word, group) = word.split_once('.').map_or((word, None), |(word, group)| (word, Some(group)));
        Kind::ALL.into_iter().filter(|kind| kind.is_workload()).find(|kind| {
            [kind.name(), kind.plural()].iter().any(|name| name.eq_ignore_ascii_case(word))
                && group.is_none_or(|group| group.ends_with(kind.group()))
        })
    }

    /// The kind that an object or an owner reference names, in any version.
    pub fn of(api_version: &str, name: &str) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.name() == name && kind.group() == group_of(api_version))
    }
}

/// The kinds that one of the operators that Heliostat replaces would serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Ray,
    Training,
}

impl Family {
    pub const ALL: [Family; 2] = [Family::Ray, Family::Training];
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Family::Ray { "Ray workloads" } else { "training jobs" })
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Key {
        Key { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
