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
use super::sources::{Origin, Source};
use super::{Sight, failure};
use crate::survey::Live;

/// How often the workload is looked at anew, at most.
const LOOK: Duration = Duration::from_millis(250);
/// Before a log is opened again.
const PAUSE: Duration = Duration::from_secs(1);
/// How long the last lines may take after the end. Some ranks, such as parameter servers, never close their logs.
const LAST_WORDS: Duration = Duration::from_secs(3);

enum Event {
    Line(Line),
    Failed(ApiError),
    Closed,
}

struct Follower {
    reader: Reader,
    events: SelectAll<BoxStream<'static, (Arc<Source>, Event)>>,
    open: BTreeSet<Origin>,
    /// The run of each container whose log was opened after its end, and so need not be opened again.
    complete: BTreeMap<Origin, u32>,
    said: BTreeSet<String>,
    /// Ray's log is polled, and goes with its head.
    may_lack_end: bool,
}

pub async fn until_it_ends(api: &Api, mut live: Live, key: &Key) -> anyhow::Result<()> {
    let mut sight = Sight::of(&live, key);
    let (events, open, complete, said) = Default::default();
    let mut follower = Follower { reader: Reader::new(api.clone()), events, open, complete, said, may_lack_end: false };
    follower.catch_up(&sight).await?;

    let (mut looks, mut is_stale) = (interval(LOOK), false);
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !sight.has_ended {
        tokio::select! {
            Some((source, event)) = follower.events.next() => follower.take(&source, event)?,
            () = live.changed() => is_stale = true,
            _ = looks.tick() => {
                if std::mem::take(&mut is_stale) {
                    sight = Sight::of(&live, key);
                }
                follower.attend(&sight);
            }
        }
    }

    let deadline = Instant::now() + LAST_WORDS;
    while let Ok(Some((source, event))) = timeout_at(deadline, follower.events.next()).await {
        follower.take(&source, event)?;
    }
    // The watch of pods may lag behind that of the workload, and so lack a pod that ran only briefly.
    let sight = Live::of_one(api, key).await.map_or(sight, |last| Sight::of(&last, key));
    follower.catch_up(&sight).await?;
    if follower.may_lack_end {
        eprintln!("the end of the log may be missing, since its head has gone; ttlSecondsAfterFinished keeps a head");
    }
    eprintln!("{}", sight.standing);
    Ok(())
}

impl Follower {
    async fn catch_up(&mut self, sight: &Sight) -> anyhow::Result<()> {
        sight.sources.iter().for_each(|source| self.note_read(source, source.ended_run.is_some()));
        let failures = self.reader.catch_up(&sight.sources).await?;
        failures.into_iter().try_for_each(|(source, error)| self.complain(source, &error))
    }

    /// Opens the logs that have more to give, and says why if there is none.
    fn attend(&mut self, sight: &Sight) {
        let is_waiting = sight.sources.is_empty() && !sight.has_ended;
        for notice in sight.gaps.iter().chain(is_waiting.then_some(&sight.standing)) {
            self.say_once(notice.clone());
        }
        for source in &sight.sources {
            let is_complete = source.ended_run.is_some_and(|run| self.complete.get(&source.origin) == Some(&run));
            if !is_complete && !sight.has_ended && self.open.insert(source.origin.clone()) {
                self.note_read(source, source.ended_run.is_some());
                let lines = self.reader.open(source, true).map(|line| line.map_or_else(Event::Failed, Event::Line));
                let closed = stream::once(sleep(PAUSE)).map(|()| Event::Closed);
                let source = Arc::new(source.clone());
                self.complete.extend(source.ended_run.map(|run| (source.origin.clone(), run)));
                self.events.push(lines.chain(closed).map(move |event| (source.clone(), event)).boxed());
            }
        }
    }

    fn take(&mut self, source: &Source, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Line(line) => self.reader.print(source, &line),
            Event::Failed(error) => {
                self.complete.remove(&source.origin);
                self.complain(source, &error)
            }
            Event::Closed => {
                self.open.remove(&source.origin);
                Ok(())
            }
        }
    }

    fn complain(&mut self, source: &Source, error: &ApiError) -> anyhow::Result<()> {
        self.note_read(source, false);
        match error.code {
            401 | 403 => bail!(failure(source, error)),
            // The container is between two runs, or the pod has gone.
            400 | 404 => {}
            _ => self.say_once(failure(source, error)),
        }
        Ok(())
    }

    fn note_read(&mut self, source: &Source, reaches_end: bool) {
        if matches!(source.origin, Origin::Ray { .. }) {
            self.may_lack_end = !reaches_end;
        }
    }

    fn say_once(&mut self, notice: String) {
        if self.said.insert(notice.clone()) {
            eprintln!("{notice}");
        }
    }
}
