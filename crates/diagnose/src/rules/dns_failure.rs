use crate::read::crashes::Crash;
use crate::read::mentions;
use crate::read::waiters::{Obstacle, Waiter};
use model::diagnosis::Code;

use super::Rule;
use crate::case::Case;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("dns-failure"),
    title: "A peer's name does not resolve",
    text: "\
Ray's head or a training job's master is ready, and a worker or the submitter cannot look up its Service. Or a rank has
crashed because it could not look up another.

**Lookups time out.** The queries or their answers are lost. Check, in this order:

1. that the DNS pods run: `kubectl -n kube-system get pods -l k8s-app=kube-dns`;
2. that no NetworkPolicy denies the pod egress to port 53;
3. that each node's firewall lets pods send UDP and TCP to port 53, forwards their traffic, and masquerades it.

**No such name.** DNS answers, but not for the cluster. The pod may use the node's resolver (`dnsPolicy: Default`, or
`hostNetwork` without `ClusterFirstWithHostNet`), or the operator may assume the wrong cluster domain: set its
`CLUSTER_DOMAIN`.

`heliostat doctor --probe` tries DNS, the Service address and the pod address from the stuck pod.",
};

pub const CHECK_THE_PATH: &str = "\
Check that the DNS pods run, that no NetworkPolicy denies egress to port 53, and that the nodes' firewalls pass and \
masquerade pods' UDP and TCP to port 53:
kubectl -n kube-system get pods -l k8s-app=kube-dns";
pub const CHECK_THE_NAME: &str =
    "Check the pod's dnsPolicy, and that the operator's CLUSTER_DOMAIN is the cluster's.";

const CHECK_THE_PEER: &str =
    "See that the peer's pod runs and has a Service, and check the pod's dnsPolicy.";

const FAILED_LOOKUP: &[&str] =
    &["Name or service not known", "in name resolution", "Could not resolve hostname"];
/// Only the last lines count. Earlier lookup failures may have been retried successfully.
const RECENT_LINES: usize = 8;

fn check(case: &Case) -> Vec<Finding> {
    let waiters = case
        .waiters()
        .into_iter()
        .filter(|it| matches!(it.obstacle, Obstacle::DnsTimeout | Obstacle::NoSuchName));
    let crashes = case.crashes();
    waiters
        .filter_map(|waiter| explain(case, &waiter))
        .chain(crashes.iter().filter_map(|it| of_rank(case, it)))
        .collect()
}

/// Reports a rank that failed to resolve a peer. Peers' hostnames start with the job's name, and
/// other hostnames are ignored.
fn of_rank(case: &Case, crash: &Crash) -> Option<Finding> {
    let prefix = case.ranks.map(|_| format!("{}-", case.meta.name))?;
    let is_about_peer = |line: &&str| line.contains(&prefix) && mentions(line, FAILED_LOOKUP);
    let line = crash.last_lines(RECENT_LINES).into_iter().rfind(is_about_peer)?;
    let fix = if line.contains("Temporary failure") { CHECK_THE_PATH } else { CHECK_THE_PEER };
    Some(crash.finding(
        case,
        PAGE,
        format!("{} could not look up a peer{}", crash.who(), case.quote(line)),
        fix,
    ))
}

fn explain(case: &Case, waiter: &Waiter) -> Option<Finding> {
    let spec = case.whole_pod(waiter.pods.pod)?.unwrap_or_default().spec;
    let (who, peer) = (waiter.pods.who(), case.peer_name());
    let (policy, on_host_network) = (spec.dns_policy, spec.host_network);
    let (summary, fix) = if policy == "Default" || (on_host_network && policy == "ClusterFirst") {
        let wanted = if on_host_network { "ClusterFirstWithHostNet" } else { "ClusterFirst" };
        let summary = format!(
            "{who} cannot look up {peer}, since dnsPolicy {policy} gives it the node's resolver"
        );
        (summary, format!("Set `dnsPolicy: {wanted}` in the pod template."))
    } else if waiter.obstacle == Obstacle::DnsTimeout {
        (
            format!("name lookups from {who} time out, although {peer} is up"),
            CHECK_THE_PATH.to_owned(),
        )
    } else {
        let fix = "Compare the end of that name with the pod's search list. If they differ, set the operator's CLUSTER_DOMAIN:";
        let resolver = case.kubectl(format!(
            "exec {} -c {} -- cat /etc/resolv.conf",
            waiter.pods.pod.meta.name, waiter.pods.detail.name
        ));
        (
            format!("{peer} is up, but {who} cannot find it{}", waiter.said(case)),
            fix.to_owned() + &resolver,
        )
    };
    let policies = super::peer_unreachable::policies(case, waiter)?;
    Some(waiter.finding(case, PAGE, summary + &policies, fix))
}
