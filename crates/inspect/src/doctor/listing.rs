//! Lists workloads and their children into a bundle. Each object is decoded and redacted while the
//! API server prepares the next page.

use std::collections::BTreeSet;

use client::{Api, ListQuery};
use model::kind::{Key, Kind};
use model::object::Object;
use serde_json::value::to_raw_value;
use text::projection::project_text;
use workloads::Snapshot;
use workloads::render::{self, Planned};

use super::bundle::Bundle;
use super::redact::redact;
use crate::dry_run::is_among;
use crate::installed::OperatorSettings;
use crate::live::pod_selectors;

/// The Jobs decide which pods are listed, so they come first.
const ALWAYS_LISTED: [Kind; 3] = [Kind::SERVICE, Kind::JOB, Kind::POD];
/// Leaves out `managedFields`, which is most of a child's text.
const KEPT_METADATA: [&str; 12] = [
    "metadata/annotations",
    "metadata/creationTimestamp",
    "metadata/deletionGracePeriodSeconds",
    "metadata/deletionTimestamp",
    "metadata/finalizers",
    "metadata/generation",
    "metadata/labels",
    "metadata/name",
    "metadata/namespace",
    "metadata/ownerReferences",
    "metadata/resourceVersion",
    "metadata/uid",
];
/// The pod fields that the slim views read. The rest is dropped, because pods make up most of a
/// bundle and their specs hold most of the secrets.
const KEPT_OF_PODS: [&str; 11] = [
    "status",
    "spec/containers/*/name",
    "spec/containers/*/env/*/name",
    "spec/initContainers/*/name",
    "spec/initContainers/*/restartPolicy",
    "spec/nodeName",
    "spec/restartPolicy",
    "spec/schedulerName",
    "spec/schedulingGates",
    "spec/tolerations",
    "spec/volumes/*/persistentVolumeClaim",
];
const KEPT_OF_OTHERS: [&str; 8] = [
    "status",
    "data/runtime",
    "spec/clusterIP",
    "spec/completions",
    "spec/parallelism",
    "spec/ports",
    "spec/selector",
    "spec/suspend",
];

pub struct Listed {
    /// The bundle's objects, with their secrets.
    pub whole: Snapshot,
    /// The workloads that may lack a child.
    pub incomplete: BTreeSet<Key>,
}

struct Lister<'a> {
    api: &'a Api,
    bundle: &'a mut Bundle,
    whole: Snapshot,
    /// The UIDs of the objects that may own a pod.
    owners: BTreeSet<String>,
    missing: Vec<Planned>,
}

pub async fn list(api: &Api, settings: &OperatorSettings, bundle: &mut Bundle) -> Listed {
    let (scope, (whole, owners, missing)) = (bundle.namespace.clone(), Default::default());
    let mut lister = Lister { api, bundle, whole, owners, missing };
    let (templates, kinds): (Vec<_>, Vec<_>) = workloads::kinds().partition(|it| it.is_template());
    for kind in kinds {
        lister.list(ListQuery::new(kind, scope.as_deref(), "")).await;
    }
    let keys = lister.whole.workloads();
    for kind in templates {
        let template = |key: &Key| workloads::of(key.kind)?.selected(&*lister.whole.workload(key)?);
        if keys.iter().filter_map(template).any(|key| key.kind == kind) {
            lister.list(ListQuery::new(kind, scope.as_deref(), "")).await;
        }
    }
    let namespaces = BTreeSet::from_iter(keys.iter().map(|key| &*key.namespace));
    // One list of everything is cheaper than many small ones.
    let scopes: Vec<_> =
        if namespaces.len() > 3 { vec![None] } else { namespaces.into_iter().map(Some).collect() };
    for kind in ALWAYS_LISTED {
        lister.list_children(kind, &scopes).await;
    }

    let mut incomplete = BTreeSet::new();
    for key in &keys {
        let missing = render::missing(lister.whole.subtree(key), settings.of(key));
        incomplete.extend((!missing.is_empty()).then(|| key.clone()));
        lister.missing.extend(missing);
    }
    // List other kinds only if a workload should have such a child, so that most users need no
    // permission for them.
    let is_rare =
        |kind: &Kind| !kind.is_workload() && !ALWAYS_LISTED.contains(kind) && *kind != Kind::SECRET;
    for kind in BTreeSet::from_iter(lister.missing.iter().map(|it| it.child.kind).filter(is_rare)) {
        lister.list_children(kind, &scopes).await;
    }
    Listed { whole: lister.whole, incomplete }
}

impl Lister<'_> {
    async fn list_children(&mut self, kind: Kind, scopes: &[Option<&str>]) {
        // For each selector the server reads all pods.
        let present = self.bundle.objects.iter().filter(|(_, all)| !all.is_empty());
        let selectors = match kind {
            Kind::POD => pod_selectors(&Vec::from_iter(present.map(|(kind, _)| *kind))),
            _ => BTreeSet::from([""]),
        };
        for &namespace in scopes {
            for selector in &selectors {
                self.list(ListQuery::new(kind, namespace, selector)).await;
            }
        }
    }

    async fn list(&mut self, query: ListQuery) {
        let kind = query.kind;
        let keep = if kind == Kind::POD { &KEPT_OF_PODS[..] } else { &KEPT_OF_OTHERS };
        let keep = [keep, &KEPT_METADATA].concat();
        let read = |json: &str| {
            let object = Object::decode(kind, json.as_bytes()).ok();
            let Some(object) = object.filter(|it| self.is_wanted(kind, it)) else {
                return Ok(None);
            };
            let mut kept = match kind.is_workload() {
                true => serde_json::from_str(json)?,
                false => project_text(json.as_bytes(), &keep)?,
            };
            redact(&mut kept);
            Ok(Some((object, to_raw_value(&kept)?)))
        };
        match self.api.list(&query, read).await {
            Ok((listed, _)) => {
                let stored = self.bundle.objects.entry(kind).or_default();
                for (object, redacted) in listed {
                    self.owners.extend((kind != Kind::POD).then(|| object.meta().uid.clone()));
                    self.whole.insert(kind, object);
                    stored.push(redacted);
                }
            }
            Err(error) if error.is_not_found() => self.bundle.unserved.push(kind),
            Err(error) => {
                self.bundle.unlisted.push(kind);
                self.bundle.gaps.push(error.message);
            }
        }
    }

    /// A ServiceAccount or a PersistentVolumeClaim may have no owner, and is found by its name.
    fn is_wanted(&self, kind: Kind, object: &Object) -> bool {
        let meta = object.meta();
        match kind {
            Kind::POD => meta.controller.as_ref().is_some_and(|it| self.owners.contains(&it.uid)),
            _ => {
                kind.is_workload()
                    || workloads::controller_of(meta).is_some()
                    || is_among(&self.missing, kind.name(), &meta.name)
            }
        }
    }
}
