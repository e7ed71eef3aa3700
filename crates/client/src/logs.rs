//! Reads logs: whole ones for a person, and their last lines to tell whether a job is at work.

use std::time::Duration;

use diagnose::query::plain_output;
use futures::{Stream, TryStreamExt};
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

impl Api {
    /// Streams a container's log lines, each prefixed with a timestamp and a space. With `follows`,
    /// the stream continues until the container ends.
    pub async fn log(
        &self,
        pod: &Key,
        container: &str,
        since: Option<Time>,
        follows: bool,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, ApiError>> + use<>, ApiError> {
        let params = LogParams {
            container: Some(container.to_owned()),
            timestamps: true,
            follow: follows,
            since_time: since.map(|time| time.timestamp()),
            ..LogParams::default()
        };
        let body =
            within(DEADLINE, self.open(collection_of(pod).logs(&pod.name, &params)?)).await?;
        let reader = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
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
}

impl Api {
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
