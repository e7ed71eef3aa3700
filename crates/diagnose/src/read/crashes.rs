//! Containers that have crashed and have not recovered.

use model::diagnosis::Severity;
use model::disruption::NODE_NOTICE_SECONDS;
use model::view::{ContainerStatus, Pod, Termination};

use super::errors::{Fault, LoggedError, RECENT_LINES, before_launcher};
use super::pods::{AffectedPods, containers, group, is_running_serve_worker};
use crate::context::Context;
use crate::finding::Symptom;
use crate::query::QueryError;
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
    pub log: &'a str,
    /// The last lines of that which the program printed itself.
    pub output: &'a str,
    pub error: LoggedError<'a>,
    pub log_error: Option<&'a QueryError>,
    /// Whether this is the rank of a training job that failed first. The other pods in `pods` then
    /// failed after it, possibly in other ways.
    pub is_first_rank: bool,
}

impl<'a> Context<'a> {
    /// The crashes, with the head's first and the rest in order of time. A crash is omitted until
    /// its log query has a result.
    pub fn crashes(&self) -> &[Crash<'a>] {
        self.crashes.get_or_init(|| self.find_crashes())
    }

    /// The crash of the rank that failed first, if it has one of these faults.
    pub fn first_rank_with(&self, faults: &[Fault]) -> Option<&Crash<'a>> {
        self.crashes().first().filter(|it| it.is_first_rank && faults.contains(&it.error.fault))
    }

    /// Ranks crash when they lose a peer, which is no fault of theirs.
    pub fn has_lost_rank(&self) -> bool {
        let is_taken = |pod: &Pod| pod.disruption().is_some() && pod.has_run();
        self.ranks.is_some() && (!self.lost.is_empty() || self.pods.iter().any(|pod| is_taken(pod)))
    }

    fn find_crashes(&self) -> Vec<Crash<'a>> {
        if self.has_lost_rank() {
            return Vec::new();
        }
        let all =
            self.live_pods().flat_map(|pod| containers(pod).map(move |container| (pod, container)));
        // A rank's crash may be the first sign that a peer's node is lost.
        let is_spread = self.ranks.is_some() && model::view::is_spread(self.pods);
        let recovery_seconds = RECOVERY_SECONDS + if is_spread { NODE_NOTICE_SECONDS } else { 0 };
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
        let log_error = log.err();
        let log = log.ok().filter(|log| !log.trim().is_empty()).unwrap_or(&end.message);
        let own = before_launcher(log);
        let start = own.rmatch_indices('\n').nth(RECENT_LINES).map_or(0, |(index, _)| index + 1);
        let error = match &*end.reason {
            "OOMKilled" => LoggedError { fault: Fault::Killed, ..LoggedError::default() },
            _ => LoggedError::of(log, end.exit_code),
        };
        let output = &own[start..];
        Some(Crash { pods, container, end, log, output, error, log_error, is_first_rank: false })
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
        let was_stopped = !pod.reason.is_empty() || end.is_node_restart();
        ((end.exit_code != 0 || is_ray) && !is_result && !has_recovered && !was_stopped)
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
        let rank = self.error.rank.map(|rank| format!("rank {rank} in ")).unwrap_or_default();
        format!("{rank}container {} of {pods}", self.container.name)
    }

    /// For a rank, the lines that end with its error.
    pub fn last_lines(&self, count: usize) -> Vec<&str> {
        match &self.error.lines[..] {
            lines @ [_, ..] if self.is_first_rank => {
                lines[lines.len().saturating_sub(count)..].to_vec()
            }
            _ => last_lines(self.output, count),
        }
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
            self.error.exception.map(|name| format!(" ({name})")).unwrap_or_default()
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
                self.log_error.map(|error| format!("its log could not be read: {}", error.message)),
            )
            .with_evidence(self.last_lines(QUOTED_LINES).iter().map(|line| format!("log: {line}")))
            .with_symptom(self.symptom())
    }

    /// A finding that says `what` of the container, quotes the error, and ends `advice` with the
    /// command for the log.
    pub fn explained(&self, ctx: &Context, page: Page, what: &str, advice: &str) -> Finding {
        let cause = match self.error.exception {
            _ if ctx.quotes_logs => ctx.quoted_suffix(&text::line(self.error.line(), 400)),
            Some(name) => format!(" ({name})"),
            None => String::new(),
        };
        let fix = format!("{advice} Read the whole log:{}", self.logs_command(ctx));
        self.finding(ctx, page, format!("{} {what}{cause}", self.describe()), fix)
    }

    pub fn symptom(&self) -> Symptom {
        let (pod, container) = (self.pods.pod.meta.name.clone(), self.container.name.to_string());
        Symptom::Crash { pod, container }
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
