//! Whole logs, for a person to read.

use std::time::Duration;

use futures::{Stream, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use kube::api::LogParams;
use model::kind::Key;
use model::ray::dashboard::{Dashboard, job_path};
use model::time::Time;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

use crate::api::{Api, collection_of, within};
use crate::error::ApiError;
use crate::ray::RayClient;

/// The timeout for a reply to start.
const DEADLINE: Duration = Duration::from_secs(30);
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
