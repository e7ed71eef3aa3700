use model::diagnosis::{Code, Severity};
use model::ray::keys::NodeType;
use model::ray::node::{AGENT_PORT, CLIENT_PORT, DASHBOARD_PORT, GCS_PORT, METRICS_PORT, Node};

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("port-conflict"),
    title: "Two processes use the same port",
    text: "\
Ray exports metrics on port 8080 of every pod. If a pod template declares that port under another
name, the Service is still valid and uses the template's name, but only one process can listen on
the port. This is a note, because a declared port is often unused. To move Ray's metrics, set
`metrics-export-port` in `rayStartParams`.

This is an error if two of Ray's own ports have the same number, or if a container crashed because
its port was already in use.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let crashes = ctx.crashes().iter().filter_map(|crash| {
        let line = crash.line_with(&["ddress already in use", "is trying to use a port number"])?;
        let fix = "Move one of the two processes to a free port. Ray's ports are set in \
                   rayStartParams. The log names the port:";
        let fix = fix.to_owned() + &crash.logs_command(ctx);
        Some(crash.finding(
            ctx,
            PAGE,
            format!("{} found its port taken{}", crash.describe(), ctx.quoted_suffix(line)),
            fix,
        ))
    });
    let nodes = || ctx.ray.cluster.iter().flat_map(|ray| ray.spec.nodes(ray.path));
    let own = nodes().filter_map(|(path, node)| between_ray_ports(ctx, &path, &node));
    own.chain(crashes)
        .chain(nodes().find_map(|(path, node)| with_metrics_port(ctx, &path, &node)))
        .collect()
}

fn between_ray_ports(ctx: &Context, path: &str, node: &Node) -> Option<Finding> {
    let all = [METRICS_PORT, AGENT_PORT, GCS_PORT, DASHBOARD_PORT, CLIENT_PORT];
    let ports = if node.r#type == NodeType::Head { &all[..] } else { &all[..2] };
    let mut pairs =
        ports.iter().enumerate().flat_map(|(index, a)| ports[..index].iter().map(move |b| (a, b)));
    let (a, b) = pairs.find(|(a, b)| node.port(**a) == node.port(**b))?;
    let written = if node.params.contains_key(a.param) { a } else { b };
    let summary = format!(
        "Ray's {} and {} are both {} in group {}",
        a.param,
        b.param,
        node.port(*a),
        node.group
    );
    let field = format!("{path}.rayStartParams.{}", written.param);
    Some(
        ctx.finding(PAGE, Severity::Error, summary, format!("Set {field} to a free port."))
            .at(field),
    )
}

fn with_metrics_port(ctx: &Context, path: &str, node: &Node) -> Option<Finding> {
    let number = node.port(METRICS_PORT);
    let containers = node.template.spec.containers.iter().enumerate();
    let mut ports = containers.flat_map(|(index, container)| {
        container.ports.iter().enumerate().map(move |port| (index, container, port))
    });
    let (index, container, (position, port)) = ports.find(|(index, _, (_, port))| {
        let is_metrics_port =
            *index == 0 && (port.name.is_empty() || port.name.contains("metrics"));
        port.container_port == number && port.protocol.is_tcp() && !is_metrics_port
    })?;
    let summary = format!(
        "port {:?} of container {} is {number}, where Ray exports metrics; only one of them can \
         listen there",
        port.name, container.name
    );
    let fix = format!(
        "If your process uses the port, set {path}.rayStartParams.{} to a free one.",
        METRICS_PORT.param
    );
    Some(
        ctx.finding(PAGE, Severity::Note, summary, fix)
            .at(format!("{path}.template.spec.containers[{index}].ports[{position}]")),
    )
}
