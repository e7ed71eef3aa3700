//! Reads logs: whole ones for a person, and their last lines to tell whether a job is at work.

use std::time::Duration;

use bytes::Bytes;
use diagnose::query::plain_output;
use futures::{Stream, StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::api::LogParams;
use model::kind::{Key, Kind};
use model::ray::dashboard::{Dashboard, job_path};
use model::stall::LogRead;
use model::time::Time;
use model::view::Pod;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

use crate::api::{Api, collection, collection_of, within};
use crate::error::ApiError;
use crate::ray::RayClient;

/// The timeout for a reply to start.
const DEADLINE: Duration = Duration::from_secs(30);
const TAIL_DEADLINE: Duration = Duration::from_secs(5);
/// A longer line is split into pieces of this size.
const LINE_LIMIT: u64 = 1 << 20;

/// False for the last item of [`Api::log`] if the stream ended in the middle of a line.
pub fn is_whole_line(line: &[u8]) -> bool {
    line.ends_with(b"\n") || line.len() as u64 == LINE_LIMIT
}

/// The part of a container's log to read. The default is all of its current run.
#[derive(Clone, Copy, Default)]
pub struct LogWindow {
    pub since: Option<Time>,
    pub last_lines: Option<i64>,
    /// Whether to read the run before the current one.
    pub previous: bool,
    /// Whether the stream continues until the container ends.
    pub follows: bool,
}

impl Api {
    /// Streams a container's log as it was written. Returns once the kubelet has opened the log,
    /// which then outlives the pod.
    pub async fn raw_log(
        &self,
        pod: &Key,
        container: &str,
        window: LogWindow,
        timestamps: bool,
    ) -> Result<impl Stream<Item = Result<Bytes, ApiError>> + use<>, ApiError> {
        let params = LogParams {
            container: Some(container.to_owned()),
            timestamps,
            follow: window.follows,
            previous: window.previous,
            since_time: window.since.map(|time| time.timestamp()),
            tail_lines: window.last_lines,
            ..LogParams::default()
        };
        let body =
            within(DEADLINE, self.open(collection_of(pod).logs(&pod.name, &params)?)).await?;
        // The kubelet reports a log that it cannot open in the body of a successful reply.
        let check = |(index, chunk): (usize, Result<Bytes, ApiError>)| match chunk? {
            first if index == 0 && first.starts_with(b"unable to retrieve container logs for ") => {
                Err(ApiError::new(404, "the container has been removed"))
            }
            chunk => Ok(chunk),
        };
        Ok(body.into_data_stream().map_err(ApiError::caused_by).enumerate().map(check))
    }

    /// The last `bytes` of a log. The server's own limit would keep the first ones.
    pub async fn log_end(
        &self,
        pod: &Key,
        container: &str,
        window: LogWindow,
        bytes: usize,
    ) -> Result<Vec<u8>, ApiError> {
        let keep_end = async |mut end: Vec<u8>, chunk: Bytes| {
            end.extend_from_slice(&chunk);
            end.drain(..end.len().saturating_sub(bytes));
            Ok(end)
        };
        let read = async {
            self.raw_log(pod, container, window, false).await?.try_fold(Vec::new(), keep_end).await
        };
        within(2 * TAIL_DEADLINE, read).await
    }

    /// Streams a container's log lines, each prefixed with a timestamp and a space.
    pub async fn log(
        &self,
        pod: &Key,
        container: &str,
        window: LogWindow,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, ApiError>> + use<>, ApiError> {
        let chunks = self.raw_log(pod, container, window, true).await?;
        let reader = StreamReader::new(chunks.map_err(std::io::Error::other));
        Ok(futures::stream::try_unfold(reader, |mut reader| async move {
            let mut line = Vec::new();
            (&mut reader)
                .take(LINE_LIMIT)
                .read_until(b'\n', &mut line)
                .await
                .map_err(ApiError::caused_by)?;
            Ok((!line.is_empty()).then_some((line, reader)))
        }))
    }

    /// When the lines that `read` asks for were printed.
    pub async fn log_times(&self, read: &LogRead) -> Result<Vec<Time>, ApiError> {
        let params = LogParams {
            timestamps: true,
            tail_lines: Some(read.lines),
            limit_bytes: Some(read.bytes),
            since_time: Some(read.since.timestamp()),
            ..LogParams::default()
        };
        let tail = self.tail(&read.pod, params).await?;
        let time = |line: &str| line.split_once(' ')?.0.parse::<Timestamp>().ok();
        let times: Vec<Time> = tail.lines().filter_map(time).map(Time::from).collect();
        // The kubelet reports a log that it cannot open in the body of a successful reply.
        if times.is_empty() && !tail.is_empty() {
            Err(ApiError::unanswered(tail))
        } else {
            Ok(times)
        }
    }

    /// A progress bar rewrites its line, so this is the text after the last carriage return.
    pub(crate) async fn last_line(&self, pod: &Pod) -> Result<String, ApiError> {
        let params =
            LogParams { tail_lines: Some(3), limit_bytes: Some(64 << 10), ..LogParams::default() };
        let tail = self.tail(pod, params).await?;
        let line = tail.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty());
        Ok(plain_output(line.unwrap_or_default().as_bytes(), text::QUOTE_LIMIT))
    }

    async fn tail(&self, pod: &Pod, params: LogParams) -> Result<String, ApiError> {
        let container = pod.containers.first().map(|main| main.name.to_string());
        let request = collection(Kind::POD, Some(&pod.meta.namespace))
            .logs(&pod.meta.name, &LogParams { container, ..params })?;
        Ok(String::from_utf8_lossy(&within(TAIL_DEADLINE, self.call(request)).await?).into_owned())
    }
}

impl RayClient {
    /// What Ray says of a job. For a failed job, that includes the last lines of its log.
    pub async fn job_message(&self, head: &Dashboard, job_id: &str) -> Result<String, ApiError> {
        let job = self.read(head, &job_path(job_id), &["message"]).await?;
        Ok(job["message"].as_str().unwrap_or_default().to_owned())
    }

    /// All that a job's driver has written so far.
    pub async fn job_log(&self, head: &Dashboard, job_id: &str) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Reply {
            logs: String,
        }
        let path = job_path(job_id) + "/logs";
        let (status, body) = within(DEADLINE, self.call(head, Method::GET, &path, None)).await?;
        if !status.is_success() {
            return Err(ApiError::from_reply(status.as_u16(), &body));
        }
        serde_json::from_slice(&body).map(|reply: Reply| reply.logs).map_err(ApiError::caused_by)
    }
}
