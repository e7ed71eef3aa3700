//! Prints lines as they come, from pods that start, restart and go, until the workload ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use client::{Api, ApiError};
use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use model::kind::Key;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout_at};

use super::line::Line;
use super::reader::Reader;
use super::{Target, failure};
use inspect::Live;
use workloads::{LogOrigin, LogSource};

/// How often the workload is looked at anew, at most.
const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
/// Before a log is opened again.
const REOPEN_DELAY: Duration = Duration::from_secs(1);
/// How long the last lines may take after the end. Some ranks, such as parameter servers, never
/// close their logs.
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
    /// The run of each container whose log was opened after its end, and so need not be opened
    /// again.
    complete: BTreeMap<LogOrigin, u32>,
    printed: BTreeSet<String>,
    /// Ray's log is polled, and goes with its head.
    may_lack_end: bool,
}

pub async fn until_it_ends(api: &Api, mut live: Live, key: &Key) -> anyhow::Result<()> {
    let mut target = Target::of(&live, key);
    let (events, open, complete, printed) = Default::default();
    let mut follower = Follower {
        reader: Reader::new(api.clone()),
        events,
        open,
        complete,
        printed,
        may_lack_end: false,
    };
    follower.catch_up(&target).await?;

    let (mut refreshes, mut is_stale) = (interval(REFRESH_INTERVAL), false);
    refreshes.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !target.has_ended {
        tokio::select! {
            Some((source, event)) = follower.events.next() => follower.take(&source, event)?,
            () = live.changed() => is_stale = true,
            _ = refreshes.tick() => {
                if std::mem::take(&mut is_stale) {
                    target = Target::of(&live, key);
                }
                follower.open_logs(&target);
            }
        }
    }

    let deadline = Instant::now() + DRAIN_TIMEOUT;
    while let Ok(Some((source, event))) = timeout_at(deadline, follower.events.next()).await {
        follower.take(&source, event)?;
    }
    // The watch of pods may lag behind that of the workload, and so lack a pod that ran only
    // briefly.
    let target = Live::of_one(api, key).await.map_or(target, |last| Target::of(&last, key));
    follower.catch_up(&target).await?;
    if follower.may_lack_end {
        eprintln!(
            "the end of the log may be missing, since its head has gone; ttlSecondsAfterFinished keeps a head"
        );
    }
    eprintln!("{}", target.state);
    Ok(())
}

impl Follower {
    async fn catch_up(&mut self, target: &Target) -> anyhow::Result<()> {
        target.sources.iter().for_each(|source| self.note_read(source, source.ended_run.is_some()));
        let failures = self.reader.catch_up(&target.sources).await?;
        failures.into_iter().try_for_each(|(source, error)| self.report_failure(source, &error))
    }

    /// Opens the logs that have more to give, and says why if there is none.
    fn open_logs(&mut self, target: &Target) {
        let is_waiting = target.sources.is_empty() && !target.has_ended;
        for message in target.gaps.iter().chain(is_waiting.then_some(&target.state)) {
            self.print_once(message.clone());
        }
        for source in &target.sources {
            let is_complete =
                source.ended_run.is_some_and(|run| self.complete.get(&source.origin) == Some(&run));
            if !is_complete && !target.has_ended && self.open.insert(source.origin.clone()) {
                self.note_read(source, source.ended_run.is_some());
                let lines = self
                    .reader
                    .open(source, true)
                    .map(|line| line.map_or_else(Event::Failed, Event::Line));
                let closed = stream::once(sleep(REOPEN_DELAY)).map(|()| Event::Closed);
                let source = Arc::new(source.clone());
                self.complete.extend(source.ended_run.map(|run| (source.origin.clone(), run)));
                self.events
                    .push(lines.chain(closed).map(move |event| (source.clone(), event)).boxed());
            }
        }
    }

    fn take(&mut self, source: &LogSource, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Line(line) => self.reader.print(source, &line),
            Event::Failed(error) => {
                self.complete.remove(&source.origin);
                self.report_failure(source, &error)
            }
            Event::Closed => {
                self.open.remove(&source.origin);
                Ok(())
            }
        }
    }

    fn report_failure(&mut self, source: &LogSource, error: &ApiError) -> anyhow::Result<()> {
        self.note_read(source, false);
        match error.code {
            401 | 403 => bail!(failure(source, error)),
            // The container is between two runs, or the pod has gone.
            400 | 404 => {}
            _ => self.print_once(failure(source, error)),
        }
        Ok(())
    }

    fn note_read(&mut self, source: &LogSource, reaches_end: bool) {
        if matches!(source.origin, LogOrigin::Ray { .. }) {
            self.may_lack_end = !reaches_end;
        }
    }

    fn print_once(&mut self, message: String) {
        if self.printed.insert(message.clone()) {
            eprintln!("{message}");
        }
    }
}
