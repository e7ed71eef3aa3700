//! A test's own namespace, and the objects in it.

use std::fmt::Write;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::api::{self, APPLY, JSON, JSON_PATCH, MERGE_PATCH, Refusal};
use crate::kind::collection_of;
use crate::program::path_from;
use crate::wait::{HAS_NODE, Shown};
use crate::{
    EVENT, JOB, Json, Kind, POD, PYTORCH_JOB, RAY_CLUSTER, RAY_JOB, RAY_SERVICE, eventually,
    failing_commands, kubectl,
};

static CLUSTER: RwLock<()> = RwLock::new(());

/// On a cluster with a node, dropping it ends its pods; after a failure, their logs are saved
/// first.
pub struct Namespace {
    pub name: String,
    _shared: Option<RwLockReadGuard<'static, ()>>,
    exclusive: Option<RwLockWriteGuard<'static, ()>>,
}

impl Namespace {
    /// Named after the running test.
    pub fn fresh() -> Self {
        Self::new(Some(CLUSTER.read_recursive()), None)
    }

    /// No other test runs while it lives, so its test may change CRDs, the firewall or the
    /// operator, if it puts them back.
    pub fn exclusive() -> Self {
        Self::new(None, Some(CLUSTER.write()))
    }

    fn new(
        shared: Option<RwLockReadGuard<'static, ()>>,
        exclusive: Option<RwLockWriteGuard<'static, ()>>,
    ) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let thread = std::thread::current();
        let test = thread
            .name()
            .and_then(|name| name.rsplit(':').next())
            .unwrap_or("test")
            .replace('_', "-");
        let name =
            format!("{test:.30}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        api::call("POST", "/api/v1/namespaces", JSON, &json!({"metadata": {"name": name}}));
        let namespace = Self { name, _shared: shared, exclusive };
        // Pods are refused until the default ServiceAccount exists.
        namespace.wait_for(crate::SERVICE_ACCOUNT, "default", "it to exist", |_| true);
        namespace
    }

    pub(crate) fn is_exclusive(&self) -> bool {
        self.exclusive.is_some()
    }

    pub fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.name))
    }

    pub fn kubectl(&self, args: &[&str]) -> Command {
        kubectl(&[&["--namespace", &self.name], args].concat())
    }

    /// Labels the namespace itself; null removes the label.
    pub fn set_label(&self, key: &str, value: impl Into<Value>) {
        let patch = json!({"metadata": {"labels": {key: value.into()}}});
        api::call("PATCH", &format!("/api/v1/namespaces/{}", self.name), MERGE_PATCH, &patch);
    }

    /// An unknown field is refused, as by `kubectl`.
    pub fn try_create(&self, manifest: &Value) -> Result<Value, Refusal> {
        api::try_call(
            "POST",
            &(collection_of(manifest, &self.name) + "?fieldValidation=Strict"),
            JSON,
            manifest,
        )
    }

    #[track_caller]
    pub fn create(&self, manifest: &Value) -> Value {
        self.try_create(manifest).unwrap()
    }

    /// Server-side: a field that the last `apply` set, and this one does not, is removed.
    #[track_caller]
    pub fn apply(&self, manifest: &Value) -> Value {
        let path = format!(
            "{}/{}?fieldManager=test&force=true",
            collection_of(manifest, &self.name),
            manifest.name()
        );
        api::call("PATCH", &path, APPLY, manifest)
    }

    #[track_caller]
    pub fn find(&self, kind: Kind, name: &str) -> Option<Value> {
        api::find(&self.path(kind, name))
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        api::get(&self.path(kind, name))
    }

    /// By label selector, which may be empty.
    #[track_caller]
    pub fn list(&self, kind: Kind, selector: &str) -> Vec<Value> {
        let selector = utf8_percent_encode(selector, NON_ALPHANUMERIC);
        api::get(&format!("{}?labelSelector={selector}", kind.path(&self.name)))
            .items("/items")
            .to_vec()
    }

    /// A merge patch, or with a list a JSON patch. `name` may end in `/status`.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) -> Value {
        let content_type = if patch.is_array() { JSON_PATCH } else { MERGE_PATCH };
        api::call(
            "PATCH",
            &(self.path(kind, name) + "?fieldValidation=Strict"),
            content_type,
            &patch,
        )
    }

    /// Sets one field, whose parent must exist.
    #[track_caller]
    pub fn set(&self, kind: Kind, name: &str, pointer: &str, value: impl Into<Value>) -> Value {
        self.patch(kind, name, json!([{"op": "add", "path": pointer, "value": value.into()}]))
    }

    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        api::call(
            "DELETE",
            &self.path(kind, name),
            JSON,
            &json!({"propagationPolicy": "Background"}),
        );
    }

    /// Empty until the container has started.
    pub fn logs(&self, pod: &str, container: &str) -> String {
        api::send(
            "GET",
            &format!("{}/log?container={container}", self.path(POD, pod)),
            JSON,
            &Value::Null,
        )
        .unwrap_or_default()
    }

    /// The Events about the objects with this name, each as `TYPE REASON: MESSAGE`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let events = self
            .list(EVENT, "")
            .into_iter()
            .filter(|event| event.at("/involvedObject/name") == name);
        events
            .map(|it| {
                format!("{} {}: {}", it.text("/type"), it.text("/reason"), it.text("/message"))
            })
            .collect()
    }

    /// The object, once it exists and `is_there` holds.
    #[track_caller]
    pub fn wait_for(
        &self,
        kind: Kind,
        name: &str,
        what: &str,
        is_there: impl Fn(&Value) -> bool,
    ) -> Value {
        let look = || Shown(self.find(kind, name).unwrap_or_default());
        eventually(&format!("{}/{name}: {what}", kind.1), look, |seen| {
            !seen.0.is_null() && is_there(&seen.0)
        })
        .0
    }

    /// The object, once a field has this value.
    #[track_caller]
    pub fn wait_until(
        &self,
        kind: Kind,
        name: &str,
        pointer: &str,
        value: impl Into<Value>,
    ) -> Value {
        let value = value.into();
        self.wait_for(kind, name, &format!("{pointer} to be {value}"), |object| {
            *object.at(pointer) == value
        })
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: Kind, name: &str) {
        let look = || Shown(self.find(kind, name).unwrap_or_default());
        eventually(&format!("{}/{name} to go", kind.1), look, |seen| seen.0.is_null());
    }

    /// What `selector` matches, once `is_there` holds.
    #[track_caller]
    pub fn wait_list(
        &self,
        kind: Kind,
        selector: &str,
        what: &str,
        is_there: impl Fn(&[Value]) -> bool,
    ) -> Vec<Value> {
        let look = || Shown(self.list(kind, selector).into());
        let what = format!("{} {selector}: {what}", kind.1);
        eventually(&what, look, |seen| is_there(seen.0.items(""))).0.items("").to_vec()
    }

    #[track_caller]
    pub fn wait_count(&self, kind: Kind, selector: &str, count: usize) -> Vec<Value> {
        self.wait_list(kind, selector, &format!("exactly {count}"), |objects| {
            objects.len() == count
        })
    }

    /// The first of [`Self::events`] that contains `text`.
    #[track_caller]
    pub fn wait_event(&self, name: &str, text: &str) -> String {
        let has_text = |event: &String| event.contains(text);
        let events = eventually(
            &format!("an Event with {text:?}"),
            || self.events(name),
            |it| it.iter().any(has_text),
        );
        events.into_iter().find(has_text).unwrap()
    }

    /// The Run of the workload with this name, once it has this result.
    #[track_caller]
    pub fn wait_run(&self, workload: &str, result: &str) -> Value {
        let selector = format!("heliostat.dev/name={workload},heliostat.dev/result={result}");
        self.wait_count(crate::RUN, &selector, 1).remove(0)
    }

    /// `heliostat`, for this namespace.
    pub fn heliostat(&self, args: &[&str]) -> Command {
        crate::heliostat(&[&args[..1], &["--namespace", &self.name], &args[1..]].concat())
    }

    /// The workload's `status.diagnosis`, once it has this code.
    #[track_caller]
    pub fn wait_diagnosis(&self, kind: Kind, name: &str, code: &str) -> Value {
        self.wait_diagnosis_with(kind, name, code, "")
    }

    /// The same, once its summary also has `text`. Every command in its fix must work.
    #[track_caller]
    pub fn wait_diagnosis_with(&self, kind: Kind, name: &str, code: &str, text: &str) -> Value {
        let is_there = |it: &Value| {
            it.at("/status/diagnosis/code") == code
                && it.text("/status/diagnosis/summary").contains(text)
        };
        let diagnosis =
            self.wait_for(kind, name, &format!("{code}: {text}"), is_there)["status"]["diagnosis"]
                .take();
        // A pod that the fix names may be deleted or restart while the command runs. Ignore such a
        // failure if the diagnosis has changed too.
        let is_current = || {
            self.find(kind, name)
                .is_some_and(|it| it.at("/status/diagnosis/fix") == &diagnosis["fix"])
        };
        let failures = || {
            Some(failing_commands(diagnosis.text("/fix")))
                .filter(|it| !it.is_empty() && is_current())
        };
        eventually("the commands of the fix to work", failures, Option::is_none);
        diagnosis
    }

    /// `suffix` ends the file's name.
    pub(crate) fn save_evidence(&self, suffix: &str) {
        let mut text = String::new();
        for kind in [RAY_JOB, RAY_SERVICE, RAY_CLUSTER, PYTORCH_JOB, JOB, POD, EVENT] {
            writeln!(text, "== {}{:?}", kind.1, Shown(self.list(kind, "").into())).unwrap();
        }
        for pod in self.list(POD, "") {
            for container in
                [pod.items("/spec/initContainers"), pod.items("/spec/containers")].concat()
            {
                let (pod, container) = (pod.name(), container.text("/name"));
                writeln!(text, "== {pod} {container}\n{}", self.logs(pod, container)).unwrap();
            }
        }
        let file =
            path_from("HELIOSTAT_CLUSTER_DIR").join(format!("log/{}{suffix}.txt", self.name));
        std::fs::write(&file, text).unwrap();
        eprintln!("The namespace's objects and logs are in {}", file.display());
    }

    /// Deletes the pods explicitly, because namespace deletion is slow and the next test needs the
    /// CPU.
    fn remove(&self) {
        api::call("DELETE", &format!("/api/v1/namespaces/{}", self.name), JSON, &Value::Null);
        api::call("DELETE", &POD.path(&self.name), JSON, &json!({"gracePeriodSeconds": 1}));
        self.wait_count(POD, "", 0);
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let has_failed = std::thread::panicking();
        crate::clean_up(|| {
            if *HAS_NODE {
                has_failed.then(|| self.save_evidence(""));
                self.remove();
            }
        });
    }
}
