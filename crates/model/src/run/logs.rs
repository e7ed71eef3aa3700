//! `RunLog`: the last lines of a run's logs. It is a resource of its own, so that RBAC can grant it
//! together with `pods/log`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{API_VERSION, RecordMeta, Run, size_of_json};
use crate::kind::Kind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunLog {
    api_version: String,
    kind: String,
    pub metadata: RecordMeta,
    #[serde(default)]
    pub logs: Vec<SavedLog>,
}

/// The end of one log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SavedLog {
    /// The attempt's number.
    pub attempt: i32,
    /// Failure, Leader or RayJob.
    #[schemars(with = "String")]
    pub role: LogRole,
    /// The pod's name. For a RayJob's own log, the head pod's.
    pub pod: String,
    /// Empty for a RayJob's own log.
    pub container: String,
    /// The lines, without escape sequences and with credentials masked.
    pub text: String,
}

/// Why a log was saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LogRole {
    /// The pod that failed first.
    Failure,
    /// The job's own log, from Ray.
    RayJob,
    /// The master, the launcher, the head or the submitter.
    Leader,
    #[default]
    #[serde(other)]
    Other,
}

impl SavedLog {
    /// Such as "pod a, container b".
    pub fn source(&self) -> String {
        let source = match self.role {
            LogRole::RayJob => "the Ray job".to_owned(),
            _ => format!("pod {}, container {}", self.pod, self.container),
        };
        text::line(&source, 400)
    }
}

impl RunLog {
    pub const MAX_BYTES: usize = 160 << 10;

    pub fn new(run: &Run) -> RunLog {
        let (name, namespace) = (run.metadata.name.clone(), run.metadata.namespace.clone());
        RunLog {
            api_version: API_VERSION.to_owned(),
            kind: Kind::RUN_LOG.name().to_owned(),
            metadata: RecordMeta { name, namespace, ..RecordMeta::default() },
            logs: Vec::new(),
        }
    }

    /// Makes the garbage collector delete this with the Run.
    pub fn set_owner(&mut self, run: &RecordMeta) {
        let (kind, name, uid) = (Kind::RUN.name(), &run.name, &run.uid);
        self.metadata.owner_references =
            vec![json!({"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": uid})];
    }

    pub fn bytes(&self) -> usize {
        size_of_json(self)
    }

    /// A newer copy of a log replaces the older one, unless only the older one shows a failure.
    pub fn add(&mut self, new: SavedLog) {
        let is_same = |old: &SavedLog| {
            (old.attempt, &old.pod, &old.container) == (new.attempt, &new.pod, &new.container)
        };
        if self.logs.iter().any(|old| is_same(old) && old.role < new.role) {
            return;
        }
        self.logs.retain(|old| !is_same(old));
        // A pod that is blamed later is the better guess, so it goes first.
        let place =
            self.logs.partition_point(|old| (old.attempt, old.role) < (new.attempt, new.role));
        self.logs.insert(place, new);
        while self.bytes() > RunLog::MAX_BYTES && !self.logs.is_empty() {
            self.logs.remove(self.least_useful());
        }
    }

    /// The latest attempt's logs stay longest, and then the first log of the first attempt.
    fn least_useful(&self) -> usize {
        let latest = self.logs.last().map(|log| log.attempt);
        let is_old =
            |index: &usize| self.logs.get(*index).is_some_and(|it| Some(it.attempt) < latest);
        [1, 0].into_iter().find(is_old).unwrap_or(self.logs.len().saturating_sub(1))
    }
}
