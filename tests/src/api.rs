//! The API server, as the cluster's admin. A call costs far less than starting `kubectl`.

use std::path::Path;
use std::sync::LazyLock;

use http_body_util::BodyExt;
use kube::config::Kubeconfig;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::program::path_from;

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const APPLY: &str = "application/apply-patch+yaml";

#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
});

static ADMIN: LazyLock<Client> = LazyLock::new(|| {
    // Panic outside a test cluster, or the client would use the developer's own cluster.
    path_from("HELIOSTAT_CLUSTER_DIR");
    Client::new(&path_from("KUBECONFIG"))
});

/// For a user other than the admin.
pub struct Client(kube::Client);

impl Client {
    pub fn new(kubeconfig: &Path) -> Client {
        Client(RUNTIME.block_on(async {
            let (file, options) = (Kubeconfig::read_from(kubeconfig).unwrap(), Default::default());
            kube::Config::from_custom_kubeconfig(file, &options).await.unwrap().try_into().unwrap()
        }))
    }

    /// The body of the reply.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: String,
    ) -> Result<String, Refusal> {
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let (code, text) = RUNTIME.block_on(async {
            let reply = self.0.send(request.body(body.into_bytes().into()).unwrap()).await;
            let reply = reply.unwrap_or_else(|error| panic!("{method} {path}: {error:?}"));
            let code = reply.status();
            (
                code,
                String::from_utf8_lossy(&reply.into_body().collect().await.unwrap().to_bytes())
                    .into_owned(),
            )
        });
        if code.is_success() {
            return Ok(text);
        }
        let status = serde_json::from_str::<Value>(&text).ok();
        let message = status.and_then(|it| it["message"].as_str().map(str::to_owned));
        Err(Refusal { code: code.as_u16(), message: message.unwrap_or(text) })
    }
}

/// The body of the reply.
pub fn send(method: &str, path: &str, content_type: &str, body: &Value) -> Result<String, Refusal> {
    ADMIN.send(
        method,
        path,
        content_type,
        if body.is_null() { String::new() } else { body.to_string() },
    )
}

/// Watches a collection. Each event has a `type` and an `object`. `path` must have a query string.
pub fn watch(path: &str) -> impl Iterator<Item = Value> + use<> {
    let request = http::Request::get(format!("{path}&watch=true&timeoutSeconds=600"))
        .body(Vec::new().into())
        .unwrap();
    let (mut body, mut unread) =
        (RUNTIME.block_on(ADMIN.0.send(request)).unwrap().into_body(), Vec::new());
    std::iter::from_fn(move || {
        loop {
            if let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                return Some(serde_json::from_slice(unread.drain(..=end).as_slice()).unwrap());
            }
            unread.extend(RUNTIME.block_on(body.frame())?.unwrap().into_data().unwrap_or_default());
        }
    })
}

pub fn try_call(
    method: &str,
    path: &str,
    content_type: &str,
    body: &Value,
) -> Result<Value, Refusal> {
    send(method, path, content_type, body).map(|text| serde_json::from_str(&text).unwrap())
}

#[track_caller]
pub fn call(method: &str, path: &str, content_type: &str, body: &Value) -> Value {
    match try_call(method, path, content_type, body) {
        Ok(reply) => reply,
        Err(refusal) => panic!("{method} {path}: {}", refusal.message),
    }
}

/// `None` if there is nothing at `path`.
#[track_caller]
pub fn find(path: &str) -> Option<Value> {
    match try_call("GET", path, JSON, &Value::Null) {
        Ok(object) => Some(object),
        Err(Refusal { code: 404, .. }) => None,
        Err(refusal) => panic!("GET {path}: {}", refusal.message),
    }
}

#[track_caller]
pub fn get(path: &str) -> Value {
    call("GET", path, JSON, &Value::Null)
}
