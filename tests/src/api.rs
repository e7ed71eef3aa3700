//! The API server, as the cluster's admin. A call costs far less than starting `kubectl`.

use std::sync::LazyLock;

use http_body_util::BodyExt;
use serde_json::Value;
use tokio::runtime::Runtime;

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const APPLY: &str = "application/apply-patch+yaml";

#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

static CONNECTION: LazyLock<(Runtime, kube::Client)> = LazyLock::new(|| {
    // Without it, the client would fall back on whatever cluster the developer uses.
    std::env::var_os("HELIOSTAT_CLUSTER_DIR").expect("these tests need their cluster: run `cargo xtask test`");
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let client = runtime.block_on(kube::Client::try_default()).expect("cannot use KUBECONFIG");
    (runtime, client)
});

/// The body of the reply.
pub fn send(method: &str, path: &str, content_type: &str, body: &Value) -> Result<String, Refusal> {
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
    let (runtime, client) = &*CONNECTION;
    let (code, text) = runtime.block_on(async {
        let reply = client.send(request.body(body.into()).unwrap()).await;
        let reply = reply.unwrap_or_else(|error| panic!("{method} {path}: {error:?}"));
        let code = reply.status();
        (code, String::from_utf8_lossy(&reply.into_body().collect().await.unwrap().to_bytes()).into_owned())
    });
    if code.is_success() {
        return Ok(text);
    }
    let message = serde_json::from_str::<Value>(&text).ok().and_then(|it| it["message"].as_str().map(str::to_owned));
    Err(Refusal { code: code.as_u16(), message: message.unwrap_or(text) })
}

pub fn try_call(method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value, Refusal> {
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
