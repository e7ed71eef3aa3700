use model::condition::Truth;
use model::diagnosis::{Code, Severity};
use model::meta::KUEUE_LABEL;

use crate::read::api::{Conditions, Ignored, List, Object};
use crate::read::mentions;
use crate::read::pods::group;
use crate::read::templates::is_suspended;

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::QUEUED,
    title: "The workload is waiting in a queue",
    text: "\
Kueue has not admitted the workload, its pods have a scheduling gate, or a gang scheduler is
holding the pods until they all fit. A training job that uses Volcano has no pods until Volcano
admits its PodGroup. The summary gives the queue's or scheduler's reason, if the operator may read
it. This is a note: nothing is wrong with the workload.

This is a warning if a running RayJob's submitter Job has been suspended, or if Volcano has not
processed a PodGroup after five minutes.",
};

/// Time for Kueue to see that the Job's parent is admitted.
const SUBMITTER_SECONDS: i64 = 10;
const GANG_PHRASES: &[&str] = &["pod group", "PodGroup", "podgroup", "gang"];

type KueueWorkload<'a> = Object<'a, Ignored, Conditions<'a>>;

fn check(ctx: &Context) -> Vec<Finding> {
    let held = ctx.unready_pods().into_iter().filter_map(|pod| {
        let unplaced = pod.unplaced.as_ref()?;
        let verdict = unplaced.verdict.as_ref().map_or("", |verdict| &verdict.message);
        let why = match unplaced.gates.is_empty() {
            false => format!("the scheduling gate {}", unplaced.gates.join(", ")),
            true if mentions(verdict, GANG_PHRASES) => {
                format!("the scheduler {}: {verdict}", unplaced.scheduler)
            }
            true => return None,
        };
        Some((why.clone(), pod, (why, verdict)))
    });
    let held = group(held).into_iter().map(|pods| {
        let (why, verdict) = &pods.detail;
        ctx.finding(
            PAGE,
            Severity::Note,
            format!("{} held by {why}", pods.describe()),
            "Wait, or ask the queue's administrator.",
        )
        .with_evidence([pods.evidence_line()])
        .with_symptom(Symptom::Unscheduled(verdict.to_string()))
    });
    by_kueue(ctx).into_iter().chain(held).chain(suspended_submitter(ctx)).collect()
}

/// Kueue can treat the submitter's Job as a separate workload and suspend it. No queue then admits
/// it.
fn suspended_submitter(ctx: &Context) -> Option<Finding> {
    let submitter = ctx.ray.job?.submitter?;
    let condition = submitter
        .status
        .conditions
        .iter()
        .find(|it| it.r#type == "Suspended" && it.status == Truth::True)?;
    let summary =
        format!("another controller has suspended the submitter, Job {}", submitter.meta.name);
    let fix = "Exempt the Job from Kueue's manageJobsWithoutQueueName, or use submissionMode: \
               HTTPMode, which has no Job.";
    let since = condition.last_transition_time.unwrap_or(submitter.meta.creation_timestamp);
    ctx.has_elapsed(since, SUBMITTER_SECONDS)
        .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix))
}

fn by_kueue(ctx: &Context) -> Option<Finding> {
    let queue = ctx
        .meta
        .label(KUEUE_LABEL)
        .filter(|_| !ctx.meta.uid.is_empty() && is_suspended(ctx.raw_spec()))?;
    let selector = format!("kueue.x-k8s.io/job-uid={}", ctx.meta.uid);
    let workloads = |version: &str| {
        let path = format!(
            "/apis/kueue.x-k8s.io/{version}/namespaces/{}/workloads?labelSelector={selector}",
            ctx.meta.namespace
        );
        ctx.get::<List<KueueWorkload>>(path, &["items/*/status/conditions"])
    };
    let list = match workloads("v1beta2") {
        Some(Err(error)) if error.code == 404 => workloads("v1beta1"),
        seen => seen,
    };
    let list = list.and_then(Result::ok);
    let workload = list.as_ref().and_then(|list| list.items.first());
    let mut conditions = workload.into_iter().flat_map(|workload| &workload.status.conditions);
    let reason = conditions.find(|it| it.r#type == "QuotaReserved" && it.status == "False");
    let reason = reason.map(|condition| format!(": {}", condition.message)).unwrap_or_default();
    let fix = match list {
        Some(_) => {
            "Wait for quota, or see Kueue's reason:".to_owned()
                + &ctx.kubectl(format!("describe workloads.kueue.x-k8s.io -l {selector}"))
        }
        None => {
            "Wait for quota. If Kueue is not installed, remove the label and resume the workload."
                .to_owned()
        }
    };
    Some(ctx.finding(
        PAGE,
        Severity::Note,
        format!("waiting in Kueue's queue {queue}{reason}"),
        fix,
    ))
}
