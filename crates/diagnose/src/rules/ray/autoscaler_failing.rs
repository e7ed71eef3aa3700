use crate::context::Context;
use crate::read::crashes::Crash;
use crate::rules::Rule;
use crate::{Finding, Page};
use model::diagnosis::Code;

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("autoscaler-failing"),
    title: "Ray's autoscaler crashes",
    text: "\
The `autoscaler` container in the head pod has exited. The cluster does not scale, and the head
pod is not ready.

The summary says if the API server denied the autoscaler's requests. The operator maintains a Role
and a RoleBinding, named after the cluster, for the head's service account, and the head pod must
mount that account's token. Other common causes are a group with no CPUs in its limits or
`rayStartParams`, and a NetworkPolicy that blocks the head from reaching the API server.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let is_autoscaling = ctx.ray.cluster.is_some_and(|ray| ray.spec.enable_in_tree_autoscaling);
    // The autoscaler also exits when Ray does. In that case Ray's crash is the cause.
    let ray_runs = ctx
        .head()
        .and_then(|head| head.containers.first())
        .is_some_and(|ray| ray.state.running.is_some());
    let crashes = ctx
        .crashes()
        .iter()
        .filter(|crash| is_autoscaling && ray_runs && crash.container.name == "autoscaler");
    crashes.map(|crash| explain(ctx, crash)).collect()
}

fn explain(ctx: &Context, crash: &Crash) -> Finding {
    let denial = crash.line_with(&["403 Client Error", "401 Client Error"]);
    let (cause, mut fix) = if let Some(line) = denial {
        let name = model::ray::names::namesake(&ctx.meta.name);
        let fix = "Check that the autoscaler's Role and RoleBinding are unmodified, and that the \
                   binding names the head's service account:";
        (
            format!(": the API server refuses it{}", ctx.quoted_suffix(line)),
            fix.to_owned() + &ctx.kubectl(format!("describe role,rolebinding {name}")),
        )
    } else if crash.line_with(&["kubernetes.io/serviceaccount"]).is_some() {
        let fix = "Remove `automountServiceAccountToken: false` from the head's template and its \
                   service account.";
        (": the head pod has no service account token".to_owned(), fix.to_owned())
    } else {
        (crash.cause(ctx), "Read the whole log:".to_owned() + &crash.logs_command(ctx))
    };
    if crash.pods.pod.never_restarts {
        fix += "\nWith restartPolicy Never, only a new head starts the autoscaler again. \
                Ray's running work is lost:";
        fix += &ctx.kubectl(format!("delete pod {}", crash.pods.pod.meta.name));
    }
    let summary = format!("the autoscaler in {} fails{cause}", crash.pods.describe());
    crash.finding(ctx, PAGE, summary, fix)
}
