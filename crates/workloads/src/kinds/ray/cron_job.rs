use diagnose::{Child, Evidence, RayEvidence};
use model::kind::Kind;
use model::object::View;
use model::ray::cron_job::{RayCronJob, RayCronJobSpec, RayCronJobStatus};
use model::ray::job_status::RayJobStatus;
use model::workload::Stored;
use plan::ray::{Gate, cron_job};
use plan::{Context, Plan, Settings};

use super::driver_log;
use crate::{
    CacheError, ChildKind, Controller, Decision, Input, LogSource, Objects, Permission, Phase,
    Selector, Snapshot, Summary, Workload,
};

pub struct CronJob;

impl Workload for CronJob {
    fn children(&self) -> Vec<ChildKind> {
        vec![ChildKind::new(Kind::RAY_JOB).with_verbs(&["get", "list", "watch", "create"])]
    }

    fn summary(&self, stored: &Stored) -> Summary {
        let is_suspended = stored.spec::<RayCronJobSpec>().is_some_and(|spec| spec.suspend);
        let (state, phase) = if is_suspended {
            ("Suspended", Phase::Suspended)
        } else {
            ("Scheduled", Phase::Active)
        };
        Summary { state: state.to_owned(), phase, message: String::new() }
    }

    fn is_ready(&self, stored: &Stored) -> bool {
        stored.validate::<RayCronJobSpec>().is_ok_and(|it| !it.spec.suspend)
    }

    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    /// The log of the latest run.
    fn logs(&self, stored: &Stored, snapshot: &Snapshot) -> Vec<LogSource> {
        let runs = snapshot.children(&stored.meta.key(Kind::RAY_CRON_JOB));
        let latest = runs
            .iter()
            .filter_map(|(_, job)| Stored::of(job))
            .max_by_key(|job| job.meta.creation_timestamp);
        Vec::from_iter(latest.and_then(|job| driver_log::find(&job, snapshot)))
    }

    fn requires(&self) -> Option<Kind> {
        Some(Kind::RAY_CLUSTER)
    }

    fn is_enabled(&self, settings: &Settings) -> bool {
        settings.ray.gates.is_on(Gate::RayCronJob)
    }

    fn has_schedule(&self) -> bool {
        true
    }
}

impl Controller for CronJob {
    type Spec = RayCronJobSpec;

    fn decide(
        input: &Input<Self>,
        objects: &dyn Objects,
    ) -> Result<Decision<RayCronJobStatus>, CacheError> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return Ok(input.hold(input.evidence()));
        }
        let valid = match input.stored.validate() {
            Ok(valid) => valid,
            Err(violations) => {
                return Ok(input.hold(Evidence { violations: &violations, ..input.evidence() }));
            }
        };
        let jobs =
            objects.children::<Stored>(Selector::of(Kind::RAY_JOB), Kind::RAY_CRON_JOB, meta)?;
        let latest = jobs.iter().max_by_key(|job| (job.meta.creation_timestamp, &job.meta.name));
        let latest = latest.map(|job| (&*job.meta.name, job.status::<RayJobStatus>()));
        let child = latest.as_ref().map(|(name, status)| Child {
            kind: Kind::RAY_JOB,
            name,
            diagnosis: status.diagnosis.as_ref(),
            reason: &status.message,
        });
        Ok(input.decide(Evidence { child, ..input.evidence() }, |cx| {
            cron_job::plan(&valid, input.status, &jobs, cx)
        }))
    }

    fn hold(status: &RayCronJobStatus, cx: &Context) -> Plan<RayCronJobStatus> {
        cron_job::hold(status, cx)
    }

    fn manifest_evidence<'a>(
        valid: &'a RayCronJob,
        _: &'a RayCronJobStatus,
        evidence: Evidence<'a>,
    ) -> Evidence<'a> {
        let cluster = valid.spec.job_template.own_cluster();
        Evidence {
            ray: RayEvidence::of_cluster("spec.jobTemplate.rayClusterSpec", cluster),
            ..evidence
        }
    }

    fn state(status: &RayCronJobStatus) -> String {
        status
            .last_schedule_time
            .map(|time| format!("last scheduled at {time}"))
            .unwrap_or_default()
    }
}
