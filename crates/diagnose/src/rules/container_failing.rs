use model::diagnosis::{Code, Severity};

use crate::read::crashes::Crash;
use crate::read::errors::Fault;
use crate::read::pods::{AffectedPods, group};

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("container-failing"),
    title: "A container crashes, or cannot start",
    text: "\
A container exited or could not be created, for a reason that no other code covers. The summary
gives the exit code and the exception's type, or the failure of the probe that killed the
container. `heliostat doctor` and `heliostat status` also quote the log. The exception is named
only if the log can be read, which needs the `pods/log` permission.

If several containers fail, the Ray head is reported first, and then the one that failed earliest.
In a training job, ranks whose logs show only a lost connection to another rank are skipped.

The finding clears when the container is ready again and 20 seconds have passed since the crash.
A training job keeps its first cause as a warning until the job prints steadily again, or has had no
crash for ten minutes.",
};

pub const LOST_PEER: &str = "when it lost another rank";

fn check(ctx: &Context) -> Vec<Finding> {
    let crashes = ctx.crashes().iter().map(|crash| crashed(ctx, crash));
    let uncreated = ctx.waiting_for(&[
        "CreateContainerConfigError",
        "CreateContainerError",
        "PostStartHookError",
    ]);
    let uncreated = uncreated
        .into_iter()
        .map(|(pod, _, message)| (message.split(" (pod: ").next(), pod, message));
    let uncreated = group(uncreated)
        .into_iter()
        .map(|pods| unstarted(ctx, &pods, pods.detail, Symptom::ContainerConfig));
    let unmounted = ctx
        .stalled_setups()
        .into_iter()
        .map(|(pods, message)| unstarted(ctx, &pods, message, Symptom::PodSetup));
    crashes.chain(uncreated).chain(unmounted).collect()
}

fn crashed(ctx: &Context, crash: &Crash) -> Finding {
    if let Some((probe, failure)) = probe_failure(ctx, crash) {
        let summary = format!("{} was killed by its {probe} probe: {failure}", crash.describe());
        let fix =
            "If the container is short of CPU, request more or relax the probe. Its log may show \
             why it hung:"
                .to_owned();
        return crash.finding(ctx, PAGE, summary, fix + &crash.logs_command(ctx));
    }
    // The operator does not turn off Ray's default authentication itself. The user must decide.
    if crash.line_with(&["no authentication token was found", "but it has no token"]).is_some() {
        let summary = format!(
            "{} exits because its Ray needs a token, as it does by default in 2.61",
            crash.describe()
        );
        let fix = "Set rayVersion to the release in the image, or authOptions.mode to token or \
                   disabled. Then delete the pod:";
        let delete =
            ctx.kubectl(format!("delete pod {} --ignore-not-found", crash.pods.pod.meta.name));
        return crash.finding(ctx, PAGE, summary, fix.to_owned() + &delete);
    }
    if crash.last_lines(3).iter().any(|line| line.contains("will now block forever")) {
        let summary = format!(
            "{} exited with code {}, and Ray logged no cause",
            crash.describe(),
            crash.end.exit_code
        );
        let fix = "One of Ray's processes died, which can happen when the node is short of CPU. \
                   Request more CPU. Ray's logs are in /tmp/ray: mount a volume there to keep them \
                   across restarts.";
        return crash.finding(ctx, PAGE, summary, fix);
    }
    let (how, fix) = if crash.end.is_start_failure() {
        (
            "cannot start".to_owned(),
            "Correct the container's command, image or limits. See the pod's status for details:",
        )
    } else if crash.is_first_rank && crash.error.fault == Fault::LostPeer {
        let how = format!("exited with code {} {LOST_PEER}", crash.end.exit_code);
        (how, "Another rank ended first, or the network failed. Read the whole log:")
    } else {
        let signal = crash.error.signal.map(|it| format!(" after a rank died of signal {it}"));
        let how = format!("exited with code {}{}", crash.end.exit_code, signal.unwrap_or_default());
        (how, "Read the whole log:")
    };
    let summary = format!("{} {how}{}", crash.describe(), crash.cause(ctx));
    crash.finding(ctx, PAGE, summary, fix.to_owned() + &crash.logs_command(ctx))
}

/// The probe that killed the container, and its failure message. A traceback in the log means that
/// the process exited by itself.
fn probe_failure<'a>(ctx: &Context<'a>, crash: &Crash) -> Option<(&'static str, &'a str)> {
    let may_be_killed =
        !crash.is_first_rank && crash.line_with(&["Traceback", "exited unexpectedly"]).is_none();
    let events = may_be_killed.then(|| ctx.events(&crash.pods.pod.meta))??;
    let (_, kill) = events.iter().find(|(reason, _)| *reason == "Killing")?;
    let has_killed = |probe: &str| {
        kill.starts_with(&format!("Container {} failed {probe} probe", crash.container.name))
    };
    let probes = [("liveness", "Liveness probe failed: "), ("startup", "Startup probe failed: ")];
    let (probe, prefix) = probes.into_iter().find(|(probe, _)| has_killed(probe))?;
    Some((
        probe,
        events
            .iter()
            .find_map(|(_, message)| message.strip_prefix(prefix))
            .unwrap_or("it did not answer"),
    ))
}

fn unstarted<T>(
    ctx: &Context,
    pods: &AffectedPods<T>,
    message: &str,
    symptom: fn(String) -> Symptom,
) -> Finding {
    let fix = "Fix the cause of the quoted error. See the pod's Events for details:".to_owned()
        + &ctx.kubectl(format!("describe pod {}", pods.pod.meta.name));
    ctx.finding(PAGE, Severity::Error, format!("{} cannot start: {message}", pods.describe()), fix)
        .with_evidence([pods.evidence_line()])
        .with_symptom(symptom(message.to_owned()))
}
