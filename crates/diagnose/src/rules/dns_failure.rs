use crate::read::crashes::Crash;
use crate::read::mentions;
use crate::read::waiters::{ConnectError, Waiter};
use model::diagnosis::Code;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("dns-failure"),
    title: "A pod cannot resolve the name of the head or another rank",
    text: "\
The Ray head or the training job's master is ready, but a worker or the job's submitter pod cannot
resolve its Service name. This is also reported when a rank crashes because it cannot resolve
another rank.

**If lookups time out,** DNS queries or their responses are being dropped. Check, in this order:

1. that the DNS pods are running: `kubectl -n kube-system get pods -l k8s-app=kube-dns`;
2. that no NetworkPolicy denies the pod egress to port 53;
3. that each node's firewall lets pods send UDP and TCP to port 53, forwards their traffic, and
   masquerades it.

**If the name is not found,** DNS responds but does not know the Service. The pod may be using the
node's resolver (`dnsPolicy: Default`, or `hostNetwork` without `ClusterFirstWithHostNet`). Or the
operator may be using the wrong cluster domain: set its `CLUSTER_DOMAIN` variable.

`heliostat doctor --probe` tests DNS, the Service IP and the pod IP from inside the stuck pod.",
};

pub const DNS_TIMEOUT_FIX: &str = "\
Check that the DNS pods run, that no NetworkPolicy denies egress to port 53, and that the \
nodes' firewalls pass and masquerade pods' UDP and TCP to port 53:
kubectl -n kube-system get pods -l k8s-app=kube-dns";
pub const DNS_NAME_FIX: &str = "Check the pod's dnsPolicy, and that the operator's CLUSTER_DOMAIN \
                                matches the cluster's DNS domain.";

const PEER_LOOKUP_FIX: &str =
    "Check that the peer's pod is running and has a Service, and check the pod's dnsPolicy.";

const FAILED_LOOKUP: &[&str] =
    &["Name or service not known", "in name resolution", "Could not resolve hostname"];
/// Only the last lines count. Earlier lookup failures may have been retried successfully.
const RECENT_LINES: usize = 8;

fn check(ctx: &Context) -> Vec<Finding> {
    let waiters = ctx.waiters().into_iter().filter(|it| {
        matches!(it.connect_error, ConnectError::DnsTimeout | ConnectError::NoSuchName)
    });
    let crashes = ctx.crashes();
    waiters
        .filter_map(|waiter| explain(ctx, &waiter))
        .chain(crashes.iter().filter_map(|it| rank_lookup_failure(ctx, it)))
        .collect()
}

/// Reports a rank that failed to resolve a peer. Peers' hostnames start with the job's name, and
/// other hostnames are ignored.
fn rank_lookup_failure(ctx: &Context, crash: &Crash) -> Option<Finding> {
    let prefix = ctx.ranks.map(|_| format!("{}-", ctx.meta.name))?;
    let is_about_peer = |line: &&str| line.contains(&prefix) && mentions(line, FAILED_LOOKUP);
    let line = crash.last_lines(RECENT_LINES).into_iter().rfind(is_about_peer)?;
    let fix = if line.contains("Temporary failure") { DNS_TIMEOUT_FIX } else { PEER_LOOKUP_FIX };
    Some(crash.finding(
        ctx,
        PAGE,
        format!("{} could not look up a peer{}", crash.describe(), ctx.quoted_suffix(line)),
        fix,
    ))
}

fn explain(ctx: &Context, waiter: &Waiter) -> Option<Finding> {
    let spec = ctx.pod_details(waiter.pods.pod)?.unwrap_or_default().spec;
    let (who, peer) = (waiter.pods.describe(), ctx.peer_name());
    let (policy, on_host_network) = (spec.dns_policy, spec.host_network);
    let (summary, fix) = if policy == "Default" || (on_host_network && policy == "ClusterFirst") {
        let wanted = if on_host_network { "ClusterFirstWithHostNet" } else { "ClusterFirst" };
        let summary = format!(
            "{who} cannot look up {peer}, since dnsPolicy {policy} gives it the node's resolver"
        );
        (summary, format!("Set `dnsPolicy: {wanted}` in the pod template."))
    } else if waiter.connect_error == ConnectError::DnsTimeout {
        (
            format!("name lookups from {who} time out, although {peer} is up"),
            DNS_TIMEOUT_FIX.to_owned(),
        )
    } else {
        let fix = "Compare the name's domain with the search list in the pod's resolv.conf. If \
                   they differ, set the operator's CLUSTER_DOMAIN:";
        let resolver = ctx.kubectl(format!(
            "exec {} -c {} -- cat /etc/resolv.conf",
            waiter.pods.pod.meta.name, waiter.pods.detail.name
        ));
        (
            format!("{peer} is up, but {who} cannot find it{}", waiter.log_suffix(ctx)),
            fix.to_owned() + &resolver,
        )
    };
    let policies = super::peer_unreachable::policies(ctx, waiter)?;
    Some(waiter.finding(ctx, PAGE, summary + &policies, fix))
}
