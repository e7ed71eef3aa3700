//! RayCronJob.

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::RayJobSpec;
use super::schedule::Schedule;
use crate::diagnosis::Diagnosis;
use crate::is_default;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::time::Time;
use crate::workload::{Spec, Status, Valid, Violation, Violations};

pub type RayCronJob = Valid<RayCronJobSpec>;

/// Creates a RayJob on a schedule.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayCronJobSpec {
    /// The spec of each RayJob.
    pub job_template: RayJobSpec,
    /// Five cron fields, a name such as `@daily`, or `@every DURATION`.
    pub schedule: String,
    /// The IANA time zone of the schedule. UTC, if unset.
    #[schemars(length(min = 1))]
    pub time_zone: Option<String>,
    /// Creates no more jobs. Those that exist carry on.
    #[serde(default)]
    pub suspend: bool,
}

/// How far the schedule has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayCronJobStatus {
    /// When the latest job was due.
    #[serde(skip_serializing_if = "is_default")]
    pub last_schedule_time: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub diagnosis: Option<Diagnosis>,
}

impl RayCronJobSpec {
    pub fn schedule(&self) -> Result<Schedule, Violation> {
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
            Violation::new(
                "spec.timeZone",
                format!("is {name:?}"),
                "Use an IANA name such as Europe/Paris.",
            )
        })?;
        Schedule::parse(&self.schedule, zone).map_err(|cause| {
            let fix =
                "Write minute, hour, day of month, month and day of week, such as `0 3 * * *`.";
            Violation::new("spec.schedule", format!("cannot be used: {cause}"), fix)
        })
    }
}

impl Spec for RayCronJobSpec {
    const KIND: Kind = Kind::RAY_CRON_JOB;
    const MANAGER: &'static str = super::MANAGER;
    type Status = RayCronJobStatus;

    fn crd() -> serde_json::Value {
        crate::ray::crd::cron_job()
    }

    fn check(&self, meta: &Meta, violations: &mut Violations) {
        if let Err(Violation { path, problem, fix }) = self.schedule() {
            violations.add(path, problem, fix);
        }
        violations
            .within("spec.jobTemplate", |violations| self.job_template.check(meta, violations));
    }
}

impl Status for RayCronJobStatus {
    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }
}
