//! A workload as the API server stores it, and its validation into a spec that planners can trust.

use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::diagnosis::Diagnosis;
use crate::kind::Kind;
use crate::managers::FieldManagers;
use crate::meta::Meta;

/// Twice the limit of `kubectl apply`. Every pod copies its template, and every reconcile decodes
/// the spec.
const MAX_SPEC_BYTES: usize = 512 << 10;

/// The spec of a kind of workload.
pub trait Spec: DeserializeOwned {
    const KIND: Kind;
    /// The `managedBy` value that means this operator.
    const MANAGER: &'static str;
    type Status: Status;

    /// Usually a call of [`crate::crd::of`].
    fn crd() -> Value;

    /// Adds each validation rule that the object breaks.
    fn check(&self, meta: &Meta, violations: &mut Violations);
}

pub trait Status: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync {
    /// Whether the first children may be created before the first status write. That is safe only
    /// if the status records no decision about the children.
    const MAY_FOLLOW_FIRST_CHILDREN: bool = false;

    fn diagnosis(&self) -> Option<&Diagnosis>;

    /// Whether this status says no more than that the children are starting.
    fn is_only_starting(&self) -> bool {
        false
    }

    /// Whether this status differs from `stored` only in counters that no client acts on.
    fn differs_only_in_counts(&self, _stored: &Self) -> bool {
        false
    }
}

/// A cached object. The spec and status stay raw JSON until needed, which saves memory and keeps
/// one malformed object from failing a list.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Wire")]
pub struct Stored {
    pub meta: Meta,
    pub managers: FieldManagers,
    /// The key `runtime` of a ConfigMap, which is the only data that the operator reads.
    pub runtime: Option<Arc<str>>,
    spec: Option<Arc<RawValue>>,
    status: Option<Arc<RawValue>>,
}

#[derive(Deserialize)]
struct Wire {
    metadata: Option<Box<RawValue>>,
    spec: Option<Arc<RawValue>>,
    status: Option<Arc<RawValue>>,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Data {
    runtime: Option<Arc<str>>,
}

impl TryFrom<Wire> for Stored {
    type Error = serde_json::Error;

    fn try_from(Wire { metadata, spec, status, data }: Wire) -> serde_json::Result<Stored> {
        let metadata = metadata.as_deref().map_or("{}", RawValue::get);
        Ok(Stored {
            meta: serde_json::from_str(metadata)?,
            managers: serde_json::from_str(metadata)?,
            runtime: data.and_then(|data| data.runtime),
            spec,
            status,
        })
    }
}

/// A workload that has passed validation.
#[derive(Debug)]
#[non_exhaustive]
pub struct Valid<S> {
    pub meta: Meta,
    pub spec: S,
    written: Arc<RawValue>,
    tree: OnceLock<Value>,
}

impl<S> Valid<S> {
    /// The spec exactly as the user wrote it.
    pub fn written_spec(&self) -> Value {
        parse(Some(&self.written)).unwrap_or_default()
    }

    /// Like [`Valid::written_spec`], but parsed only once.
    pub(crate) fn written_tree(&self) -> &Value {
        self.tree.get_or_init(|| self.written_spec())
    }

    /// A field of the spec exactly as the user wrote it.
    pub fn written(&self, field: &str) -> Value {
        parse::<Map<_, _>>(Some(&self.written))
            .and_then(|mut spec| spec.remove(field))
            .unwrap_or_default()
    }
}

impl Stored {
    pub fn validate<S: Spec>(&self) -> Result<Valid<S>, Vec<Violation>> {
        let Some(written) = self.spec.clone() else {
            return Err(vec![Violation::new("spec", "is missing", "Add a spec.")]);
        };
        if self.spec_bytes() > MAX_SPEC_BYTES {
            let (size, limit) = (self.spec_bytes().div_ceil(1024), MAX_SPEC_BYTES / 1024);
            let problem = format!("is {size} KiB as JSON, and the limit is {limit} KiB");
            return Err(vec![Violation::new(
                "spec",
                problem,
                "Move scripts and data into a ConfigMap or the image.",
            )]);
        }
        let spec: S = decode_spec(&written).map_err(|violation| vec![violation])?;
        let mut violations = Violations::default();
        crate::annotations::check(&self.meta, &mut violations);
        spec.check(&self.meta, &mut violations);
        if !violations.0.is_empty() {
            return Err(violations.0);
        }
        Ok(Valid { meta: self.meta.clone(), spec, written, tree: OnceLock::new() })
    }

    /// The spec if it decodes, valid or not.
    pub fn spec<S: DeserializeOwned>(&self) -> Option<S> {
        parse(self.spec.as_deref().filter(|_| self.spec_bytes() <= MAX_SPEC_BYTES))
    }

    pub fn spec_bytes(&self) -> usize {
        self.spec.as_ref().map_or(0, |spec| spec.get().len())
    }

    /// Whether `managedBy` names another controller. Reads only that field, so that another
    /// controller's object is never reported as invalid.
    pub fn is_managed_elsewhere<S: Spec>(&self) -> bool {
        #[derive(Deserialize)]
        struct Managed {
            #[serde(rename = "managedBy")]
            by: Option<String>,
            /// Training jobs have `managedBy` under `runPolicy`.
            #[serde(rename = "runPolicy")]
            policy: Option<Box<Managed>>,
        }
        let manager = parse::<Managed>(self.spec.as_deref())
            .and_then(|spec| spec.by.or_else(|| spec.policy?.by));
        manager.is_some_and(|manager| manager != S::MANAGER)
    }

    pub fn spec_json(&self) -> Value {
        parse(self.spec.as_deref()).unwrap_or_default()
    }

    pub fn set_status(&mut self, status: &Value) {
        self.status = serde_json::value::to_raw_value(status).ok().map(Arc::from);
    }

    pub fn status_json(&self) -> Map<String, Value> {
        parse(self.status.as_deref()).unwrap_or_default()
    }

    /// `status.diagnosis`, which every kind of workload has.
    pub fn diagnosis(&self) -> Option<Diagnosis> {
        #[derive(Deserialize)]
        struct Diagnosed {
            diagnosis: Diagnosis,
        }
        parse(self.status.as_deref()).map(|status: Diagnosed| status.diagnosis)
    }

    /// Treats a field that does not decode as absent. The next status write repairs the field.
    pub fn status<T: Status>(&self) -> T {
        if let Some(status) = parse(self.status.as_deref()) {
            return status;
        }
        let mut fields = self.status_json();
        loop {
            let error = match serde_path_to_error::deserialize(&fields) {
                Ok(status) => return status,
                Err(error) => error,
            };
            match error.path().iter().next() {
                Some(Segment::Map { key }) if fields.remove(key).is_some() => {}
                _ => return T::default(),
            }
        }
    }
}

fn parse<T: DeserializeOwned>(json: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(json?.get()).ok()
}

fn decode_spec<S: Spec>(json: &RawValue) -> Result<S, Violation> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.get())).map_err(
        |error| {
            let path = match error.path().iter().next() {
                Some(_) => format!("spec.{}", error.path()),
                None => "spec".to_owned(),
            };
            // Drop the line and column. They refer to the API server's JSON, not to the user's
            // file.
            let cause = error.inner().to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            let fix = format!(
                "Correct it; `kubectl explain {}.spec --recursive` lists each field's type.",
                S::KIND.plural()
            );
            Violation::new(path, format!("cannot be read: {cause}"), fix)
        },
    )
}

/// A rule that an object breaks. `path` and `problem` read as one sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub path: String,
    pub problem: String,
    pub fix: String,
}

impl Violation {
    pub fn new(
        path: impl Into<String>,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> Violation {
        Violation { path: path.into(), problem: problem.into(), fix: fix.into() }
    }
}

#[derive(Default)]
pub struct Violations(Vec<Violation>);

impl Violations {
    /// The first violation that `check` adds.
    pub fn first(check: impl FnOnce(&mut Violations)) -> Option<Violation> {
        let mut violations = Violations::default();
        check(&mut violations);
        violations.0.into_iter().next()
    }

    pub fn add(
        &mut self,
        path: impl Into<String>,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.0.push(Violation::new(path, problem, fix));
    }

    /// Runs `check` on a spec that is nested at `path`, and rewrites its `spec.*` paths to match.
    pub fn within(&mut self, path: &str, check: impl FnOnce(&mut Violations)) {
        let mut inner = Violations::default();
        check(&mut inner);
        for mut violation in inner.0 {
            violation.path = violation
                .path
                .strip_prefix("spec")
                .map_or(violation.path.clone(), |rest| format!("{path}{rest}"));
            violation.fix = violation.fix.replace(" spec.", &format!(" {path}."));
            self.0.push(violation);
        }
    }

    pub fn at_least(&mut self, path: impl Into<String>, value: impl Into<Option<i32>>, least: i32) {
        if let Some(value) = value.into().filter(|&value| value < least) {
            self.add(path, format!("is {value}"), format!("Use {least} or more."));
        }
    }
}
