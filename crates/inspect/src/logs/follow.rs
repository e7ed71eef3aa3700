//! `logs --follow`: streams lines until the workload ends, while its pods start, restart and stop.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use client::{Api, ApiError};
use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use model::kind::Key;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout, timeout_at};

use workloads::{LogOrigin, LogSource};

use super::line::Line;
use super::reader::{Reader, by_name};
use super::{Options, Target, failure};
use crate::LiveSnapshot;

/// The minimum interval between two refreshes of the workload.
const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
/// The delay before a closed log is reopened.
const REOPEN_DELAY: Duration = Duration::from_secs(1);
/// A connection can die without a sign, so a log that is quiet for this long is reopened.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
/// How long to wait for the last lines after the workload ends. Some ranks, such as parameter
/// servers, never close their logs.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

enum Event {
    Line(Line),
    Failed(ApiError),
    Closed,
}

struct Follower {
    reader: Reader,
    events: SelectAll<BoxStream<'static, (Arc<LogSource>, Event)>>,
    open: BTreeSet<LogOrigin>,
    /// For each container, the run whose log was opened after the run ended. That log is complete,
    /// and is not reopened.
    complete: BTreeMap<LogOrigin, u32>,
    printed: BTreeSet<String>,
    /// Whether the last lines may be missing. Ray's job log is polled, and is lost with the head.
    may_lack_end: bool,
}

pub async fn until_it_ends(
    api: &Api,
    mut live: LiveSnapshot,
    key: &Key,
    options: &Options,
    reader: Reader,
) -> anyhow::Result<()> {
    let mut target = Target::of(&live, key, options);
    let (events, open, complete, printed) = Default::default();
    let mut follower = Follower { reader, events, open, complete, printed, may_lack_end: false };
    follower.catch_up(&target).await?;

    let (mut refreshes, mut is_stale) = (interval(REFRESH_INTERVAL), false);
    refreshes.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !target.has_ended {
        tokio::select! {
            Some((source, event)) = follower.events.next() => follower.take(&source, event).await?,
            () = live.changed() => is_stale = true,
            _ = refreshes.tick() => {
                if std::mem::take(&mut is_stale) {
                    target = Target::of(&live, key, options);
                }
                follower.open_logs(&target).await?;
            }
        }
    }

    let deadline = Instant::now() + DRAIN_TIMEOUT;
    while let Ok(Some((source, event))) = timeout_at(deadline, follower.events.next()).await {
        follower.take(&source, event).await?;
    }
    // List once more: the pod watch may lag behind the workload watch, and miss a pod that ran only
    // briefly.
    let target =
        LiveSnapshot::of_one(api, key).await.map_or(target, |last| Target::of(&last, key, options));
    follower.catch_up(&target).await?;
    if follower.may_lack_end {
        let warning = "the end of the log may be missing, since its head has gone; `heliostat logs` prints what was saved";
        follower.reader.note(warning).await?;
    }
    match options.is_quiet_at_end {
        true => Ok(()),
        false => follower.reader.note(&target.state).await,
    }
}

impl Follower {
    async fn catch_up(&mut self, target: &Target) -> anyhow::Result<()> {
        target.sources.iter().for_each(|source| self.note_read(source, source.ended_run.is_some()));
        let failures = self.reader.catch_up(&target.sources).await?;
        for (source, error) in failures {
            self.report_failure(source, &error).await?;
        }
        Ok(())
    }

    /// Opens the logs that may have more lines. If there is no log yet, or something is wrong,
    /// also notes the workload's state.
    async fn open_logs(&mut self, target: &Target) -> anyhow::Result<()> {
        let is_waiting = (target.sources.is_empty() || target.has_diagnosis) && !target.has_ended;
        for message in target.gaps.iter().chain(is_waiting.then_some(&target.state)) {
            self.note_once(message.clone()).await?;
        }
        for source in &target.sources {
            let is_complete =
                source.ended_run.is_some_and(|run| self.complete.get(&source.origin) == Some(&run));
            if !is_complete && !target.has_ended && self.open.insert(by_name(&source.origin)) {
                self.note_read(source, source.ended_run.is_some());
                let lines = stream::unfold(self.reader.open(source, true), async |mut lines| {
                    let line = timeout(LONGEST_SILENCE, lines.next()).await.ok()??;
                    Some((line.map_or_else(Event::Failed, Event::Line), lines))
                });
                let closed = stream::once(sleep(REOPEN_DELAY)).map(|()| Event::Closed);
                let source = Arc::new(source.clone());
                self.complete.extend(source.ended_run.map(|run| (source.origin.clone(), run)));
                self.events
                    .push(lines.chain(closed).map(move |event| (source.clone(), event)).boxed());
            }
        }
        Ok(())
    }

    async fn take(&mut self, source: &LogSource, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Line(line) => self.reader.pass_on(source, line).await,
            Event::Failed(error) => {
                self.complete.remove(&source.origin);
                self.report_failure(source, &error).await
            }
            Event::Closed => {
                self.open.remove(&by_name(&source.origin));
                Ok(())
            }
        }
    }

    async fn report_failure(&mut self, source: &LogSource, error: &ApiError) -> anyhow::Result<()> {
        self.note_read(source, false);
        match error.code {
            401 | 403 => bail!(failure(source, error)),
            // The container is between two runs, or the pod has gone.
            400 | 404 => {}
            _ => self.note_once(failure(source, error)).await?,
        }
        Ok(())
    }

    fn note_read(&mut self, source: &LogSource, reaches_end: bool) {
        if matches!(source.origin, LogOrigin::Ray { .. }) {
            self.may_lack_end = !reaches_end;
        }
    }

    async fn note_once(&mut self, message: String) -> anyhow::Result<()> {
        if self.printed.insert(message.clone()) {
            self.reader.note(&message).await?;
        }
        Ok(())
    }
}
