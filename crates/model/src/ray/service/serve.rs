//! Ray Serve's REST API.

use serde_json::{Value, json};

use super::ports;
use super::status::{Application, Applications, Deployment};
use crate::ray::cluster::RayClusterSpec;
use crate::ray::dashboard::Request;
use text::traceback::{exception_in, without_traceback};

/// The field of a config that scales every deployment, in percent.
pub const CAPACITY: &str = "target_capacity";

/// The limit on the total size of Ray's messages in the status of one cluster.
const MESSAGE_BUDGET: usize = 64 << 10;

pub const PATH: &str = "/api/serve/applications/?api_type=declarative";
/// The parts of a reply that [`applications`] reads.
pub const FIELDS: &[&str] = &[
    "applications/*/status",
    "applications/*/message",
    "applications/*/deployments/*/status",
    "applications/*/deployments/*/message",
];

pub fn read() -> Request {
    Request::Read(vec![(PATH, FIELDS)])
}

pub fn put(config: Value) -> Request {
    Request::Put { path: "/api/serve/applications/", body: config }
}

/// The config to send to this cluster. A config without a port gets the cluster's serve port.
pub fn for_cluster(config: &Value, cluster: Option<&RayClusterSpec>) -> Value {
    let mut config = config.clone();
    let moved = cluster
        .map(|it| ports::listening(&config, it))
        .filter(|&port| port != i64::from(ports::DEFAULT));
    // If `http_options` is not a mapping, leave it for Ray to reject.
    let can_hold_it =
        config.is_object() && matches!(config["http_options"], Value::Null | Value::Object(_));
    if let Some(port) = moved.filter(|_| can_hold_it && config["http_options"]["port"].is_null()) {
        config["http_options"]["port"] = json!(port);
    }
    config
}

pub fn has_applications(config: &Value) -> bool {
    config["applications"].as_array().is_some_and(|applications| !applications.is_empty())
}

/// Decodes the reply to [`read`]. Messages include the application's output and exception text only
/// if `quotes_logs` is set.
pub fn applications(reply: &Value, quotes_logs: bool) -> Applications {
    let all = || entries(&reply["applications"]);
    let everything =
        all().flat_map(|(_, it)| entries(&it["deployments"]).map(|(_, it)| it).chain([it]));
    let messages =
        everything.filter(|it| it["message"].as_str().is_some_and(|text| !text.is_empty())).count();
    let limit = text::QUOTE_LIMIT.min(MESSAGE_BUDGET / messages.max(1));
    let status = |it: &Value| text::line(it["status"].as_str().unwrap_or_default(), 64);
    let message = |it: &Value| {
        let whole = uncoloured(it["message"].as_str().unwrap_or_default());
        text::lines(&if quotes_logs { whole } else { without_logs(&whole) }, limit)
    };

    let deployment = |(name, it): (&String, &Value)| {
        (name.clone(), Deployment { status: status(it), message: message(it) })
    };
    let application = |(name, it): (&String, &Value)| {
        let serve_deployment_statuses = entries(&it["deployments"]).map(deployment).collect();
        let name = if name.is_empty() { "default" } else { name };
        (
            name.to_owned(),
            Application { status: status(it), message: message(it), serve_deployment_statuses },
        )
    };
    all().map(application).collect()
}

/// Keeps Ray's first line, and adds the type of the exception as a second line.
fn without_logs(message: &str) -> String {
    let first = message.lines().next().unwrap_or_default();
    let own =
        Some(without_traceback(first)).filter(|own| exception_in(own).is_none() && !own.is_empty());
    own.into_iter().chain(exception_in(message)).collect::<Vec<_>>().join("\n")
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Removes the ANSI colour codes from Ray's tracebacks.
fn uncoloured(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next();
    first
        .into_iter()
        .chain(parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_rays_words_and_the_type_of_the_exception() {
        let cases = [
            (
                "Deploying app 'a' failed with exception:\n  File x\nKeyError: jane",
                "Deploying app 'a' failed with exception\nKeyError",
            ),
            (
                "Failed. Error: Traceback (most recent call last): jane\nOSError: jane",
                "Failed. Error\nOSError",
            ),
            ("ValueError: jane", "ValueError"),
            ("1 replicas have taken more than 30s.", "1 replicas have taken more than 30s."),
        ];
        for (whole, stored) in cases {
            let reply =
                json!({"applications": {"a": {"status": "DEPLOY_FAILED", "message": whole}}});
            assert_eq!(applications(&reply, false)["a"].message, stored);
            assert_eq!(applications(&reply, true)["a"].message, whole);
        }
    }
}
