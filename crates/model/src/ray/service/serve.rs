//! Ray Serve's REST API.

use serde_json::{Value, json};

use super::ports;
use super::status::{Application, Applications, Deployment};
use crate::ray::cluster::RayClusterSpec;
use crate::ray::dashboard::Request;
use crate::text;

/// The field of a config that scales every deployment, in percent.
pub const CAPACITY: &str = "target_capacity";

/// The most bytes of Ray's messages in one side's status.
const MESSAGE_BUDGET: usize = 64 << 10;

pub fn read() -> Request {
    const KEEP: &[&str] = &[
        "applications/*/status",
        "applications/*/message",
        "applications/*/deployments/*/status",
        "applications/*/deployments/*/message",
    ];
    Request::Read(vec![("/api/serve/applications/?api_type=declarative", KEEP)])
}

pub fn put(config: Value) -> Request {
    Request::Put { path: "/api/serve/applications/", body: config }
}

/// The config as this cluster is sent it: one that names no port gets the cluster's.
pub fn for_cluster(config: &Value, cluster: Option<&RayClusterSpec>) -> Value {
    let mut config = config.clone();
    let moved = cluster.map(|it| ports::listening(&config, it)).filter(|&port| port != i64::from(ports::DEFAULT));
    // Options that are no mapping are Ray's to refuse.
    let can_hold_it = config.is_object() && matches!(config["http_options"], Value::Null | Value::Object(_));
    if let Some(port) = moved.filter(|_| can_hold_it && config["http_options"]["port"].is_null()) {
        config["http_options"]["port"] = json!(port);
    }
    config
}

pub fn has_applications(config: &Value) -> bool {
    config["applications"].as_array().is_some_and(|applications| !applications.is_empty())
}

/// From the reply to [`read`].
pub fn applications(reply: &Value) -> Applications {
    let all = || entries(&reply["applications"]);
    let everything = all().flat_map(|(_, it)| entries(&it["deployments"]).map(|(_, it)| it).chain([it]));
    let messages = everything.filter(|it| it["message"].as_str().is_some_and(|text| !text.is_empty())).count();
    let limit = text::QUOTE_LIMIT.min(MESSAGE_BUDGET / messages.max(1));
    let status = |it: &Value| text::line(it["status"].as_str().unwrap_or_default(), 64);
    let message = |it: &Value| text::lines(&uncoloured(it["message"].as_str().unwrap_or_default()), limit);

    let deployment =
        |(name, it): (&String, &Value)| (name.clone(), Deployment { status: status(it), message: message(it) });
    let application = |(name, it): (&String, &Value)| {
        let serve_deployment_statuses = entries(&it["deployments"]).map(deployment).collect();
        let name = if name.is_empty() { "default" } else { name };
        (name.to_owned(), Application { status: status(it), message: message(it), serve_deployment_statuses })
    };
    all().map(application).collect()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Ray colours its tracebacks.
fn uncoloured(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next();
    first.into_iter().chain(parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest))).collect()
}
