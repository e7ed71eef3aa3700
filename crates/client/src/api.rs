//! The API server, as JSON over known paths.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use model::kind::{Key, Kind};
use model::object::Object;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::error::{ApiError, ConnectError, with_causes};

/// Longer than the 30 s that an admission webhook may take, so that its error is the one reported.
pub(crate) const DEADLINE: Duration = Duration::from_secs(35);

/// Which cluster to talk to. With nothing set: `KUBECONFIG`, `~/.kube/config`, or the pod's account.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Told each request's method, status and time to the first byte.
type Observer = Arc<dyn Fn(&Method, u16, Duration) + Send + Sync>;

#[derive(Clone)]
pub struct Api {
    pub(crate) client: kube::Client,
    is_in_cluster: bool,
    observer: Option<Observer>,
    extra_header: Option<(&'static str, Arc<str>)>,
}

pub enum Body<'a> {
    None,
    Json(&'a Value),
    EncodedJson(Vec<u8>),
    MergePatch(&'a Value),
    JsonPatch(&'a Value),
    Apply(&'a Value),
}

impl Api {
    /// Reads configuration only: no request is made.
    pub async fn connect(target: &Target) -> Result<Api, ConnectError> {
        crate::tls::choose_cryptography();
        let mut config = load(target).await.map_err(|error| ConnectError(with_causes(&*error)))?;
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        let agent = HeaderValue::from_static(concat!("heliostat/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        let is_in_cluster = is_own_cluster(&config.cluster_url, std::env::var("KUBERNETES_SERVICE_HOST").ok());
        let client = kube::Client::try_from(config).map_err(|error| ConnectError(with_causes(&error)))?;
        Ok(Api { is_in_cluster, ..Api::over(client) })
    }

    /// Over any transport, such as a simulated server.
    pub fn over(client: kube::Client) -> Api {
        Api { client, is_in_cluster: false, observer: None, extra_header: None }
    }

    pub fn observed_by(self, observer: impl Fn(&Method, u16, Duration) + Send + Sync + 'static) -> Api {
        Api { observer: Some(Arc::new(observer)), ..self }
    }

    pub(crate) fn impersonating(&self, user: Option<&str>) -> Api {
        self.with_header("impersonate-user", user)
    }

    pub(crate) fn with_header(&self, name: &'static str, value: Option<&str>) -> Api {
        Api { extra_header: value.map(|value| (name, value.into())), ..self.clone() }
    }

    /// Whether this process runs in a pod of this very cluster, and so can reach its pods' addresses.
    pub fn is_in_cluster(&self) -> bool {
        self.is_in_cluster
    }

    /// The pod's own namespace, or the context's.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Fails unless the server answers and knows the caller.
    pub async fn ping(&self) -> Result<(), ApiError> {
        within(Duration::from_secs(10), self.call(Method::GET, "/version", Body::None)).await.map(drop)
    }

    /// Whether the server has this kind's API.
    pub async fn serves(&self, kind: Kind) -> Result<bool, ApiError> {
        match self.call(Method::GET, &format!("/apis/{}", kind.api_version()), Body::None).await {
            Err(error) if matches!(error.code, 403 | 404) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    pub async fn get(&self, key: &Key) -> Result<Object, ApiError> {
        decode(key.kind, &self.call(Method::GET, &object_path(key), Body::None).await?)
    }

    pub async fn create(&self, kind: Kind, namespace: &str, json: Vec<u8>) -> Result<Object, ApiError> {
        decode(kind, &self.call(Method::POST, &collection_path(kind, Some(namespace)), Body::EncodedJson(json)).await?)
    }

    pub async fn patch(&self, key: &Key, patch: Body<'_>) -> Result<Object, ApiError> {
        decode(key.kind, &self.call(Method::PATCH, &object_path(key), patch).await?)
    }

    /// Conflicts unless the object is still at `version`.
    pub async fn replace_status(&self, key: &Key, version: &str, status: Value) -> Result<Object, ApiError> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        decode(key.kind, &self.call(Method::PATCH, &(object_path(key) + "/status"), Body::JsonPatch(&patch)).await?)
    }

    /// Succeeds also if the object with this UID is already gone.
    pub async fn delete(&self, key: &Key, uid: &str, grace_seconds: Option<i64>) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": "Background", "gracePeriodSeconds": grace_seconds});
        match self.call(Method::DELETE, &object_path(key), Body::Json(&options)).await {
            // Only a conflict over the UID says that it is gone. Admission may answer 409 for reasons of its own.
            Err(error) if !(error.is_not_found() || (error.is_conflict() && error.message.contains("UID"))) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// The body of a successful reply.
    pub async fn call(&self, method: Method, path: &str, body: Body<'_>) -> Result<Bytes, ApiError> {
        within(DEADLINE, async { read(self.open(method, path, body).await?).await }).await
    }

    /// A successful reply, as soon as its headers are there.
    pub(crate) async fn open(
        &self,
        method: Method,
        path: &str,
        body: Body<'_>,
    ) -> Result<kube::client::Body, ApiError> {
        let (reply, body) = self.send(method, path, body).await?.into_parts();
        if reply.status.is_success() {
            Ok(body)
        } else {
            Err(ApiError::from_reply(reply.status.as_u16(), &read(body).await?).with_retry_after(&reply.headers))
        }
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Body<'_>,
    ) -> Result<Response<kube::client::Body>, ApiError> {
        let mut request = request(method.clone(), path, body)?.map(kube::client::Body::from);
        if let Some((name, value)) = &self.extra_header {
            request.headers_mut().insert(*name, value.parse().map_err(ApiError::caused_by)?);
        }
        let started = Instant::now();
        let reply = self.client.send(request).await;
        if let Some(observer) = &self.observer {
            observer(&method, reply.as_ref().map_or(0, |reply| reply.status().as_u16()), started.elapsed());
        }
        reply.map_err(ApiError::caused_by)
    }
}

async fn load(target: &Target) -> Result<kube::Config, Box<dyn std::error::Error>> {
    let options = KubeConfigOptions { context: target.context.clone(), ..KubeConfigOptions::default() };
    Ok(match target {
        Target { kubeconfig: Some(path), .. } => {
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
        }
        Target { context: Some(_), .. } => kube::Config::from_kubeconfig(&options).await?,
        _ => kube::Config::infer().await?,
    })
}

/// A pod may hold the kubeconfig of another cluster, whose pod addresses and DNS domain mean nothing from here.
fn is_own_cluster(server: &Uri, service_host: Option<String>) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_service_name = host == "kubernetes" || format!("{host}.").starts_with("kubernetes.default.");
    service_host.is_some_and(|own| is_service_name || own == host)
}

pub(crate) fn request(method: Method, uri: &str, body: Body) -> Result<Request<Bytes>, ApiError> {
    let request = Request::builder().method(method).uri(uri);
    let encode = |content| serde_json::to_vec(content).map_err(ApiError::caused_by);
    let (content_type, content) = match body {
        Body::None => return request.body(Bytes::new()).map_err(ApiError::caused_by),
        Body::Json(content) => ("application/json", encode(content)?),
        Body::EncodedJson(content) => ("application/json", content),
        Body::MergePatch(content) => ("application/merge-patch+json", encode(content)?),
        Body::JsonPatch(content) => ("application/json-patch+json", encode(content)?),
        Body::Apply(content) => ("application/apply-patch+yaml", encode(content)?),
    };
    request.header(header::CONTENT_TYPE, content_type).body(content.into()).map_err(ApiError::caused_by)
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

pub(crate) fn decode(kind: Kind, json: &[u8]) -> Result<Object, ApiError> {
    Object::decode(kind, json).map_err(|error| ApiError::unanswered(format!("cannot read a {kind}: {error}")))
}

/// Names come from users' specs, and must stay one segment of a path or one value of a query.
pub(crate) fn escaped(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

pub(crate) fn collection_path(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let scope = namespace.map(|namespace| format!("/namespaces/{}", escaped(namespace))).unwrap_or_default();
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.plural())
}

pub(crate) fn object_path(key: &Key) -> String {
    format!("{}/{}", collection_path(key.kind, Some(&key.namespace)), escaped(&key.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_in_the_cluster_only_if_the_server_is_its_own() {
        let is_own = |server: &str, own: &str| is_own_cluster(&server.parse().unwrap(), Some(own.to_owned()));
        assert!(is_own("https://10.96.0.1:443", "10.96.0.1") && is_own("https://[fd00::1]", "fd00::1"));
        assert!(is_own("https://kubernetes.default.svc", "10.96.0.1"));
        assert!(!is_own("https://kubernetes.example.com:6443", "10.96.0.1"));
        assert!(!is_own_cluster(&"https://kubernetes.default.svc".parse().unwrap(), None));
    }
}
