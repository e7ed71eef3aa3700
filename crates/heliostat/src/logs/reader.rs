//! Opens logs after the last printed line, and prints their lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::{IsTerminal, Write, stdout};

use anyhow::Context;
use client::{Api, ApiError, RayClient};
use futures::future::{join_all, ready};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use jiff::Timestamp;

use super::line::{Cursor, Line};
use workloads::{LogOrigin, LogSource};

pub type Lines = BoxStream<'static, Result<Line, ApiError>>;

pub struct Reader {
    api: Api,
    ray: RayClient,
    cursors: BTreeMap<LogOrigin, Cursor>,
    is_terminal: bool,
}

impl Reader {
    pub fn new(api: Api) -> Reader {
        let ray = RayClient::via_api_proxy(api.clone());
        Reader { api, ray, cursors: BTreeMap::new(), is_terminal: stdout().is_terminal() }
    }

    /// The lines that have not been printed yet. Ray's job log is read once, even with `follows`.
    pub fn open(&self, source: &LogSource, follows: bool) -> Lines {
        let cursor = self.cursors.get(&source.origin).copied();
        let lines = match source.origin.clone() {
            LogOrigin::Container { pod, name, .. } => {
                let (api, since, mut time) =
                    (self.api.clone(), cursor.map(|it| it.time.into()), Timestamp::default());
                let raw =
                    async move { api.log(&pod, &name, since, follows).await }.try_flatten_stream();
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

    /// Prints the existing lines, merged by timestamp. Returns the logs that failed, with their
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
            self.print(&sources[index], &Line { time, text })?;
            arrived.push((index, logs[index].next().await));
        }
    }

    pub fn print(&mut self, source: &LogSource, line: &Line) -> anyhow::Result<()> {
        self.cursors.entry(source.origin.clone()).or_default().advance(line);
        let prefix = source.label.as_ref().map(|label| format!("[{label}] ")).unwrap_or_default();
        let plain = self.is_terminal.then(|| line.for_terminal());
        let text = plain.as_ref().map_or(&*line.text, String::as_bytes);
        stdout()
            .write_all(&[prefix.as_bytes(), text, b"\n"].concat())
            .context("cannot write the output")
    }
}

/// Splits a log into lines. An unterminated last line is held back unless the log is complete.
fn whole_lines(log: &str, is_complete: bool) -> Vec<Line> {
    let lines = log
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n').or(is_complete.then_some(line)));
    lines.map(|text| Line { time: Timestamp::default(), text: text.into() }).collect()
}
