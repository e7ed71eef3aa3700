//! The inquiries that rules make. Each gives nothing until answered, and an error if it could not
//! be.

use crate::query::{Query, QueryError};
use model::meta::Meta;
use model::view::{ContainerStatus, Pod};
use serde_json::Value;

use crate::case::Case;

pub type Seen<'a, T> = Option<Result<T, &'a QueryError>>;

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl<'a> Case<'a> {
    pub fn get(&self, path: String, keep: &[&str]) -> Seen<'a, &'a Value> {
        self.ask(Query::api(path, keep)).map(Result::as_ref)
    }

    /// The log of the container's current run, or of its last one if `of_last_end`.
    pub fn log(
        &self,
        pod: &Pod,
        container: &ContainerStatus,
        of_last_end: bool,
    ) -> Seen<'a, &'a str> {
        let query = Query::Log {
            namespace: pod.meta.namespace.clone(),
            pod: pod.meta.name.clone(),
            container: container.name.clone(),
            previous: of_last_end && container.state.terminated.is_none(),
            run: container.restart_count,
            has_ended: container.state.terminated.is_some(),
        };
        self.ask(query).map(|result| result.as_ref().map(text))
    }

    /// The reason and message of each Event about an object, the latest first. None, if they cannot
    /// be seen.
    pub fn events(&self, about: &Meta) -> Option<Vec<(&'a str, &'a str)>> {
        let path = format!(
            "/api/v1/namespaces/{}/events?fieldSelector=involvedObject.uid%3D{}&limit=100",
            about.namespace, about.uid
        );
        let seen = self.get(
            path,
            &["items/*/reason", "items/*/message", "items/*/metadata/resourceVersion"],
        )?;
        let mut events: Vec<&Value> =
            seen.map_or(Vec::new(), |list| items(&list["items"]).iter().collect());
        events.sort_by_key(|event| {
            std::cmp::Reverse(text(&event["metadata"]["resourceVersion"]).parse::<u64>().ok())
        });
        Some(
            events
                .into_iter()
                .map(|event| (text(&event["reason"]), text(&event["message"])))
                .collect(),
        )
    }

    /// The parts of a pod that its slim view lacks and that hold no secret.
    pub fn whole_pod(&self, pod: &Pod) -> Seen<'a, &'a Value> {
        let keep = [
            "metadata/labels",
            "spec/affinity",
            "spec/containers/*/name",
            "spec/containers/*/resources",
            "spec/dnsPolicy",
            "spec/hostNetwork",
            "spec/initContainers/*/name",
            "spec/initContainers/*/resources",
            "spec/nodeName",
            "spec/nodeSelector",
            "spec/tolerations",
        ];
        self.get(format!("/api/v1/namespaces/{}/pods/{}", pod.meta.namespace, pod.meta.name), &keep)
    }

    /// Nothing is known of a cluster with more nodes than one page holds.
    pub fn nodes(&self) -> Option<Option<&'a [Value]>> {
        let keep = [
            "metadata/continue",
            "items/*/metadata/name",
            "items/*/metadata/labels",
            "items/*/spec/providerID",
            "items/*/spec/taints",
            "items/*/status/allocatable",
        ];
        let list = self.get("/api/v1/nodes?limit=200".to_owned(), &keep)?.ok();
        Some(
            list.filter(|list| text(&list["metadata"]["continue"]).is_empty())
                .map(|list| items(&list["items"])),
        )
    }
}
