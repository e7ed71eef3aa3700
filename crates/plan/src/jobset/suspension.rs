//! Suspends and resumes the Jobs. A queue edits the pods' placement while the JobSet is suspended.

use model::jobset::revision::{Revision, SCHEDULING_FIELDS};
use model::jobset::status::SUSPENDED;
use model::kind::Kind;
use model::meta::DIGEST;
use serde_json::{Value, json};

use super::attempt::Member;
use super::placement::Exclusive;
use super::{JOB, Planner};
use crate::plan::entry_pointer;
use crate::{Patch, Target};

impl Planner<'_> {
    pub(super) fn follow_suspension(&mut self) {
        if self.set.spec.suspend {
            for Member { job, .. } in self.attempt.members().filter(|it| it.job.is_running()) {
                self.plan.patch(Target::new(Kind::JOB, JOB, &job.meta), set_suspend(true));
            }
            self.set_condition(SUSPENDED, true, "SuspendedJobs", "jobset is suspended");
            return self.end_restart("JobSetSuspended", "jobset is suspended");
        }
        for group in self.startable_groups() {
            let suspended = group.members.iter().filter(|it| it.job.spec.suspend);
            for member in suspended.filter(|it| it.job.end().is_none()) {
                self.resume(member, &group.revision);
            }
        }
        self.set_condition(SUSPENDED, false, "ResumeJobs", "jobset is resumed");
    }

    fn resume(&mut self, member: &Member, revision: &Revision) {
        let job = member.job;
        let target = Target::new(Kind::JOB, JOB, &job.meta);
        // Kubernetes lets a template change only while the Job has no pods and no start time. Some
        // releases also fail to update the status of a Job that resumes with one.
        if job.status.active > 0 {
            return;
        }
        if job.status.start_time.is_some() {
            let forget_start = vec![("/status/startTime".to_owned(), Value::Null)];
            return self.plan.patch(target.status(), forget_start);
        }
        let mut patch = set_suspend(false);
        if job.meta.annotation(DIGEST) != Some(&revision.scheduling) {
            patch.extend(self.placement_patch(member, revision));
        }
        self.plan.patch(target, patch);
    }

    /// Replaces whole fields, so that the node selector of an earlier admission does not survive.
    fn placement_patch(&self, Member { replica, job, .. }: &Member, revision: &Revision) -> Patch {
        let mut wanted =
            self.job(*replica, revision, Exclusive::of_job(&job.meta)).manifest["spec"].take();
        if wanted["manualSelector"] != true {
            // The API server added these, and the Job's selector needs them.
            for prefix in ["", "batch.kubernetes.io/"] {
                let labels = &mut wanted["template"]["metadata"]["labels"];
                labels[format!("{prefix}controller-uid")] = json!(job.meta.uid);
                labels[format!("{prefix}job-name")] = json!(job.meta.name);
            }
        }
        let replace = |field: &str| {
            let mut field = format!("/template{field}");
            let is_affinity = field.ends_with("/affinity");
            field.extend(is_affinity.then_some("/nodeAffinity"));
            match wanted.pointer(&field).cloned().unwrap_or_default() {
                value if is_affinity && !job.has_affinity() => {
                    let affinity = (!value.is_null()).then(|| json!({"nodeAffinity": value}));
                    ("/spec/template/spec/affinity".to_owned(), json!(affinity))
                }
                value => (format!("/spec{field}"), value),
            }
        };
        let digest = (entry_pointer("annotations", DIGEST), json!(revision.scheduling));
        SCHEDULING_FIELDS.into_iter().map(replace).chain([digest]).collect()
    }
}

fn set_suspend(suspend: bool) -> Patch {
    vec![("/spec/suspend".to_owned(), json!(suspend))]
}
