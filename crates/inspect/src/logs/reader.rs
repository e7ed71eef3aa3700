//! Opens logs after the last line that was passed on, and passes on their lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::anyhow;
use client::{Api, ApiError, LogWindow, RayClient};
use futures::future::{join_all, ready};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use jiff::Timestamp;
use tokio::sync::mpsc;
use workloads::{LogOrigin, LogSource};

use super::Output;
use super::line::{Cursor, Line};

pub type Lines = BoxStream<'static, Result<Line, ApiError>>;

pub struct Reader {
    api: Api,
    ray: RayClient,
    last_lines: Option<i64>,
    cursors: BTreeMap<LogOrigin, Cursor>,
    output: mpsc::Sender<Output>,
}

/// A log is requested by its pod's name, so the reply may come from that pod's successor.
pub fn by_name(origin: &LogOrigin) -> LogOrigin {
    let mut origin = origin.clone();
    if let LogOrigin::Container { uid, .. } = &mut origin {
        uid.clear();
    }
    origin
}

impl Reader {
    pub fn new(api: Api, last_lines: Option<i64>, output: mpsc::Sender<Output>) -> Reader {
        let ray = RayClient::via_api_proxy(api.clone());
        Reader { api, ray, last_lines, cursors: BTreeMap::new(), output }
    }

    /// The lines that have not been passed on yet. Ray's job log is read once, even with `follows`.
    pub fn open(&self, source: &LogSource, follows: bool) -> Lines {
        let cursor = self.cursors.get(&by_name(&source.origin)).copied();
        let lines = match source.origin.clone() {
            LogOrigin::Container { pod, name, .. } => {
                let (api, mut time) = (self.api.clone(), Timestamp::default());
                let (since, last_lines) =
                    (cursor.map(|it| it.time.into()), self.last_lines.filter(|_| cursor.is_none()));
                let window = LogWindow { since, last_lines, follows, previous: false };
                let raw = async move { api.log(&pod, &name, window).await }.try_flatten_stream();
                // A line that a closed connection has cut short arrives whole with the next one.
                let is_complete = source.ended_run.is_some() || !follows;
                let raw =
                    raw.try_filter(move |raw| ready(is_complete || client::is_whole_line(raw)));
                let stamped = move |raw: Vec<u8>| {
                    let line = Line::stamped(&raw, time);
                    time = line.time;
                    line
                };
                raw.map_ok(stamped).boxed()
            }
            LogOrigin::Ray { head, job_id } => {
                let (ray, is_complete) = (self.ray.clone(), source.ended_run.is_some());
                let log = async move { ray.job_log(&head, &job_id).await };
                log.map_ok(move |log| stream::iter(whole_lines(&log, is_complete)).map(Ok))
                    .try_flatten_stream()
                    .boxed()
            }
        };
        let mut cursor = cursor.unwrap_or_default();
        lines.try_skip_while(move |line| ready(Ok(cursor.has_passed(line)))).boxed()
    }

    /// Passes on the existing lines, merged by timestamp. Returns the logs that failed, with their
    /// errors.
    pub async fn catch_up<'a>(
        &mut self,
        sources: &'a [LogSource],
    ) -> anyhow::Result<Vec<(&'a LogSource, ApiError)>> {
        let mut logs: Vec<_> = sources.iter().map(|source| self.open(source, false)).collect();
        let mut arrived: Vec<_> =
            join_all(logs.iter_mut().map(|log| log.next())).await.into_iter().enumerate().collect();
        let (mut firsts, mut failures) = (BinaryHeap::new(), Vec::new());
        loop {
            for (index, next) in arrived.drain(..) {
                match next {
                    Some(Ok(line)) => firsts.push(Reverse((line.time, index, line.text))),
                    Some(Err(error)) => failures.push((&sources[index], error)),
                    None => {}
                }
            }
            let Some(Reverse((time, index, text))) = firsts.pop() else { return Ok(failures) };
            self.pass_on(&sources[index], Line { time, text }).await?;
            arrived.push((index, logs[index].next().await));
        }
    }

    pub async fn pass_on(&mut self, source: &LogSource, line: Line) -> anyhow::Result<()> {
        self.cursors.entry(by_name(&source.origin)).or_default().advance(&line);
        self.send(Output::Line { label: source.label.clone(), line }).await
    }

    pub async fn note(&self, note: &str) -> anyhow::Result<()> {
        self.send(Output::Note(note.to_owned())).await
    }

    async fn send(&self, output: Output) -> anyhow::Result<()> {
        self.output.send(output).await.map_err(|_| anyhow!("nothing reads the log any more"))
    }
}

/// Splits a log into lines. An unterminated last line is held back unless the log is complete.
fn whole_lines(log: &str, is_complete: bool) -> Vec<Line> {
    let lines = log
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n').or(is_complete.then_some(line)));
    lines.map(|text| Line { time: Timestamp::default(), text: text.into() }).collect()
}
