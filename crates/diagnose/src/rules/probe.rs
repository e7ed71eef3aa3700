//! `doctor --probe`: tries DNS, the Service address and the pod address from a pod that waits for
//! its peer.
//!
//! It runs a shell in the waiting container, so it creates nothing that would have to be removed.

use std::net::IpAddr;

use model::diagnosis::Severity;
use model::names::is_service_name;
use model::ray::node::{DASHBOARD_PORT, GCS_PORT};
use model::view::ContainerStatus;

use super::{dns_failure, peer_unreachable};
use crate::Finding;
use crate::context::Context;
use crate::finding::Symptom;
use crate::query::Query;
use crate::read::json::text;
use crate::read::pods::AffectedPods;

pub fn check(ctx: &Context) -> Vec<Finding> {
    let waiting = if ctx.may_probe { ctx.waiting_pods() } else { Vec::new() };
    waiting.iter().filter_map(|pods| probe(ctx, pods)).collect()
}

/// The Service's name and address, and the port.
fn target<'a>(
    ctx: &Context<'a>,
    pods: &AffectedPods<&ContainerStatus>,
) -> Option<(&'a str, &'a str, i32)> {
    if let Some(ranks) = ctx.ranks {
        return Some((&ranks.peer?.meta.name, "", ranks.port));
    }
    let head = &ctx.ray.status.or(ctx.ray.job.and_then(|job| job.cluster))?.head;
    let port = match (pods.pod.ray().node_type, ctx.ray.cluster.map(|ray| ray.spec.head())) {
        (Some(_), node) => node.map_or(GCS_PORT.default, |node| node.port(GCS_PORT)),
        (None, node) => node.map_or(DASHBOARD_PORT.default, |node| node.dashboard_port()),
    };
    Some((&head.service_name, &head.service_ip, port))
}

fn probe(ctx: &Context, pods: &AffectedPods<&ContainerStatus>) -> Option<Finding> {
    let (name, service_ip, port) = target(ctx, pods)?;
    // These values come from a status that others may write, and they go into a script. Validate
    // them.
    let name = Some(name).filter(|name| is_service_name(name))?;
    let pod_ip: IpAddr = ctx.peer()?.ip.parse().ok()?;
    let service_ip =
        service_ip.parse::<IpAddr>().ok().filter(|&ip| ip != pod_ip).map(|ip| ip.to_string());
    let settings = format!(
        "name={name} service_ip={} pod_ip={pod_ip} port={port}",
        service_ip.as_deref().unwrap_or("")
    );
    let query = Query::Probe {
        namespace: pods.pod.meta.namespace.to_string(),
        pod: pods.pod.meta.name.clone(),
        container: pods.detail.name.to_string(),
        script: format!("{settings}\n{}", include_str!("probe.sh")),
    };
    let output = text(ctx.query(query)?.as_ref().ok()?);
    let result =
        |label: &str| output.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);

    let (who, peer) = (pods.describe(), ctx.peer_name());
    let (page, summary, fix) = match (result("name")?, result("service"), result("pod")?) {
        ("ok", None | Some("ok"), "ok") => return None,
        // A rank may load its data before it opens its port.
        ("ok", None, "refused") if ctx.ranks.is_some() => return None,
        ("ok", _, "ok") => (
            peer_unreachable::PAGE,
            format!("{who} reaches {peer} at its pod IP, but not at its Service IP"),
            "Check that the Service has an endpoint, and that kube-proxy runs on the pod's node:"
                .to_owned()
                + &ctx.kubectl(format!("get endpointslices -l kubernetes.io/service-name={name}")),
        ),
        ("ok", _, _) => (
            peer_unreachable::PAGE,
            format!(
                "DNS works from {who}, and port {port} of {peer} does not answer even at the pod's \
                 address"
            ),
            peer_unreachable::ALLOW_TRAFFIC_FIX.to_owned(),
        ),
        (lookup, _, direct) => {
            let fault = if lookup == "timeout" {
                "time out".to_owned()
            } else {
                format!("do not find {peer}")
            };
            let rest = if direct == "ok" {
                "although it answers at its address"
            } else {
                "and its pod IP is unreachable too"
            };
            let fix = if lookup == "timeout" {
                dns_failure::DNS_TIMEOUT_FIX
            } else {
                dns_failure::DNS_NAME_FIX
            };
            (dns_failure::PAGE, format!("name lookups from {who} {fault}, {rest}"), fix.to_owned())
        }
    };
    let service =
        service_ip.map_or("the Service is headless, and has no address to try".to_owned(), |ip| {
            format!("the Service address {ip}:{port}: {}", result("service").unwrap_or("not tried"))
        });
    let evidence = [
        format!("probed from container {} of pod {}", pods.detail.name, pods.pod.meta.name),
        format!("looking up {name}: {}", result("name")?),
        format!(
            "the DNS server's address, over TCP: {}",
            result("resolver").unwrap_or("not tried")
        ),
        service,
        format!("the pod address {pod_ip}:{port}: {}", result("pod")?),
    ];
    Some(
        ctx.finding(page, Severity::Error, summary, fix)
            .with_evidence(evidence)
            .with_symptom(Symptom::WaitForPeer),
    )
}
