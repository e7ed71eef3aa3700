//! Sends requests to the API server, each within a deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, Response};
use http_body_util::BodyExt;
use kube::core::{ApiResource, DynamicObject, Resource};
use model::kind::{Key, Kind};
use serde::de::DeserializeOwned;

use crate::error::ApiError;

pub(crate) type Request = http::Request<Vec<u8>>;

/// Longer than the 30 s that an admission webhook may take, so that its error is the one reported.
pub(crate) const DEADLINE: Duration = Duration::from_secs(35);

/// Called with each request's method, HTTP status and time to the first byte.
type Observer = Arc<dyn Fn(&Method, u16, Duration) + Send + Sync>;

#[derive(Clone)]
pub struct Api {
    pub(crate) client: kube::Client,
    pub(crate) is_in_cluster: bool,
    observer: Option<Observer>,
    extra_header: Option<(&'static str, Arc<str>)>,
}

impl Api {
    /// Wraps an existing client, which may use any transport, such as a simulated server.
    pub fn from_client(client: kube::Client) -> Api {
        Api { client, is_in_cluster: false, observer: None, extra_header: None }
    }

    pub fn observed_by(
        self,
        observer: impl Fn(&Method, u16, Duration) + Send + Sync + 'static,
    ) -> Api {
        Api { observer: Some(Arc::new(observer)), ..self }
    }

    pub(crate) fn impersonating(&self, user: Option<&str>) -> Api {
        self.with_header("impersonate-user", user)
    }

    /// Replies then hold only `metadata`. `kind` is `PartialObjectMetadata`, or its list.
    pub(crate) fn accepting(&self, kind: &str) -> Api {
        let format = format!("application/json;as={kind};g=meta.k8s.io;v=v1");
        self.with_header("accept", Some(&format))
    }

    pub(crate) fn with_header(&self, name: &'static str, value: Option<&str>) -> Api {
        Api { extra_header: value.map(|value| (name, value.into())), ..self.clone() }
    }

    /// Whether this process runs in a pod of the target cluster, and so can reach pod IPs.
    pub fn is_in_cluster(&self) -> bool {
        self.is_in_cluster
    }

    /// The pod's own namespace, or the context's.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Fails unless the API server is reachable and accepts the caller's credentials.
    pub async fn ping(&self) -> Result<(), ApiError> {
        within(Duration::from_secs(10), self.call(get_path("/version")?)).await.map(drop)
    }

    /// Whether the server has this kind's group and version.
    pub async fn serves(&self, kind: Kind) -> Result<bool, ApiError> {
        match self.call(get_path(&format!("/apis/{}", kind.api_version()))?).await {
            Err(error) if matches!(error.code, 403 | 404) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// The decoded body of a successful reply.
    pub(crate) async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        serde_json::from_slice(&self.call(request).await?).map_err(ApiError::caused_by)
    }

    /// The body of a successful reply.
    pub(crate) async fn call(&self, request: Request) -> Result<Bytes, ApiError> {
        within(DEADLINE, async { read(self.open(request).await?).await }).await
    }

    /// The body stream of a successful reply. Returns as soon as the headers arrive.
    pub(crate) async fn open(&self, request: Request) -> Result<kube::client::Body, ApiError> {
        let (reply, body) = self.send(request).await?.into_parts();
        if reply.status.is_success() {
            Ok(body)
        } else {
            Err(ApiError::from_reply(reply.status.as_u16(), &read(body).await?)
                .with_retry_after(&reply.headers))
        }
    }

    pub(crate) async fn send(
        &self,
        mut request: Request,
    ) -> Result<Response<kube::client::Body>, ApiError> {
        if let Some((name, value)) = &self.extra_header {
            request.headers_mut().insert(*name, value.parse().map_err(ApiError::caused_by)?);
        }
        let (method, started) = (request.method().clone(), Instant::now());
        let reply = self.client.send(request.map(kube::client::Body::from)).await;
        if let Some(observer) = &self.observer {
            observer(
                &method,
                reply.as_ref().map_or(0, |reply| reply.status().as_u16()),
                started.elapsed(),
            );
        }
        reply.map_err(ApiError::caused_by)
    }
}

/// Builds requests for a kind in one namespace, or in all.
pub(crate) fn collection(kind: Kind, namespace: Option<&str>) -> kube::core::Request {
    let resource = ApiResource {
        group: kind.group().to_owned(),
        version: kind.version().to_owned(),
        api_version: kind.api_version().to_owned(),
        kind: kind.name().to_owned(),
        plural: kind.plural().to_owned(),
    };
    kube::core::Request::new(DynamicObject::url_path(
        &resource,
        namespace.filter(|_| kind.is_namespaced()),
    ))
}

pub(crate) fn collection_of(key: &Key) -> kube::core::Request {
    collection(key.kind, Some(&key.namespace))
}

/// Builds a GET for a raw path, such as `/version`.
pub(crate) fn get_path(path: &str) -> Result<Request, ApiError> {
    http::Request::get(path).body(Vec::new()).map_err(ApiError::caused_by)
}

async fn read(body: kube::client::Body) -> Result<Bytes, ApiError> {
    Ok(body.collect().await.map_err(ApiError::caused_by)?.to_bytes())
}

pub(crate) async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let late = || ApiError::unanswered(format!("no answer within {} s", deadline.as_secs()));
    tokio::time::timeout(deadline, call).await.unwrap_or_else(|_| Err(late()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_follows_from_the_kinds_group_and_scope() {
        let path = |kind| collection(kind, Some("a/b")).url_path;
        assert_eq!(path(Kind::POD), "/api/v1/namespaces/a%2Fb/pods");
        assert_eq!(path(Kind::RAY_JOB), "/apis/ray.io/v1/namespaces/a%2Fb/rayjobs");
        assert_eq!(
            path(Kind::SELF_SUBJECT_REVIEW),
            "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        );
    }
}
