use model::diagnosis::{Code, Severity};

use crate::read::mentions;
use crate::read::pods::group;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("image-unavailable"),
    title: "An image cannot be pulled",
    text: "\
The kubelet failed to pull an image. The summary says whether the cause is the image name, the
credentials or the network, if the registry's response shows that. A slow pull is not reported.

Existing pods keep their image, so delete them after you correct a RayCluster. A job that has not
started picks up the correction automatically.",
};

const REASONS: &[&str] = &[
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
];

/// Phrases in the kubelet's message, the cause that they indicate, and the fix. The first match
/// wins.
const CAUSES: &[(&[&str], &str, &str)] = &[
    (
        &["invalid reference", "couldn't parse image"],
        "that is not a valid image name",
        "Correct the name.",
    ),
    (
        &["pull policy of Never"],
        "it is not on the node, and imagePullPolicy is Never",
        "Load it onto the node, or change imagePullPolicy.",
    ),
    (
        &["no match for platform", "no matching manifest"],
        "it is not built for the node's processor",
        "Use an image for that processor, or select other nodes.",
    ),
    (
        &["toomanyrequests", "429 Too Many", "QPS exceeded"],
        "pulls are being rate-limited",
        "Wait, log in with imagePullSecrets, or use a mirror.",
    ),
    (
        &[
            "nauthorized",
            "access denied",
            "authorization failed",
            "403 Forbidden",
            "no basic auth",
            "denied:",
        ],
        "the registry denies access, or has no such repository",
        "Check the name. For a private registry, add imagePullSecrets to the pod template.",
    ),
    (
        &["not found", "manifest unknown", "NotFound"],
        "the registry has no such image or tag",
        "Correct the name or the tag, or push the image.",
    ),
    (
        &[
            "dial tcp",
            "dial udp",
            "no such host",
            "timeout",
            "x509",
            "connection re",
            "HTTPS client",
            "proxyconnect",
        ],
        "the node cannot reach the registry",
        "Check the registry's name, and the node's DNS, proxy, certificates and route to it.",
    ),
];

fn check(ctx: &Context) -> Vec<Finding> {
    let failing = ctx
        .waiting_for(REASONS)
        .into_iter()
        .map(|(pod, container, message)| (&container.image, pod, (container, message)));
    let findings = group(failing).into_iter().filter_map(|pods| {
        let (container, mut message) = pods.detail;
        let cause_in = |message: &str| {
            let message = message.replace(&*container.image, "");
            CAUSES.iter().find(|(phrases, ..)| mentions(&message, phrases))
        };
        // Between retries, older kubelets report only the back-off. The cause is then in the
        // Events.
        if cause_in(message).is_none() {
            let events = ctx.events(&pods.pod.meta)?.into_iter();
            message = events
                .map(|(_, message)| message)
                .find(|it| it.starts_with("Failed to pull image"))
                .unwrap_or(message);
        }
        let unknown = (
            &[][..],
            "the pull fails",
            "Check the name, the pod's imagePullSecrets, and the node's network access to the \
             registry.",
        );
        let (_, cause, fix) = cause_in(message).unwrap_or(&unknown);
        let summary =
            format!("cannot pull image {} for {}: {cause}", container.image, pods.describe());
        Some(
            ctx.finding(PAGE, Severity::Error, summary, fix)
                .with_evidence([pods.evidence_line(), format!("the kubelet said: {message}")]),
        )
    });
    findings.collect()
}
