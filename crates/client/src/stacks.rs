//! Takes the stacks of pods, each through an ephemeral container.

use std::sync::Arc;
use std::time::Duration;

use diagnose::stacks::PodStacks;
use futures::{Stream, StreamExt, stream};
use kube::api::{LogParams, Patch, PatchParams};
use model::kind::{Key, Kind};
use model::stacks::{Dump, MOST_DUMPS, OPERATOR_IMAGE, Privilege, dump_container, dumps_in};
use model::view::{ContainerState, Pod};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Api, collection_of, within};
use crate::error::ApiError;

/// For one pod, including the pull of the image.
const DEADLINE: Duration = Duration::from_secs(60);
const LONGEST_POLL: Duration = Duration::from_secs(1);
const DUMP_BYTES: i64 = 2 << 20;
/// The reasons for which a container waits and will not start by waiting.
const CANNOT_START: [&str; 6] = [
    "ErrImagePull",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

/// The image of the container that takes the stacks.
#[derive(Clone, Copy)]
pub enum DumpImage<'a> {
    This(&'a str),
    /// The image that the pod's annotation names, and otherwise this one.
    AnnotatedOr(&'a str),
}

enum Failure {
    /// The other pods would fail in the same way.
    Shared(String),
    OfPod(String),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Failure {
        if error.is_transient() {
            Failure::OfPod(error.message)
        } else {
            Failure::Shared(error.message)
        }
    }
}

impl Api {
    /// Yields each pod's stacks as they arrive. The first pod goes alone, so that a wrong image
    /// does not leave a container that never starts in every pod.
    pub async fn stacks<'a>(
        &'a self,
        pods: &'a [Arc<Pod>],
        image: DumpImage<'a>,
        at_once: usize,
    ) -> impl Stream<Item = PodStacks> + Send + 'a {
        let (first, shared) = match pods.first() {
            Some(pod) => {
                let dump = self.dump(pod, image).await;
                let shared = match &dump {
                    Err(Failure::Shared(error)) => Some(error.replace(&pod.meta.name, "POD")),
                    _ => None,
                };
                (Some(self.with_last_line(pod, dump).await), shared)
            }
            None => (None, None),
        };
        let others = stream::iter(1..pods.len()).map(move |index| {
            let (pod, shared) = (&pods[index], shared.clone());
            async move {
                let dump = match shared {
                    Some(error) => Err(Failure::Shared(error)),
                    None => self.dump(pod, image).await,
                };
                self.with_last_line(pod, dump).await
            }
        });
        stream::iter(first).chain(others.buffer_unordered(at_once))
    }

    async fn with_last_line(&self, pod: &Pod, dump: Result<Dump, Failure>) -> PodStacks {
        let dump = dump.unwrap_or_else(|(Failure::Shared(error) | Failure::OfPod(error))| Dump {
            error: Some(error),
            ..Dump::default()
        });
        let last_line = self.last_line(pod).await.unwrap_or_default();
        PodStacks { pod: pod.meta.name.clone(), dump, last_line }
    }

    async fn dump(&self, pod: &Pod, image: DumpImage<'_>) -> Result<Dump, Failure> {
        let key = pod.meta.key(Kind::POD);
        let name = self.add_dump_container(pod, image).await?;
        let state = within(DEADLINE, self.wait_for_container(&key, &name)).await?;
        if let Some((reason, message)) = state.why_stopped().filter(|_| state.waiting.is_some()) {
            return Err(Failure::Shared(format!(
                "its container cannot start with that image; `heliostat stacks --image` sets another: {reason}: {message}"
            )));
        }
        let params = LogParams {
            container: Some(name),
            limit_bytes: Some(DUMP_BYTES),
            ..Default::default()
        };
        let log = self
            .call(collection_of(&key).logs(&key.name, &params).map_err(ApiError::from)?)
            .await?;
        let log = String::from_utf8_lossy(&log);
        serde_json::from_str(log.lines().last().unwrap_or_default()).map_err(|_| {
            let said = log.lines().next().or(state.why_stopped().map(|(reason, _)| reason));
            Failure::OfPod(format!("its container printed no stacks: {}", said.unwrap_or_default()))
        })
    }

    /// Returns the container's name.
    async fn add_dump_container(&self, pod: &Pod, image: DumpImage<'_>) -> Result<String, Failure> {
        let key = pod.meta.key(Kind::POD);
        let whole: Value = self.get_as(&key).await?;
        if dumps_in(&whole) >= MOST_DUMPS {
            return Err(Failure::OfPod(format!(
                "a pod's stacks can be taken only {MOST_DUMPS} times"
            )));
        }
        let image = match image {
            DumpImage::This(image) => image,
            DumpImage::AnnotatedOr(image) => {
                whole["metadata"]["annotations"][OPERATOR_IMAGE].as_str().unwrap_or(image)
            }
        };
        let target = pod.containers.first().map_or("", |main| &main.name);
        let add = async |privilege| {
            let container = dump_container(&whole, target, image, privilege);
            let patch = json!({
                "metadata": {"uid": pod.meta.uid},
                "spec": {"ephemeralContainers": [container]},
            });
            let request = collection_of(&key).patch_subresource(
                "ephemeralcontainers",
                &key.name,
                &PatchParams::default(),
                &Patch::Strategic(patch),
            )?;
            self.call(request).await?;
            Ok::<_, ApiError>(container["name"].as_str().unwrap_or_default().to_owned())
        };
        Ok(match add(Privilege::Ptrace).await {
            Err(error) if !error.is_transient() && error.denial().is_none() => {
                add(Privilege::AsTarget).await?
            }
            added => added?,
        })
    }

    /// Waits until the container has ended, or is known not to start.
    async fn wait_for_container(&self, pod: &Key, name: &str) -> Result<ContainerState, ApiError> {
        let mut interval = LONGEST_POLL / 8;
        loop {
            tokio::time::sleep(interval).await;
            interval = LONGEST_POLL.min(2 * interval);
            let whole: Value = self.get_as(pod).await?;
            let statuses = whole["status"]["ephemeralContainerStatuses"].as_array();
            let status = statuses.into_iter().flatten().find(|status| status["name"] == name);
            let state = status.and_then(|it| ContainerState::deserialize(&it["state"]).ok());
            let state = state.unwrap_or_default();
            let is_stuck =
                state.waiting.as_ref().is_some_and(|it| CANNOT_START.contains(&&*it.reason));
            if is_stuck || state.terminated.is_some() {
                return Ok(state);
            }
            if whole["status"]["phase"] != "Running" {
                return Err(ApiError::unanswered("the pod has ended"));
            }
        }
    }
}
