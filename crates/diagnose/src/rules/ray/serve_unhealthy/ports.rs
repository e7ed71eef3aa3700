//! Detects that Serve listens on a different address or port than the one that receives requests.

use model::diagnosis::Severity;
use model::ray::service::ports::{self, NAME, is_a_sidecars};
use model::ray::service::status::condition::READY;
use model::ray::service::{CLUSTER_PATH, RayServiceSpec};
use serde::Deserialize;
use serde_json::json;

use super::{PAGE, ServiceEvidence};
use crate::Finding;
use crate::context::Context;
use crate::read::json::decode;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServeConfig<'a> {
    #[serde(borrow)]
    http_options: HttpOptions<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HttpOptions<'a> {
    host: &'a str,
}

struct Mismatch {
    summary: String,
    fix: String,
    field: String,
}

pub fn check(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let (spec, cluster) = (service.spec, &service.spec.ray_cluster_config);
    let config = json!(spec.serve_config().ok()?);
    let port = ports::listening(&config, cluster);
    let host = decode::<ServeConfig>(&config).http_options.host;
    let Mismatch { summary, fix, field } = group_port_mismatch(spec, port)
        .or_else(|| on_loopback(spec, host))
        .or_else(|| service_port_mismatch(spec, port))?;
    // Serve keeps the HTTP options that it started with, so a running service breaks only on its
    // next cluster.
    let is_still_serving =
        service.status.conditions.holds(READY) && !service.status.pending.is_named();
    Some(
        ctx.finding(
            PAGE,
            if is_still_serving { Severity::Warning } else { Severity::Error },
            summary,
            fix,
        )
        .at(field),
    )
}

fn group_port_mismatch(spec: &RayServiceSpec, port: i64) -> Option<Mismatch> {
    let cluster = &spec.ray_cluster_config;
    cluster.nodes(CLUSTER_PATH).find_map(|(path, node)| {
        let expected =
            i64::from(node.container().port_named(NAME).unwrap_or(ports::declared(cluster)));
        let field = format!("{path}.template.spec.containers[0].ports");
        (expected != port && !is_a_sidecars(&node, expected)).then(|| Mismatch {
            summary: format!(
                "Serve listens on port {port}, but group {} is expected to serve on {expected}",
                node.group
            ),
            fix: format!(
                "In {field}, give the port named {NAME} the number {port}. If a sidecar passes \
                 requests on, declare port {expected} in that container too."
            ),
            field,
        })
    })
}

fn on_loopback(spec: &RayServiceSpec, host: &str) -> Option<Mismatch> {
    let cluster = &spec.ray_cluster_config;
    let has_sidecar_proxy = is_a_sidecars(&cluster.head(), ports::declared(cluster).into());
    (matches!(host, "127.0.0.1" | "localhost" | "::1") && !has_sidecar_proxy).then(|| Mismatch {
        summary: format!("Serve listens on {host}, which no Service can reach"),
        fix: "Remove http_options.host from serveConfigV2.".to_owned(),
        field: "spec.serveConfigV2".to_owned(),
    })
}

fn service_port_mismatch(spec: &RayServiceSpec, port: i64) -> Option<Mismatch> {
    let cluster = &spec.ray_cluster_config;
    let (index, own) = spec
        .serve_service
        .as_ref()?
        .spec
        .ports
        .iter()
        .enumerate()
        .find(|(_, it)| it.name == NAME)?;
    let target = own.target_port.as_i64().filter(|&number| number != 0).unwrap_or(own.port.into());
    let is_served =
        target == port || cluster.nodes("").any(|(_, node)| is_a_sidecars(&node, target));
    let field = format!("spec.serveService.spec.ports[{index}].targetPort");
    (!is_served && !own.target_port.is_string()).then(|| Mismatch {
        summary: format!(
            "Serve listens on port {port}, but serveService sends requests to port {target}"
        ),
        fix: format!(
            "Set {field} to {port}. If a sidecar passes requests on, declare port {target} in that \
             container."
        ),
        field,
    })
}
