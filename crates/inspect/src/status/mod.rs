//! What `heliostat status` shows: every workload as a list, or one workload as a tree.

mod node;
mod quote;

use client::Api;
use diagnose::query::Query;
use model::kind::Key;
pub use node::{Endpoint, Node, PodCount, list, pod_state, tree};
pub use quote::LogTail;
use serde::Serialize;

use crate::LiveSnapshot;

pub enum Scope {
    /// In a namespace, or everywhere.
    All(Option<String>),
    One(Key),
}

/// This is also the form of the JSON output.
#[derive(PartialEq, Serialize)]
pub struct Status {
    pub workloads: Vec<Node>,
    /// The end of the log behind one workload's diagnosis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogTail>,
    /// What could not be read, and why.
    pub unchecked: Vec<String>,
}

pub struct StatusReader {
    api: Api,
    pub scope: Scope,
    pub live: LiveSnapshot,
    /// The last log query and its result, so that `--watch` reads each log once.
    quoted: Option<(Query, Result<LogTail, String>)>,
}

impl StatusReader {
    pub async fn open(api: Api, scope: Scope) -> anyhow::Result<StatusReader> {
        let live = match &scope {
            Scope::All(namespace) => LiveSnapshot::of_all(&api, namespace.as_deref()).await?,
            Scope::One(key) => LiveSnapshot::of_one(&api, key).await?,
        };
        Ok(StatusReader { api, scope, live, quoted: None })
    }

    pub async fn read(&mut self) -> Status {
        let (snapshot, mut unchecked) = (self.live.snapshot(), self.live.gaps());
        let Scope::One(key) = &self.scope else {
            return Status { workloads: node::list(&snapshot), log: None, unchecked };
        };
        self.quoted = match (quote::wanted(&snapshot, key), self.quoted.take()) {
            (Some((_, wanted)), Some(known)) if known.0 == wanted => Some(known),
            (Some((source, wanted)), _) => {
                Some((wanted.clone(), quote::read(&self.api, &source, &wanted).await))
            }
            (None, _) => None,
        };
        let log = self.quoted.as_ref().map(|(_, quote)| quote.clone());
        unchecked.extend(log.clone().and_then(Result::err));
        Status {
            workloads: node::tree(&snapshot, key).into_iter().collect(),
            log: log.and_then(Result::ok),
            unchecked,
        }
    }
}
