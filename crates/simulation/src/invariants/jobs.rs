//! Invariants: no job is submitted twice in one attempt, and no job leaves a terminal state.

use super::{Checker, Invariant, wanted};
use crate::api::{CLUSTERS, JOB_SETS, Object, Server, Version, text};
use crate::coverage::CoveragePoint;

#[derive(Clone, Debug, PartialEq)]
pub enum Sender {
    Operator,
    /// A pod of the Job with this UID.
    Job(String),
    Sidecar,
    User,
}

#[derive(Clone)]
pub struct Submission {
    /// The UID of the head pod that accepted the job.
    pub head: String,
    pub session: String,
    pub sender: Sender,
    /// The server's version at the time of the submission.
    pub version: Version,
}

/// An attempt begins each time that a RayJob enters `Initializing`.
pub(super) struct Attempt {
    /// The RayJob's UID.
    job: String,
    /// Whether nothing but the user's edit may make the job run again.
    runs_once: bool,
    cluster: String,
    job_id: String,
    submission: Option<Submission>,
}

impl Checker {
    /// Checks a submission that Ray has accepted.
    pub fn review_submission(
        &mut self,
        job_id: &str,
        cluster: &str,
        new: Submission,
        server: &Server,
    ) {
        // Match by cluster, so that a submission under a new job id still counts against the
        // attempt.
        let attempts = self.attempts.iter_mut().filter(|attempt| attempt.cluster == cluster);
        let attempt = attempts.max_by_key(|attempt| attempt.job_id == job_id);
        let Some(attempt) = attempt.filter(|_| new.sender != Sender::User) else { return };
        let Some(first) = attempt.submission.replace(new.clone()) else {
            if let Some(job) = attempt.runs_once.then(|| attempt.job.clone()) {
                self.review_only_run(&job, server);
            }
            return self.coverage.reach(CoveragePoint::JobSubmitted);
        };
        if self.is_blind_repeat(&first, &new, cluster, server) {
            return self.coverage.reach(CoveragePoint::BlindRepeat);
        }
        let what = format!(
            "{cluster} took job {job_id} from {:?}, and before that from {:?}",
            new.sender, first.sender
        );
        self.convict(Invariant::OneSubmission, what);
    }

    /// Checks the first submission of an attempt of a job that has no retries.
    fn review_only_run(&mut self, job: &str, server: &Server) {
        let runs = self.attempts.iter().filter(|it| it.job == job && it.submission.is_some());
        let mut states = server.states_since(0).filter(|it| it.uid == job);
        if runs.count() > 1 && states.all(|it| it.generation() == 1) {
            self.convict(Invariant::AtMostOnce, "a RayJob without retries runs again".to_owned());
        }
    }

    /// The exceptions to this invariant. Only Ray knows that it accepted a job, so if the head is
    /// lost before the sender learns of that, the job looks unsubmitted. Only a sender that knows
    /// Ray's first session can tell.
    fn is_blind_repeat(
        &self,
        first: &Submission,
        second: &Submission,
        cluster: &str,
        server: &Server,
    ) -> bool {
        let has_died =
            |pod: &Object| pod.is_gone || pod.status()["containerStatuses"][0]["ready"] == false;
        if !server.states_since(first.version).any(|it| it.uid == first.head && has_died(it)) {
            return false;
        }
        // The operator starts a submitter without the session if Ray does not answer.
        let is_unpinned =
            server.states_since(0).all(|it| !it.json.to_string().contains(&first.session));
        match second.sender {
            Sender::Operator => false,
            // Kubernetes replaced the submitter's pod, which asks Ray and not the operator.
            Sender::Job(_) => is_unpinned && second.sender == first.sender,
            Sender::Sidecar => self.is_unseen_head(&first.head, &second.head, cluster, server),
            Sender::User => true,
        }
    }

    /// Whether the creator of the second head may have seen no trace of the first.
    fn is_unseen_head(&self, first: &str, second: &str, cluster: &str, server: &Server) -> bool {
        let Some(birth) = self.births.get(second) else { return false };
        let mut states =
            server.states_since(0).filter(|it| it.resource == CLUSTERS && it.name == cluster);
        let is_recorded = states.any(|it| {
            it.version < birth.version && !text(&it.status()["head"]["podName"]).is_empty()
        });
        !is_recorded && !self.has_watched(first, second, server)
    }

    pub fn note_result(&mut self, cluster: &str) {
        self.with_result.insert(cluster.to_owned());
    }

    pub(super) fn review_progress(&mut self, before: &Object, after: &Object, server: &Server) {
        let (old, new) = (before.status(), after.status());
        let enters = |stage: &str| {
            new["jobDeploymentStatus"] == stage && old["jobDeploymentStatus"] != stage
        };
        let gains = |condition| after.holds(condition) && !before.holds(condition);
        match &*after.resource {
            "rayjobs" => {
                if enters("Initializing") {
                    let (cluster, job_id) =
                        (text(&new["rayClusterName"]).to_owned(), text(&new["jobId"]).to_owned());
                    let (job, runs_once) = (after.uid.clone(), wanted::runs_once(after));
                    self.attempts.push(Attempt {
                        job,
                        runs_once,
                        cluster,
                        job_id,
                        submission: None,
                    });
                }
                self.review_ray_result(before, after, server);
                self.reach_if(enters("Retrying"), CoveragePoint::JobRetried);
                self.reach_if(enters("Complete"), CoveragePoint::JobComplete);
                self.reach_if(enters("Failed"), CoveragePoint::JobFailed);
            }
            "rayservices" => {
                let [was, is] =
                    [old, new].map(|status| text(&status["activeServiceStatus"]["rayClusterName"]));
                self.reach_if(
                    !was.is_empty() && !is.is_empty() && was != is,
                    CoveragePoint::ServiceUpgraded,
                );
                let [awaited, awaits] = [old, new]
                    .map(|status| text(&status["pendingServiceStatus"]["rayClusterName"]));
                let is_given_up =
                    !is.is_empty() && was == is && !awaited.is_empty() && awaited != awaits;
                return self.reach_if(is_given_up, CoveragePoint::UpgradeGivenUp);
            }
            JOB_SETS => self.review_job_set(before, after, server),
            "trainjobs" => self.review_train_job(before, after, server),
            _ if after.spec()["runPolicy"].is_object() => {
                self.review_training_result(before, after, server);
                self.reach_if(gains("Succeeded"), CoveragePoint::TrainingSucceeded);
                self.reach_if(gains("Failed"), CoveragePoint::TrainingFailed);
            }
            _ => return,
        }
        let has_result = matches!(text(&old["jobStatus"]), "SUCCEEDED" | "FAILED" | "STOPPED");
        let is_rewritten = wanted::end(before) != wanted::end(after)
            || (has_result && old["jobStatus"] != new["jobStatus"]);
        if let Some(end) = wanted::end(before).filter(|_| is_rewritten) {
            self.convict(Invariant::EndsAreFinal, format!("{after} was {end}, and now has {new}"));
        }
    }
}
