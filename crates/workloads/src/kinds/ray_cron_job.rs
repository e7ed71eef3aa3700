use diagnose::{Child, Evidence, RaySpec};
use model::kind::Kind;
use model::ray::cron_job::{RayCronJob, RayCronJobSpec, RayCronJobStatus};
use model::ray::job_status::RayJobStatus;
use model::workload::Stored;
use plan::ray::cron_job;
use plan::{Context, Plan};

use crate::{CacheError, Decision, Selector, Input, Objects, Workload};

impl Workload for RayCronJobSpec {
    fn decide(input: &Input<Self>, objects: &dyn Objects) -> Option<Decision<Self>> {
        let meta = &input.stored.meta;
        let jobs = objects.children::<Stored>(Selector::of(Kind::RAY_JOB), Kind::RAY_CRON_JOB, meta);
        Some(match (input.stored.validate::<Self>(), jobs) {
            _ if meta.is_terminating() => input.hold(input.evidence()),
            (_, Err(CacheError::NotSynced)) => return None,
            (Err(violations), _) => input.hold(Evidence { violations: &violations, ..input.evidence() }),
            (_, Err(CacheError::Unwatchable(kind))) => input.hold(Evidence { unwatchable: Some(&kind), ..input.evidence() }),
            (Ok(valid), Ok(jobs)) => {
                let latest = jobs.iter().max_by_key(|job| (job.meta.creation_timestamp, &job.meta.name));
                let latest = latest.map(|job| (&*job.meta.name, job.status::<RayJobStatus>()));
                let child = latest.as_ref().map(|(name, status)| Child {
                    kind: Kind::RAY_JOB,
                    name,
                    diagnosis: status.diagnosis.as_ref(),
                    reason: &status.message,
                });
                input.decide(Evidence { child, ..input.evidence() }, |cx| {
                    cron_job::plan(&valid, input.status, &jobs, cx)
                })
            }
        })
    }

    fn hold(status: &RayCronJobStatus, cx: &Context) -> Plan<RayCronJobStatus> {
        cron_job::hold(status, cx)
    }

    fn describe<'a>(valid: &'a RayCronJob, _: &'a RayCronJobStatus, evidence: Evidence<'a>) -> Evidence<'a> {
        let cluster = valid.spec.job_template.own_cluster();
        Evidence { ray: cluster.map(|spec| RaySpec { path: "spec.jobTemplate.rayClusterSpec", spec }), ..evidence }
    }

    fn state(status: &RayCronJobStatus) -> String {
        status.last_schedule_time.map(|time| format!("last scheduled at {time}")).unwrap_or_default()
    }
}
