use model::diagnosis::Code;
use serde::Deserialize;

use crate::read::api::{List, Object, Selector};
use crate::read::waiters::{ConnectError, Waiter};

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("peer-unreachable"),
    title: "A pod cannot connect to the head or the master",
    text: "\
DNS works and the target pod is ready, but a worker cannot connect to the Ray head's GCS port
(6379), a job's submitter cannot connect to the dashboard (8265), or a rank cannot connect to its
master. The summary names the NetworkPolicies that select either pod.

A timeout means that packets are being dropped by a NetworkPolicy, a node's firewall, a cloud
security group, or the network plugin. Ray's pods connect to each other on many ports, so allow
all traffic between pods with the same `ray.io/cluster` label.

A refused connection usually means that the Service has no endpoint, or targets the wrong port.",
};

pub const ALLOW_TRAFFIC_FIX: &str = "Allow all traffic between the workload's pods, in \
                                     NetworkPolicies, node firewalls and security groups.";

type NetworkPolicy<'a> = Object<'a, NetworkPolicySpec<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkPolicySpec<'a> {
    #[serde(borrow)]
    pod_selector: Selector<'a>,
}

fn check(ctx: &Context) -> Vec<Finding> {
    let waiters = ctx.waiters().into_iter().filter_map(|waiter| {
        let fix = match waiter.connect_error {
            ConnectError::PortTimeout => ALLOW_TRAFFIC_FIX.to_owned(),
            ConnectError::PortClosed => {
                "Check that the head Service has an endpoint with that port:".to_owned()
                    + &ctx.kubectl("get endpointslices")
            }
            ConnectError::DnsTimeout | ConnectError::NoSuchName => return None,
        };
        let summary = format!(
            "{} is up, but {} cannot connect{}{}",
            ctx.peer_name(),
            waiter.pods.describe(),
            waiter.log_suffix(ctx),
            policies(ctx, &waiter)?
        );
        Some(waiter.finding(ctx, PAGE, summary, fix))
    });
    // A worker that loses its head after its init container has finished crashes instead of
    // waiting.
    let is_head_up = ctx.head().is_some_and(|head| {
        head.is_ready() && head.containers.first().is_some_and(|ray| ray.restart_count == 0)
    });
    let crashes = ctx
        .crashes()
        .iter()
        .filter(|crash| is_head_up && crash.container.restart_count > 1)
        .filter_map(|crash| {
            crash.line_with(&["Failed to connect to GCS", "Unable to connect to GCS"])?;
            Some(crash.finding(
                ctx,
                PAGE,
                format!("the head is up, but {} cannot connect to it", crash.describe()),
                ALLOW_TRAFFIC_FIX,
            ))
        });
    waiters.chain(crashes).collect()
}

/// A summary suffix that names the NetworkPolicies that select the waiting pod or its peer. Empty
/// if a query failed.
pub fn policies(ctx: &Context, waiter: &Waiter) -> Option<String> {
    let path = format!(
        "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies?limit=200",
        ctx.meta.namespace
    );
    let list = ctx
        .get::<List<NetworkPolicy>>(path, &["items/*/metadata/name", "items/*/spec/podSelector"]);
    let (pod, head) = (ctx.pod_details(waiter.pods.pod), ctx.pod_details(waiter.peer));
    let (Ok(list), Ok(pod), Ok(head)) = (list?, pod?, head?) else { return Some(String::new()) };
    let selecting = list.items.iter().filter(|policy| {
        [&pod, &head].iter().any(|pod| {
            policy.spec.pod_selector.matches(|key| pod.metadata.labels.get(key).copied())
        })
    });
    Some(match &selecting.map(|policy| policy.metadata.name).collect::<Vec<_>>()[..] {
        [] => "; no NetworkPolicy selects these pods".to_owned(),
        names => format!("; these pods are selected by NetworkPolicy {}", text::some_of(names)),
    })
}
