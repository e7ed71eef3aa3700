//! Reads the lines of one watch request, and detects a dead connection.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::api::{Api, DEADLINE, within};
use crate::{ApiError, ListQuery};

/// The `timeoutSeconds` of each watch request. A quiet kind gets no bookmarks, so the server ending
/// the request is the only sure sign that the connection is alive. Unlike a TCP keep-alive, that
/// signal passes through every proxy.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that stays silent for this long after the request's timeout is treated as dead.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// One watch request.
pub struct WatchStream {
    lines: BoxStream<'static, Result<String, ApiError>>,
    /// When the server is due to end the request.
    ends_at: Instant,
}

impl WatchStream {
    pub async fn open(
        api: &Api,
        query: &ListQuery,
        version: &str,
    ) -> Result<WatchStream, ApiError> {
        let body = within(DEADLINE, api.open(query.watch(version, REQUEST_TIMEOUT)?)).await?;
        let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let lines = FramedRead::new(bytes, LinesCodec::new()).map_err(ApiError::caused_by).boxed();
        Ok(WatchStream { lines, ends_at: Instant::now() + REQUEST_TIMEOUT })
    }

    /// `None` if the server has ended the request on time. Safe to cancel.
    pub async fn next_line(&mut self) -> Result<Option<String>, ApiError> {
        let deadline = self.ends_at.max(Instant::now()) + SILENCE_LIMIT;
        let line = timeout_at(deadline, self.lines.next()).await;
        let line =
            line.map_err(|_| ApiError::new(408, "the watch sent nothing before its deadline"))?;
        // A stream that ends well before or after its timeout may mean that the server restarted.
        let now = Instant::now();
        let is_on_time = now.max(self.ends_at) - now.min(self.ends_at) <= REQUEST_TIMEOUT / 10;
        match line {
            None if !is_on_time => Err(ApiError::unanswered("the connection was closed")),
            line => line.transpose(),
        }
    }
}
