//! From a new attempt to `Running`.

use model::kind::Kind;
use model::names::suffix;
use model::ray::cluster_status::READY;
use model::ray::job::{SubmissionMode, is_flytes};
use model::ray::job_status::Stage;
use model::ray::{keys, names};

use super::clearance::Clearance;
use super::{ObservedCluster, Planner, children, restarts, submitter};
use crate::ray::head_service;

impl<'a> Planner<'a> {
    /// Chooses the attempt's cluster name and job id. Both are stored before anything is created.
    pub(super) fn begin(&mut self) {
        // If a create timed out, an earlier attempt's submitter may appear in the cache this late,
        // and would be mistaken for the new attempt's.
        if let Some(earlier) = &self.seen.submitter {
            return self.plan.delete(
                Kind::JOB,
                submitter::ROLE,
                [&earlier.meta],
                "its attempt is over",
            );
        }
        let (meta, spec) = (&self.job.meta, &self.job.spec);
        if spec.suspend {
            return self.enter(Stage::Suspended);
        }
        if restarts(meta, &self.plan.status)
            .is_some_and(|it| !self.plan.is_due(it.backoff_until(), self.cx.now))
        {
            return;
        }
        self.record_spec();
        let status = &mut self.plan.status;
        let fresh = |purpose| {
            names::suffixed(&meta.name, &suffix(&[&meta.uid, &meta.resource_version, purpose]))
        };
        status.ray_cluster_name =
            spec.selected_cluster().map_or_else(|| fresh("cluster"), str::to_owned);
        if spec.submission_mode != SubmissionMode::Interactive {
            status.job_id = if spec.job_id.is_empty() { fresh("job") } else { spec.job_id.clone() };
        }
        status.start_time = Some(self.cx.time());
        status.job_deployment_status = Stage::Initializing;
    }

    pub(super) fn initialize(&mut self, may_create: bool) {
        if self.may_have_been_submitted() {
            self.record_cluster();
            return self.enter(Stage::Running);
        }
        if self.apply_edit() {
            return;
        }
        let Some(cluster) = self.ready_cluster(may_create) else { return };
        let Some(Clearance { session }) = self.clearance(cluster) else { return };
        match self.job.spec.submission_mode {
            SubmissionMode::Interactive if is_flytes(&self.job.meta) => self.wait_for_user(),
            SubmissionMode::Interactive => self.enter(Stage::Waiting),
            SubmissionMode::Http | SubmissionMode::Sidecar => {
                self.record_head_run(cluster);
                match &session {
                    Some(name) => self.plan.annotate(&self.job.meta, keys::RAY_SESSION, name),
                    None => self.plan.remove_annotation(&self.job.meta, keys::RAY_SESSION),
                }
                self.enter(Stage::Running);
            }
            SubmissionMode::K8sJob => {
                self.record_head_run(cluster);
                if let Some(spec) = &cluster.spec {
                    let head = cluster.children.head();
                    self.plan.create(submitter::job(
                        self.job,
                        &self.plan.status,
                        spec,
                        head,
                        session.as_deref(),
                        self.cx.settings,
                    ));
                }
            }
        }
    }

    pub(super) fn wait_for_user(&mut self) {
        let job_id = &self.job.spec.job_id;
        if job_id.is_empty() || self.job.spec.suspend {
            self.ready_cluster(true);
            return;
        }
        if let Some(cluster) = &self.seen.cluster {
            self.record_head_run(cluster);
        }
        self.plan.status.job_id.clone_from(job_id);
        self.enter(Stage::Running);
    }

    /// If so, only the `Running` stage can find the job's result, whatever the cluster's state.
    fn may_have_been_submitted(&self) -> bool {
        match (self.job.spec.submission_mode, &self.seen.cluster) {
            (SubmissionMode::K8sJob, _) => self.seen.submitter.is_some(),
            (SubmissionMode::Sidecar, None) => {
                !self.plan.status.ray_cluster_status.head.pod_name.is_empty()
            }
            (SubmissionMode::Sidecar, Some(cluster)) => {
                let head = cluster.children.head();
                cluster.meta.annotation(keys::PREVIOUS_HEAD).is_some()
                    || head.is_some_and(|head| {
                        head.is_dead() || submitter::sidecar_end(head).is_some()
                    })
            }
            (SubmissionMode::Http | SubmissionMode::Interactive, _) => false,
        }
    }

    /// The cluster, once it is ready. Handles suspension and deadlines, and creates the cluster if
    /// it is missing.
    fn ready_cluster(&mut self, may_create: bool) -> Option<&'a ObservedCluster> {
        if self.job.spec.suspend {
            self.enter(Stage::Suspending);
            return None;
        }
        if self.fail_if_past_deadline() || self.fail_if_late_to_run() {
            return None;
        }
        let Some(cluster) = &self.seen.cluster else {
            if let Some(spec) = self.job.spec.own_cluster().filter(|_| may_create) {
                self.plan.create(children::cluster(
                    self.job,
                    &self.plan.status,
                    spec,
                    self.cx.settings,
                ));
            }
            return None;
        };
        self.plan.status.ray_cluster_status = cluster.status.clone();
        // `state` stays `ready` after the head is lost, so check the head pod too.
        let head =
            cluster.children.head().filter(|head| head.is_ready() && !head.meta.is_terminating());
        let is_going =
            cluster.meta.is_terminating() || cluster.spec.as_ref().is_some_and(|spec| spec.suspend);
        if cluster.status.state != READY || is_going || head.is_none() {
            return None;
        }
        self.record_cluster();
        Some(cluster).filter(|_| !self.plan.status.dashboard_url.is_empty())
    }

    pub(super) fn record_cluster(&mut self) {
        let Some(cluster) = &self.seen.cluster else { return };
        self.plan.status.ray_cluster_status = cluster.status.clone();
        if let Some((spec, service)) = cluster.spec.as_ref().zip(cluster.children.head_service()) {
            let host = self.cx.settings.service_host(&service.meta.name, &service.meta.namespace);
            self.plan.status.dashboard_url =
                format!("{host}:{}", head_service::dashboard_port(service, &spec.head()));
        }
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        self.plan.status.job_deployment_status = stage;
    }
}
