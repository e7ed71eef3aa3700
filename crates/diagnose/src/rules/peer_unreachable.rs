use model::diagnosis::Code;
use serde::Deserialize;

use crate::read::api::{List, Object, Selector};
use crate::read::waiters::{Obstacle, Waiter};

use super::Rule;
use crate::case::Case;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("peer-unreachable"),
    title: "A peer's name resolves, and its port does not answer",
    text: "\
The head is ready and DNS works, but a worker cannot connect to the GCS port (6379), or the submitter to the dashboard
(8265), or a rank to its master. The summary names the NetworkPolicies that select either pod.

A time-out means that packets are dropped: by such a policy, a node's firewall, a cloud security group, or the network
plugin between nodes. Ray's pods use many ports towards each other, so allow all traffic between the pods of one
`ray.io/cluster`. A refusal usually means that the Service has no endpoint, or leads to another port.",
};

pub const ALLOW: &str = "Allow all traffic between the workload's pods, in NetworkPolicies, node firewalls and security groups.";

type NetworkPolicy<'a> = Object<'a, NetworkPolicySpec<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkPolicySpec<'a> {
    #[serde(borrow)]
    pod_selector: Selector<'a>,
}

fn check(case: &Case) -> Vec<Finding> {
    let waiters = case.waiters().into_iter().filter_map(|waiter| {
        let fix = match waiter.obstacle {
            Obstacle::PortTimeout => ALLOW.to_owned(),
            Obstacle::PortClosed => {
                "See that the head Service has an endpoint with that port:".to_owned()
                    + &case.kubectl("get endpointslices")
            }
            Obstacle::DnsTimeout | Obstacle::NoSuchName => return None,
        };
        let summary = format!(
            "{} is up, but {} cannot connect{}{}",
            case.peer_name(),
            waiter.pods.who(),
            waiter.said(case),
            policies(case, &waiter)?
        );
        Some(waiter.finding(case, PAGE, summary, fix))
    });
    // A worker that loses its head after its init container has finished crashes instead of
    // waiting.
    let is_head_up = case.head().is_some_and(|head| {
        head.is_ready() && head.containers.first().is_some_and(|ray| ray.restart_count == 0)
    });
    let crashes = case
        .crashes()
        .into_iter()
        .filter(|crash| is_head_up && crash.container.restart_count > 1)
        .filter_map(|crash| {
            crash.line_with(&["Failed to connect to GCS", "Unable to connect to GCS"])?;
            Some(crash.finding(
                case,
                PAGE,
                format!("the head is up, but {} cannot connect to it", crash.who()),
                ALLOW,
            ))
        });
    waiters.chain(crashes).collect()
}

/// A summary suffix that names the NetworkPolicies that select the waiting pod or its peer. Empty
/// if a query failed.
pub fn policies(case: &Case, waiter: &Waiter) -> Option<String> {
    let path = format!(
        "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies?limit=200",
        case.meta.namespace
    );
    let list = case
        .get::<List<NetworkPolicy>>(path, &["items/*/metadata/name", "items/*/spec/podSelector"]);
    let (pod, head) = (case.whole_pod(waiter.pods.pod), case.whole_pod(waiter.peer));
    let (Ok(list), Ok(pod), Ok(head)) = (list?, pod?, head?) else { return Some(String::new()) };
    let selecting = list.items.iter().filter(|policy| {
        [&pod, &head].iter().any(|pod| policy.spec.pod_selector.matches(&pod.metadata.labels))
    });
    Some(match &selecting.map(|policy| policy.metadata.name).collect::<Vec<_>>()[..] {
        [] => "; no NetworkPolicy selects these pods".to_owned(),
        names => format!("; these pods are selected by NetworkPolicy {}", text::some_of(names)),
    })
}
