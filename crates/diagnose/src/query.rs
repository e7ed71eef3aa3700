//! Queries fetch evidence that watches do not provide. They run only when a rule requests them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use model::ray::dashboard::Dashboard;

/// A read-only request. `keep` lists the fields of the response to retain, as paths such as
/// `items/*/metadata/name`. This bounds memory, and keeps secrets out of support bundles.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Query {
    /// The tail of a container's log, as one string. `uid`, `run` and `has_ended` are part of the
    /// key, so that a cached result is not reused after the container exits or restarts, or for the
    /// next pod of that name.
    Log {
        namespace: String,
        pod: String,
        container: String,
        previous: bool,
        uid: String,
        run: u32,
        has_ended: bool,
    },
    /// `uid` is set if the result must not be reused for the next object of that name.
    Api { path: String, uid: String, keep: Vec<String> },
    /// With an empty `keep`, the reply is text.
    Ray { dashboard: Dashboard, path: String, keep: Vec<String> },
    /// Whether RBAC lets a user do something, as a boolean. An empty namespace means all.
    Access { user: String, verb: String, group: String, resource: String, namespace: String },
    /// The output of a bash script in a running container. Only `doctor --probe` uses this.
    Probe { namespace: String, pod: String, container: String, script: String },
}

pub type QueryResult = Result<Value, QueryError>;

/// Why a query failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryError {
    /// The HTTP status, or 0 if there was no response.
    pub code: u16,
    pub message: String,
}

impl Query {
    pub fn api(path: impl Into<String>, keep: &[&str]) -> Query {
        Query::of_object(path, "", keep)
    }

    pub fn of_object(path: impl Into<String>, uid: &str, keep: &[&str]) -> Query {
        let keep = keep.iter().map(|&path| path.to_owned()).collect();
        Query::Api { path: path.into(), uid: uid.to_owned(), keep }
    }

    /// Describes the query for users. Support bundles also use this text as the result's key, so it
    /// must never change.
    pub fn subject(&self) -> String {
        match self {
            Query::Log { namespace, pod, container, previous, .. } => {
                format!(
                    "the {}log of {namespace}/{pod}/{container}",
                    if *previous { "previous " } else { "" }
                )
            }
            Query::Api { path, .. } => path.clone(),
            Query::Ray { dashboard, path, .. } => {
                format!("Ray's {path} on {}/{}", dashboard.namespace, dashboard.pod)
            }
            Query::Access { user, verb, group, resource, namespace } => {
                format!("whether {user} may {verb} {resource}.{group} in {namespace:?}")
            }
            Query::Probe { namespace, pod, container, .. } => {
                format!("the probe from {namespace}/{pod}/{container}")
            }
        }
    }
}

/// A program's output as plain text of at most `limit` bytes. Ray colours its log even where there
/// is no terminal.
pub fn plain_output(bytes: &[u8], limit: usize) -> String {
    static COLOUR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").ok());
    let text = String::from_utf8_lossy(bytes).replace('\t', " ");
    text::lines(
        &COLOUR.as_ref().map_or(Cow::from(&text), |colour| colour.replace_all(&text, "")),
        limit,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_loses_its_colours_and_keeps_its_words_apart() {
        assert_eq!(plain_output(b"12:00\tINFO \x1b[1;32mup\x1b[0m\n", 100), "12:00 INFO up\n");
    }
}
