//! Where a workload stands, in the same terms for every kind.

use workloads::{Workload, for_workload};
use model::diagnosis::Diagnosis;
use model::kind::Kind;
use model::ray::cluster_status::{self, RayClusterStatus};
use model::ray::job_status::{RayJobStatus, without_logs};
use model::ray::service::status::{RayServiceStatus, condition::READY};
use model::training::status::TrainingStatus;
use model::workload::Stored;
use serde::Deserialize;

pub struct Summary {
    pub state: String,
    /// What upstream's fields say, which is all there is under upstream's CRDs.
    pub message: String,
    pub diagnosis: Option<Diagnosis>,
    /// Whether it is a job that will run no more.
    pub has_ended: bool,
}

impl Summary {
    pub fn of(kind: Kind, workload: &Stored) -> Summary {
        let usual = || for_workload!(kind, W => W::state(&workload.status())).unwrap_or_default();
        let (state, message, has_ended) = match kind {
            Kind::RAY_CLUSTER => {
                let status: RayClusterStatus = workload.status();
                (cluster_state(&status).to_owned(), status.reason, false)
            }
            Kind::RAY_JOB => {
                let status: RayJobStatus = workload.status();
                (
                    usual(),
                    without_logs(&status.message, &workload.spec().unwrap_or_default()),
                    status.job_deployment_status.is_final(),
                )
            }
            Kind::RAY_SERVICE => {
                let status: RayServiceStatus = workload.status();
                let ready = status.conditions.get(READY);
                (usual(), ready.map(|it| it.message.clone()).unwrap_or_default(), false)
            }
            Kind::RAY_CRON_JOB if workload.spec_json()["suspend"] == true => ("Suspended".into(), String::new(), false),
            Kind::RAY_CRON_JOB => ("Scheduled".into(), String::new(), false),
            _ => {
                let status: TrainingStatus = workload.status();
                (usual(), status.current().map(|it| it.message.clone()).unwrap_or_default(), status.end().is_some())
            }
        };
        let state = match &*state {
            _ if workload.meta.is_terminating() => "Terminating".to_owned(),
            "" => "New".to_owned(),
            _ => text::line(&state, 40),
        };
        let diagnosis = workload.status_json().get("diagnosis").and_then(|it| Diagnosis::deserialize(it).ok());
        Summary { state, message: text::line(&message, text::QUOTE_LIMIT), diagnosis, has_ended }
    }

    /// One line, which is empty when all is well.
    pub fn why(&self) -> String {
        match (&self.diagnosis, &*self.state) {
            (Some(it), _) => text::line(&format!("{}: {}", it.code, it.summary), text::QUOTE_LIMIT),
            (None, "Ready" | "Running" | "Complete" | "Succeeded" | "Suspended" | "Created") => String::new(),
            (None, _) => self.message.clone(),
        }
    }
}

/// `status.state` stays `ready` when the head dies, for Kueue's sake. People want to know.
fn cluster_state(status: &RayClusterStatus) -> &'static str {
    let head = cluster_status::condition::HEAD_POD_READY;
    match &*status.state {
        cluster_status::SUSPENDED => "Suspended",
        cluster_status::READY if status.conditions.get(head).is_none() || status.conditions.holds(head) => "Ready",
        cluster_status::READY => "NotReady",
        _ if *status == RayClusterStatus::default() => "",
        _ => "Starting",
    }
}
