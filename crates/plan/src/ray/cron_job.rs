//! The RayCronJob planner.

use std::sync::Arc;

use jiff::Timestamp;
use model::kind::Kind;
use model::meta::OWN_PREFIX;
use model::names::{derive, is_label_value, label_value};
use model::ray::cron_job::{RayCronJob, RayCronJobStatus};
use model::string_map;
use model::template::TemplateMeta;
use model::workload::Stored;

use crate::{Child, Context, Plan};

/// `lastScheduleTime` advances only once the RayJob is in the cache, so a crash cannot skip a run.
pub fn plan(
    cron_job: &RayCronJob,
    stored: &RayCronJobStatus,
    jobs: &[Arc<Stored>],
    cx: &Context,
) -> Plan<RayCronJobStatus> {
    let mut plan = hold(stored, cx);
    let Some(schedule) = cron_job.spec.schedule().ok().filter(|_| !cron_job.spec.suspend) else {
        return plan;
    };
    let mut since =
        stored.last_schedule_time.unwrap_or(cron_job.meta.creation_timestamp).timestamp();
    if let Some(due) = schedule.latest(since, cx.time().timestamp()) {
        let job = job(cron_job, due);
        if jobs.iter().any(|existing| existing.meta.name == job.name) {
            plan.status.last_schedule_time = Some(due.into());
        } else {
            plan.create(job);
        }
        since = due;
    }
    schedule.next_after(since).into_iter().for_each(|next| plan.wake_at(next));
    plan
}

pub fn hold(stored: &RayCronJobStatus, cx: &Context) -> Plan<RayCronJobStatus> {
    Plan::new(RayCronJobStatus { diagnosis: cx.diagnosis.clone(), ..stored.clone() })
}

/// The RayJob for one run. Its name is derived from `due`, so a run cannot be created twice.
pub fn job(cron_job: &RayCronJob, due: Timestamp) -> Child {
    let name = &cron_job.meta.name;
    let mut annotations = cron_job.meta.annotations.to_map();
    annotations.retain(|key, _| key.starts_with(OWN_PREFIX));
    annotations.insert("ray.io/cronjob-scheduled-timestamp".to_owned(), due.to_string());
    let metadata = TemplateMeta {
        name: derive(name, &format!("-{}", due.as_second() / 60), is_label_value),
        labels: string_map([("ray.io/cronjob-name", &label_value(name))]),
        annotations,
        finalizers: Vec::new(),
    };
    Child::new(cron_job, Kind::RAY_JOB, "RayJob", metadata, cron_job.written("jobTemplate"))
}
