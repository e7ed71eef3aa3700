//! The objects that a workload's pod templates refer to, and that its pods need in order to start.

use model::diagnosis::Severity;
use model::names::is_subdomain;
use serde_json::Value;

use super::{Draft, containers, each};
use crate::Finding;
use crate::query::Query;
use crate::read::json::{items, text};
use crate::read::templates::templates;
use crate::rules::missing_reference::PAGE;
use crate::rules::unknown_field::join;

/// A kind, and the path of its collection. `{}` is the namespace.
type Target = (&'static str, &'static str);

const CLAIM: Target = ("PersistentVolumeClaim", "/api/v1/namespaces/{}/persistentvolumeclaims");
const CONFIG_MAP: Target = ("ConfigMap", "/api/v1/namespaces/{}/configmaps");
const SECRET: Target = ("Secret", "/api/v1/namespaces/{}/secrets");
const ACCOUNT: Target = ("ServiceAccount", "/api/v1/namespaces/{}/serviceaccounts");

/// Fields of a pod's spec whose object must exist before the pod is admitted.
const AT_ADMISSION: [(&str, Target); 4] = [
    ("serviceAccountName", ACCOUNT),
    ("serviceAccount", ACCOUNT),
    ("priorityClassName", ("PriorityClass", "/apis/scheduling.k8s.io/v1/priorityclasses")),
    ("runtimeClassName", ("RuntimeClass", "/apis/node.k8s.io/v1/runtimeclasses")),
];

const KEY_HOLDERS: [&str; 3] = ["data", "binaryData", "stringData"];

pub struct Reference {
    pub name: String,
    target: Target,
    /// The keys that a Secret or ConfigMap must have.
    keys: Vec<String>,
    field: String,
}

/// The references in the draft's pod templates, except those marked `optional`.
pub fn of(draft: &Draft) -> Vec<Reference> {
    let mut all = Vec::new();
    let mut add = |target, path: &str, holder: &Value, field: &str| {
        let name = text(&holder[field]).to_owned();
        let keys = items(&holder["items"])
            .iter()
            .chain([holder])
            .filter_map(|it| Some(it["key"].as_str()?.to_owned()));
        if !name.is_empty() && holder["optional"] != true {
            all.push(Reference { name, target, keys: keys.collect(), field: join(path, field) });
        }
    };
    for template in templates(&draft.object["spec"]) {
        let (path, spec) = (join(&template.path, "spec"), &template.value["spec"]);
        for (field, target) in AT_ADMISSION {
            add(target, &path, spec, field);
        }
        for (path, secret) in each(&path, spec, "imagePullSecrets") {
            add(SECRET, &path, secret, "name");
        }
        let mut within = |path: &str, parent: &Value, sources: &[(&str, Target, &str)]| {
            sources.iter().for_each(|&(source, target, field)| {
                add(target, &join(path, source), &parent[source], field)
            });
        };
        for (path, volume) in each(&path, spec, "volumes") {
            within(
                &path,
                volume,
                &[("secret", SECRET, "secretName"), ("configMap", CONFIG_MAP, "name")],
            );
            within(&path, volume, &[("persistentVolumeClaim", CLAIM, "claimName")]);
            for (path, source) in each(&join(&path, "projected"), &volume["projected"], "sources") {
                within(
                    &path,
                    source,
                    &[("secret", SECRET, "name"), ("configMap", CONFIG_MAP, "name")],
                );
            }
        }
        for (path, container) in containers(&path, spec) {
            for (path, source) in each(&path, container, "envFrom") {
                within(
                    &path,
                    source,
                    &[("secretRef", SECRET, "name"), ("configMapRef", CONFIG_MAP, "name")],
                );
            }
            for (path, variable) in each(&path, container, "env") {
                let sources =
                    [("secretKeyRef", SECRET, "name"), ("configMapKeyRef", CONFIG_MAP, "name")];
                within(&join(&path, "valueFrom"), &variable["valueFrom"], &sources);
            }
        }
    }
    all
}

impl Reference {
    pub fn kind(&self) -> &'static str {
        self.target.0
    }

    pub fn is_namespaced(&self) -> bool {
        self.target.1.contains("{}")
    }

    /// A query for the object, which keeps the names of the keys but not their values. `None` if
    /// the name is invalid.
    pub fn query(&self, namespace: &str) -> Option<Query> {
        let keep =
            self.keys.iter().flat_map(|key| KEY_HOLDERS.map(|holder| format!("{holder}/{key}/-")));
        let path = format!("{}/{}", self.target.1.replace("{}", namespace), self.name);
        is_subdomain(&self.name).then(|| Query::Api {
            path,
            uid: String::new(),
            keep: keep.collect(),
        })
    }

    /// `found` is the object, if it exists.
    pub fn check(&self, draft: &Draft, found: Option<&Value>) -> Option<Finding> {
        let (kind, name) = (self.kind(), &self.name);
        let place = if self.is_namespaced() {
            format!(" in namespace {}", draft.subject.namespace)
        } else {
            String::new()
        };
        let (summary, fix) = match found {
            None => (
                format!("{kind} {name:?} does not exist{place}"),
                "Create it first, or correct the name.",
            ),
            Some(object) => {
                let key = self
                    .keys
                    .iter()
                    .find(|key| KEY_HOLDERS.iter().all(|it| object[it].get(key).is_none()))?;
                (format!("{kind} {name:?} has no key {key:?}"), "Add the key, or correct its name.")
            }
        };
        // A missing pull secret is not fatal: the kubelet tries the pull without it.
        let severity = if self.field.contains("imagePullSecrets") {
            Severity::Warning
        } else {
            Severity::Error
        };
        Some(Finding::new(PAGE.code, severity, draft.subject.clone(), summary, fix).at(&self.field))
    }

    /// Removes this reference from a pod before a dry run. Otherwise admission would reject the pod
    /// for the missing object, and hide any other error.
    pub fn remove_from(&self, pod: &mut Value) {
        let is_it = |field: &str, value: &Value| {
            AT_ADMISSION.contains(&(field, self.target)) && *value == *self.name
        };
        if let Some(spec) = pod["spec"].as_object_mut() {
            spec.retain(|field, value| !is_it(field, value));
        }
    }
}
