use model::diagnosis::{Code, Severity};
use model::view::Pod;

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::read::waiters::ConnectError;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("mesh-interference"),
    title: "A service mesh's proxy is blocking a pod",
    text: "\
A service mesh that injects its proxy as a regular container causes two problems:

- Init containers run before the proxy starts. Under strict mTLS, the init container in which a
  worker waits for the head cannot reach the head.
- The proxy keeps running after a RayJob's submitter exits, so the submitter's Job never
  completes. Heliostat still finishes the RayJob, but the pod keeps running.

Configure the mesh to inject a native sidecar, which starts first and stops last, or exclude the
pods from the mesh.",
};

/// Each proxy's container, and the pod annotation that makes it a native sidecar.
const PROXIES: [(&str, &str); 2] = [
    ("istio-proxy", "sidecar.istio.io/nativeSidecar"),
    ("linkerd-proxy", "config.alpha.linkerd.io/proxy-enable-native-sidecar"),
];
/// Time for a proxy to exit after it is told to.
const EXIT_SECONDS: i64 = 30;
/// How long to wait if the log shows no connection error. The peer may be a rank that is still
/// loading its data.
const SILENT_WAIT_SECONDS: i64 = 120;

fn check(ctx: &Context) -> Vec<Finding> {
    let fix = |annotation| {
        format!(
            "Annotate the pod templates with `{annotation}: \"true\"`, or leave them out of the \
             mesh."
        )
    };
    let in_init = ctx.waiting_pods().into_iter().filter(|_| ctx.ray.job.is_none());
    let blocked = in_init.filter_map(|pods| {
        let (proxy, annotation) = proxy_in(pods.pod)?;
        let waiter =
            ctx.waiters().into_iter().find(|waiter| waiter.pods.pod.meta.uid == pods.pod.meta.uid);
        let severity = match waiter.map(|waiter| waiter.connect_error) {
            Some(ConnectError::DnsTimeout | ConnectError::NoSuchName) => return None,
            Some(ConnectError::PortTimeout | ConnectError::PortClosed) => Severity::Error,
            None => ctx
                .has_elapsed(ctx.peer_ready_since()?, SILENT_WAIT_SECONDS)
                .then_some(Severity::Warning)?,
        };
        let summary = format!(
            "{} cannot reach {} from an init container, which runs before {proxy} does",
            pods.describe(),
            ctx.peer_name()
        );
        Some(
            ctx.finding(PAGE, severity, summary, fix(annotation))
                .with_evidence([pods.evidence_line()])
                .with_symptom(Symptom::WaitForPeer),
        )
    });
    let kept_alive = ctx.live_pods().filter(|pod| pod.ray().node_type.is_none()).find_map(|pod| {
        let (proxy, annotation) = proxy_in(pod).filter(|(proxy, _)| {
            pod.container(proxy).is_some_and(|it| it.state.running.is_some())
        })?;
        let ended = pod
            .containers
            .iter()
            .find_map(|container| container.state.terminated.as_ref()?.finished_at)?;
        let summary =
            format!("the work of pod {} has ended, but {proxy} keeps it running", pod.meta.name);
        ctx.has_elapsed(ended, EXIT_SECONDS)
            .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix(annotation)))
    });
    blocked.chain(kept_alive).collect()
}

fn proxy_in(pod: &Pod) -> Option<(&'static str, &'static str)> {
    PROXIES.into_iter().find(|(proxy, _)| pod.container(proxy).is_some())
}
