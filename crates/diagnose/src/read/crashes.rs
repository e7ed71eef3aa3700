//! Containers that have crashed and have not recovered.

use model::diagnosis::Severity;
use model::disruption::NODE_NOTICE_SECONDS;
use model::view::{ContainerStatus, Pod, Termination};
use text::traceback::exception_in;

use super::pods::{AffectedPods, containers, group, is_running_serve_worker};
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

/// A container without a readiness probe is ready between crashes, so a crash is reported for this
/// long even if the container is ready.
const RECOVERY_SECONDS: i64 = 20;
pub const QUOTED_LINES: usize = 12;

pub struct Crash<'a> {
    pub pods: AffectedPods<'a, (&'a ContainerStatus, &'a Termination)>,
    pub container: &'a ContainerStatus,
    pub end: &'a Termination,
    /// The tail of the log or, if that is empty or unreadable, the termination message.
    pub output: &'a str,
    pub log_error: Option<&'a str>,
    /// Whether this is the rank of a training job that failed first. The other pods in `pods` then
    /// failed after it, possibly in other ways.
    pub is_first_rank: bool,
}

impl<'a> Context<'a> {
    /// The crashes, with the head's first and the rest in order of time. A crash is omitted until
    /// its log query has a result.
    pub fn crashes(&self) -> Vec<Crash<'a>> {
        // Ranks crash when they lose a peer, which is no fault of theirs.
        let has_lost_rank =
            !self.lost.is_empty() || self.pods.iter().any(|pod| pod.disruption().is_some());
        if self.ranks.is_some() && has_lost_rank {
            return Vec::new();
        }
        let all =
            self.live_pods().flat_map(|pod| containers(pod).map(move |container| (pod, container)));
        // A rank's crash may be the first sign that a peer's node is lost.
        let is_spread = self.ranks.is_some() && model::view::is_spread(self.pods);
        let recovery_seconds = if is_spread { NODE_NOTICE_SECONDS } else { RECOVERY_SECONDS };
        let mut ended: Vec<_> = all
            .filter_map(|(pod, container)| {
                Some((pod, container, self.unrecovered_exit(pod, container, recovery_seconds)?))
            })
            .collect();
        // Workers crash when their head does, so the head's crash is the likely cause.
        let head = self.head().map(|head| &head.meta.uid);
        ended.sort_by_key(|(pod, _, end)| (Some(&pod.meta.uid) != head, end.finished_at));
        if self.ranks.is_some() {
            return self.first_to_fail(ended).into_iter().collect();
        }
        let groups =
            group(ended.into_iter().map(|(pod, container, end)| {
                ((end.exit_code, &end.reason), pod, (container, end))
            }));
        groups.into_iter().filter_map(|pods| self.crash(pods)).collect()
    }

    pub(super) fn crash(
        &self,
        pods: AffectedPods<'a, (&'a ContainerStatus, &'a Termination)>,
    ) -> Option<Crash<'a>> {
        let (container, end) = pods.detail;
        let log = self.log(pods.pod, container, true)?;
        let output = log.ok().filter(|log| !log.trim().is_empty()).unwrap_or(&end.message);
        let log_error = log.err().map(|error| &*error.message);
        Some(Crash { pods, container, end, output, log_error, is_first_rank: false })
    }

    fn unrecovered_exit(
        &self,
        pod: &Pod,
        container: &'a ContainerStatus,
        recovery_seconds: i64,
    ) -> Option<&'a Termination> {
        let end =
            container.state.terminated.as_deref().or(container.last_state.terminated.as_deref())?;
        // A Ray container should never exit, so even exit code 0 is a crash.
        let is_ray = pod.ray().node_type.is_some()
            && pod.containers.first().is_some_and(|ray| ray.name == container.name);
        // The submitter sidecar exits with an error when the job fails in Ray. That is not a crash.
        let is_result = end.message == "FAILED";
        let is_healthy = container.ready || (is_ray && is_running_serve_worker(pod));
        let has_recovered =
            is_healthy && end.finished_at.is_none_or(|at| self.has_elapsed(at, recovery_seconds));
        ((end.exit_code != 0 || is_ray) && !is_result && !has_recovered && pod.reason.is_empty())
            .then_some(end)
    }
}

impl Crash<'_> {
    /// "container a of pod b"
    pub fn describe(&self) -> String {
        let pods = if self.is_first_rank {
            format!("pod {}", self.pods.pod.meta.name)
        } else {
            self.pods.describe()
        };
        format!("container {} of {pods}", self.container.name)
    }

    pub fn last_lines(&self, count: usize) -> Vec<&str> {
        last_lines(self.output, count)
    }

    /// The suffix of a summary: the last lines of the output if they may be quoted, and otherwise
    /// the exception's type.
    pub fn cause(&self, ctx: &Context) -> String {
        let lines = text::line(&self.last_lines(3).join(" | "), 400);
        if self.end.is_start_failure() {
            format!(": {lines}")
        } else if ctx.quotes_logs {
            ctx.quoted_suffix(&lines)
        } else {
            exception_in(self.output).map(|name| format!(" ({name})")).unwrap_or_default()
        }
    }

    /// The last line with one of these phrases.
    pub fn line_with(&self, phrases: &[&str]) -> Option<&str> {
        self.output.lines().rev().find(|line| super::mentions(line, phrases)).map(str::trim)
    }

    pub fn finding(
        &self,
        ctx: &Context,
        page: Page,
        summary: String,
        fix: impl AsRef<str>,
    ) -> Finding {
        let exit = format!("exit code {} ({})", self.end.exit_code, self.end.reason);
        let is_one_of_many = self.is_first_rank && self.pods.names.len() > 1;
        ctx.finding(page, Severity::Error, summary, fix)
            .with_evidence([self.pods.evidence_line(), exit])
            .with_evidence(
                is_one_of_many.then(|| format!("pod {} failed first", self.pods.pod.meta.name)),
            )
            .with_evidence(
                self.log_error.map(|error| format!("its log could not be read: {error}")),
            )
            .with_evidence(self.last_lines(QUOTED_LINES).iter().map(|line| format!("log: {line}")))
            .with_symptom(Symptom::Crash {
                pod: self.pods.pod.meta.name.clone(),
                container: self.container.name.to_string(),
            })
    }

    pub fn logs_command(&self, ctx: &Context) -> String {
        if self.end.is_start_failure() {
            return ctx.kubectl(format!("describe pod {}", self.pods.pod.meta.name));
        }
        let previous = if self.container.state.terminated.is_some() { "" } else { " --previous" };
        ctx.kubectl(format!(
            "logs {} -c {}{previous}",
            self.pods.pod.meta.name, self.container.name
        ))
    }
}

/// The last `count` lines that are not blank, trimmed.
pub fn last_lines(log: &str, count: usize) -> Vec<&str> {
    let mut lines: Vec<_> =
        log.lines().map(str::trim).filter(|line| !line.is_empty()).rev().take(count).collect();
    lines.reverse();
    lines
}
