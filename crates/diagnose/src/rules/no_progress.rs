use model::diagnosis::{Code, Severity};
use model::ray::cluster_status::condition;
use model::ray::job_status::{JobStatus, Stage};
use model::view::Pod;

use crate::context::{Context, OVERDUE_SECONDS};
use crate::read::pods::{containers, is_running_serve_worker};
use crate::{Finding, Page};

pub const PAGE: Page = Page {
    code: Code::NO_PROGRESS,
    title: "The workload is not progressing, and the cause is unknown",
    text: "\
For five minutes, a pod has not been ready, a cluster has had no head pod, or a job has not
started in Ray, and no other diagnosis explains why. The summary says what was observed and what
was ruled out. A pod that is still pulling its image is not reported. A RayJob that selects a
suspended cluster is reported immediately.

To make a job fail instead of waiting, set the annotation `heliostat.dev/start-deadline`.",
};

/// Whether the finding explains why the workload is waiting. A warning about the spec, such as a
/// possible port conflict, does not.
pub fn is_explained_by(finding: &Finding) -> bool {
    finding.severity == Severity::Error
        || (finding.code == Code::NODE_LOST && finding.severity == Severity::Warning)
        || [Code::QUEUED, Code::UNSCHEDULABLE, Code::DELETION_BLOCKED, Code::NO_PROGRESS]
            .contains(&finding.code)
}

pub fn check(ctx: &Context) -> Option<Finding> {
    // Skip pods with a terminated container. A head is never ready again after its submitter
    // sidecar exits.
    let is_starting = |pod: &&Pod| {
        !pod.is_dead() && !pod.containers.iter().any(|it| it.state.terminated.is_some())
    };
    match ctx
        .unready_pods()
        .into_iter()
        .filter(|pod| !is_running_serve_worker(pod))
        .find(is_starting)
    {
        Some(pod) => unready_pod(ctx, pod),
        None => {
            on_a_suspended_cluster(ctx).or_else(|| unstarted_job(ctx)).or_else(|| missing_head(ctx))
        }
    }
}

fn unready_pod(ctx: &Context, pod: &Pod) -> Option<Finding> {
    let since = pod
        .ready
        .as_ref()
        .and_then(|ready| ready.last_transition_time)
        .unwrap_or(pod.meta.creation_timestamp);
    let events = ctx.has_elapsed(since, OVERDUE_SECONDS).then(|| ctx.events(&pod.meta))??;
    let name = &pod.meta.name;
    let running =
        containers(pod).find(|container| !container.ready && container.state.running.is_some());
    let (seen, ruled_out, next) = match running {
        _ if events.first().is_some_and(|(reason, _)| *reason == "Pulling") => return None,
        Some(container) => (
            format!("container {} runs and is not ready", container.name),
            "it is placed, has its image, and has not crashed",
            format!("logs {name} -c {}", container.name),
        ),
        None if pod.unplaced.is_some() => (
            "the scheduler has not looked at it".to_owned(),
            "it was admitted and has no scheduling gate",
            format!("describe pod {name}"),
        ),
        None => (
            "its node reports no container at work on it".to_owned(),
            "it is placed, and nothing has failed to pull, mount or run",
            format!("describe pod {name}"),
        ),
    };
    let summary = format!("pod {name} is overdue: {seen}; {ruled_out}");
    let finding = ctx.finding(
        PAGE,
        Severity::Warning,
        summary,
        "For details, run:".to_owned() + &ctx.kubectl(next),
    );
    Some(finding.with_evidence(
        events.iter().take(3).map(|(reason, message)| format!("Event {reason}: {message}")),
    ))
}

/// Reported immediately, because nothing resumes a cluster that a job selects.
fn on_a_suspended_cluster(ctx: &Context) -> Option<Finding> {
    let job = ctx.ray.job?;
    let name = job
        .spec
        .selected_cluster()
        .filter(|_| job.cluster.is_some_and(|it| it.conditions.holds(condition::SUSPENDED)))?;
    let resume = ctx.kubectl(format!(
        r#"patch raycluster {} --type=merge -p '{{"spec":{{"suspend":false}}}}'"#,
        job.status.ray_cluster_name
    ));
    Some(ctx.finding(
        PAGE,
        Severity::Warning,
        format!("RayCluster {name} is suspended"),
        "Resume it:".to_owned() + &resume,
    ))
}

fn unstarted_job(ctx: &Context) -> Option<Finding> {
    let job = ctx.ray.job.filter(|job| job.status.job_deployment_status == Stage::Running)?;
    let (status, id) = (job.status, &job.status.job_id);
    let (since, seen) = match status.job_status {
        JobStatus::Pending => {
            (status.ray_job_info.start_time?, format!("Ray has job {id}, and has not started it"))
        }
        JobStatus::Unseen => {
            let submitted = job.submitter.map(|submitter| submitter.meta.creation_timestamp);
            let ready = job.cluster?.state_transition_times.values().max().copied();
            (
                status.start_time.max(submitted).max(ready)?,
                format!("job {id} has not been submitted to Ray"),
            )
        }
        _ => return None,
    };
    let fix = match job.submitter {
        Some(submitter) => match job.submitter_container() {
            Some(_) => "Read the submitter's log:".to_owned() + &ctx.heliostat("logs", ""),
            None => {
                "See why the submitter has not run:".to_owned()
                    + &ctx.kubectl(format!("describe job {}", submitter.meta.name))
            }
        },
        None => "Check the job's id, its runtime environment, and the resources that \
                 its entrypoint requests."
            .to_owned(),
    };
    let summary = format!("the job is overdue: {seen}; its cluster shows no fault");
    ctx.has_elapsed(since, OVERDUE_SECONDS)
        .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix))
}

fn missing_head(ctx: &Context) -> Option<Finding> {
    let is_wanted = ctx.ray.cluster.is_some_and(|ray| !ray.spec.suspend) && ctx.head().is_none();
    let since = ctx
        .ray
        .status
        .filter(|_| is_wanted)?
        .conditions
        .get(condition::HEAD_POD_READY)?
        .last_transition_time;
    let summary =
        "the cluster has no head pod, and no request to create one is known to have failed";
    let fix = format!(
        "A head is not replaced while the annotation {} is true. Otherwise check the operator:\n\
         heliostat doctor",
        model::ray::keys::NO_HEAD_RESTART
    );
    ctx.has_elapsed(since, OVERDUE_SECONDS)
        .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix))
}
