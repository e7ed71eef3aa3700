//! Queries that several rules share. Each returns `None` until its result is available.

use std::cmp::Reverse;

use model::meta::Meta;
use model::nodes::{NodeAccess, Nodes};
use model::view::{ContainerStatus, Pod};
use serde::Deserialize;

use super::api::{Event, List, PodDetails};
use super::json::{decode, text};
use crate::context::Context;
use crate::query::{Query, QueryError};

/// A query's result, or `None` while it is pending.
pub type Fetched<'a, T> = Option<Result<T, &'a QueryError>>;

impl<'a> Context<'a> {
    /// Reads `path` from the API server, and decodes the fields that `keep` names.
    pub fn get<T: Deserialize<'a> + Default>(&self, path: String, keep: &[&str]) -> Fetched<'a, T> {
        self.query(Query::api(path, keep)).map(|result| result.as_ref().map(decode))
    }

    /// The log of the container's current run or, if `of_last_exit`, of the run that terminated
    /// last.
    pub fn log(
        &self,
        pod: &Pod,
        container: &ContainerStatus,
        of_last_exit: bool,
    ) -> Fetched<'a, &'a str> {
        let query = Query::Log {
            namespace: pod.meta.namespace.to_string(),
            pod: pod.meta.name.clone(),
            container: container.name.to_string(),
            previous: of_last_exit && container.state.terminated.is_none(),
            uid: pod.meta.uid.clone(),
            run: container.restart_count,
            has_ended: container.state.terminated.is_some(),
        };
        self.query(query).map(|result| result.as_ref().map(text))
    }

    /// The reason and message of each Event about an object, newest first. Empty if the query
    /// failed.
    pub fn events(&self, about: &Meta) -> Option<Vec<(&'a str, &'a str)>> {
        let path = format!(
            "/api/v1/namespaces/{}/events?fieldSelector=involvedObject.uid%3D{}&limit=100",
            about.namespace, about.uid
        );
        let keep = ["items/*/reason", "items/*/message", "items/*/metadata/resourceVersion"];
        let mut events = self.get::<List<Event>>(path, &keep)?.unwrap_or_default().items;
        events.sort_by_key(|event| Reverse(event.metadata.resource_version.parse::<u64>().ok()));
        Some(events.into_iter().map(|event| (event.reason, event.message)).collect())
    }

    /// Fetches the fields of a pod that the cached view lacks. None of them can hold a secret.
    pub fn pod_details(&self, pod: &Pod) -> Fetched<'a, PodDetails<'a>> {
        let keep = [
            "metadata/labels",
            "spec/affinity",
            "spec/containers/*/name",
            "spec/containers/*/resources",
            "spec/dnsPolicy",
            "spec/hostNetwork",
            "spec/initContainers/*/name",
            "spec/initContainers/*/resources",
            "spec/initContainers/*/restartPolicy",
            "spec/nodeName",
            "spec/nodeSelector",
            "spec/overhead",
            "spec/resources",
            "spec/tolerations",
        ];
        let Meta { namespace, name, uid, .. } = &pod.meta;
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        self.query(Query::of_object(path, uid, &keep)).map(|result| result.as_ref().map(decode))
    }

    /// The cluster's nodes. `Some(None)` if they may not be read.
    pub fn nodes(&self) -> Option<Option<&'a Nodes>> {
        match self.nodes.access {
            NodeAccess::Pending => None,
            NodeAccess::Denied => Some(None),
            NodeAccess::Current => Some(Some(self.nodes)),
        }
    }
}
