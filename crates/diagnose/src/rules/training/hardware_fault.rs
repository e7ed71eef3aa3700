use model::diagnosis::Code;

use crate::context::Context;
use crate::read::errors::Fault;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::HARDWARE_FAULT,
    title: "A rank's GPU or its driver has failed",
    text:
        "\
The log of the rank that failed first shows an uncorrectable memory or NVLink error, a GPU that is
lost, or a driver that does not fit the image's CUDA. The node becomes `node-suspect` at once, so
the job's next pods prefer other nodes. The kubelet restarts a container on the same node: with
`restartPolicy: OnFailure`, set `heliostat.dev/restart-scope: Job` to get new pods.

Errors that a program's own bug can cause, such as an illegal memory access, are not reported here.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(crash) = ctx.first_rank_with(&[Fault::Hardware, Fault::Driver]) else {
        return Vec::new();
    };
    let node = &crash.pods.pod.node;
    let (what, fix) = if crash.error.fault == Fault::Hardware {
        (
            format!("met a GPU fault on node {node}"),
            "Have the node checked, and cordoned until it is repaired. Then delete the pod, or run \
             the job again.",
        )
    } else {
        (
            format!("cannot use the GPU driver of node {node}"),
            "Check that the container requests a GPU. Use an image whose CUDA the driver supports, \
             or have the driver upgraded and the node restarted.",
        )
    };
    vec![crash.explained(ctx, PAGE, &what, fix)]
}
