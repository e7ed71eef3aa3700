mod pod_security;

use model::diagnosis::Code;

pub use self::pod_security::fix_for_pod_security;
use super::Rule;
use crate::context::Context;
use crate::read::refusals::RejectedWrite;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("admission-denied"),
    title: "Admission control rejected a pod or another child object",
    text: "\
Pod Security admission, a ValidatingAdmissionPolicy or a webhook rejected an object that the
workload needs, or a webhook could not be reached. The summary quotes the error. The operator
retries at least every 10 seconds.

Ray needs no privileges, so do not lower the namespace's Pod Security level. For the `restricted`
level, the suggested patch adds only the `securityContext` fields that the pod templates lack. It
sets `runAsUser: 1000`, the user in Ray's images, because the kubelet rejects `runAsNonRoot` if
the image's user is root or is not numeric.

`heliostat doctor` also reports a webhook of KubeRay or the Training Operator that has no backend.
Such a webhook can remain after its operator is removed, and then no workload of its kinds can be
created or edited.",
};

pub const PHRASES: &[&str] = &[
    "violates PodSecurity",
    "admission webhook",
    "failed calling webhook",
    "AdmissionPolicy",
    "security context constraint",
    "PodSecurityPolicy",
];

fn check(ctx: &Context) -> Vec<Finding> {
    let field = ctx.ray.cluster.map_or("spec", |ray| ray.path);
    let finding = |refused: &RejectedWrite| refused.finding(ctx, PAGE, fix(ctx, refused)).at(field);
    ctx.rejected_writes(PHRASES).iter().map(finding).collect()
}

fn fix(ctx: &Context, refused: &RejectedWrite) -> String {
    if let Some(webhook) = refused.quoted("failed calling webhook ") {
        return format!(
            "Restore the webhook {webhook}, or delete its configuration if its controller was \
             uninstalled:\n\
             kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations"
        );
    }
    let general = "Change the template to comply with the quoted policy, or ask the policy's owner \
                   for an exception.";
    fix_for_pod_security(ctx, refused.message, refused.is_for_submitter)
        .unwrap_or_else(|| general.to_owned())
}
