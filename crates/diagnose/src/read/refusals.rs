//! Writes that the API server rejected: the operator's own, and the Job controller's attempts to
//! create pods.

use model::diagnosis::Severity;
use model::kind::Kind;

use super::{between, mentions};
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub struct RejectedWrite<'a> {
    /// "create Pod a"
    what: String,
    pub message: &'a str,
    pub is_for_submitter: bool,
    /// Whether the operator made the write. Otherwise it was read from an Event.
    is_own: bool,
}

impl<'a> Context<'a> {
    /// The rejected writes whose message contains one of these phrases.
    pub fn rejected_writes(&self, phrases: &[&str]) -> Vec<RejectedWrite<'a>> {
        let own = self.refusals.iter().map(|refusal| RejectedWrite {
            what: format!("{} {} {}", refusal.verb, refusal.kind, refusal.name),
            message: &refusal.message,
            is_for_submitter: (refusal.kind == Kind::JOB && self.ranks.is_none())
                || refusal.role.contains("Submitter"),
            is_own: true,
        });
        own.chain(self.rejected_pod_of_job())
            .filter(|refused| mentions(refused.message, phrases))
            .collect()
    }

    /// The Job controller creates a Job's pods, so a rejection appears only in the Job's Events.
    fn rejected_pod_of_job(&self) -> Option<RejectedWrite<'a>> {
        let submitter = self.ray.job.and_then(|job| job.submitter);
        let submitter = submitter.filter(|job| self.pods.is_empty() && job.end().is_none());
        let job = submitter.or(self.job_without_pods)?;
        let events =
            self.has_elapsed(job.meta.creation_timestamp, 2).then(|| self.events(&job.meta))??;
        let (_, message) = events.into_iter().find(|(reason, _)| *reason == "FailedCreate")?;
        Some(RejectedWrite {
            what: format!("create the pod of Job {}", job.meta.name),
            message,
            is_for_submitter: submitter.is_some(),
            is_own: false,
        })
    }
}

impl<'a> RejectedWrite<'a> {
    /// The message without the child's name, which differs between groups and retries.
    pub fn cause(&self) -> &'a str {
        let split = ["\" is forbidden: ", "\" is invalid: "]
            .iter()
            .find_map(|mark| self.message.split_once(mark));
        split.map_or(self.message, |(_, cause)| cause)
    }

    /// The double-quoted text that follows `start` in the message.
    pub fn quoted(&self, start: &str) -> Option<&'a str> {
        between(self.message, &format!("{start}\""), "\"")
    }

    pub fn finding(&self, ctx: &Context, page: Page, fix: impl AsRef<str>) -> Finding {
        // Pod Security's messages differ by container name, but one patch fixes all groups. Give
        // them one symptom.
        let symptom = if self.message.contains("violates PodSecurity") {
            "Pod Security"
        } else {
            self.cause()
        };
        let finding = ctx
            .finding(
                page,
                Severity::Error,
                format!("cannot {}: {}", self.what, without_advice(self.cause())),
                fix,
            )
            .with_evidence([format!("the API server said: {}", self.message)])
            .with_symptom(Symptom::Refusal(symptom.to_owned()));
        Finding { is_about_refusal: self.is_own, ..finding }
    }
}

/// Removes Pod Security's advice on each field, which is most of the message and which the fix
/// repeats.
fn without_advice(cause: &str) -> String {
    let mut parts = cause.split(" (");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match part.split_once(')') {
        Some((advice, rest))
            if advice.contains("must set securityContext.") && !advice.contains("must not") =>
        {
            text + rest
        }
        _ => format!("{text} ({part}"),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_advice_that_the_fix_repeats_is_left_out() {
        let cause = concat!(
            r#"hostPath volumes (volume "a"), "#,
            "seccompProfile (pod must set securityContext.seccompProfile.type), x"
        );
        assert_eq!(
            super::without_advice(cause),
            r#"hostPath volumes (volume "a"), seccompProfile, x"#
        );
    }
}
