//! Reads logs before their pods are deleted: the last lines for the RunLog, and all for the bucket.

use std::sync::Arc;
use std::time::Duration;

use client::{ApiError, Bucket, LogWindow};
use futures::future::join_all;
use model::run::{LogRole, RunResult, SavedLog, archive};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use workloads::LogOrigin;
use workloads::runs::{LogRequest, Update};

use super::History;
use super::holds::Hold;
use crate::evidence::Lane;

/// After a crash, a launcher and the other processes print on, and push the cause far up.
const LAST_LINES: i64 = 400;
const BYTES_READ: usize = 256 << 10;
const BYTES_KEPT: usize = 32 << 10;
const BYTES_KEPT_OF_SUCCESS: usize = 8 << 10;
const RAY_DEADLINE: Duration = Duration::from_secs(10);
const UPLOAD_DEADLINE: Duration = Duration::from_secs(600);
const LONGEST_QUEUE: usize = 512;

impl History {
    /// `hold` ends once every log has been read, or opened for its upload.
    pub(super) fn capture(
        self: &Arc<Self>,
        update: &Update,
        requests: Vec<LogRequest>,
        hold: Arc<Hold>,
    ) -> JoinHandle<Vec<SavedLog>> {
        let (history, namespace) = (self.clone(), update.key.namespace.clone());
        if let Some(bucket) = &self.options.bucket {
            for request in &requests {
                let (pod, container) = names(&request.origin);
                let file = archive::log_file(pod, container, request.previous);
                let path = archive::log(&update.key, &update.attempt_id, &file).map(str::to_owned);
                tokio::spawn(self.clone().upload(
                    bucket.clone(),
                    path,
                    request.clone(),
                    hold.clone(),
                ));
            }
        }
        let is_success =
            update.attempt.as_ref().is_some_and(|it| it.result == RunResult::Succeeded);
        let limit = if is_success { BYTES_KEPT_OF_SUCCESS } else { BYTES_KEPT };
        tokio::spawn(async move {
            let wanted = requests.iter().filter(|request| request.role != LogRole::Other);
            let has_copy = requests.iter().any(|request| request.role == LogRole::Leader);
            let ends =
                join_all(wanted.map(|it| history.read_end(&namespace, it, limit, has_copy))).await;
            drop(hold);
            ends.into_iter().flatten().collect()
        })
    }

    async fn read_end(
        &self,
        namespace: &str,
        request: &LogRequest,
        limit: usize,
        has_copy: bool,
    ) -> Option<SavedLog> {
        let _permit = self.shared.gate.enter(Lane::LogEnds, namespace, LONGEST_QUEUE).await?;
        let log = match &request.origin {
            LogOrigin::Container { pod, uid, .. } if self.shared.cache.is_replaced(pod, uid) => {
                Err(ApiError::new(404, "the pod has been replaced"))
            }
            LogOrigin::Container { pod, name, .. } => {
                let window = LogWindow { last_lines: Some(LAST_LINES), ..window(request) };
                self.shared.api.log_end(pod, name, window, BYTES_READ).await
            }
            LogOrigin::Ray { .. } => self.ray_log(&request.origin, !has_copy).await,
        };
        // Pods and heads often go before their logs are read, so that is counted and not logged.
        let log = log.inspect_err(|_| self.shared.metrics.history.note_failure("logs")).ok()?;
        let text = text::log::tail(&log[log.len().saturating_sub(BYTES_READ)..], limit);
        let (pod, container) = names(&request.origin);
        let (pod, container) = (pod.to_owned(), container.to_owned());
        (!text.is_empty()).then_some(SavedLog {
            attempt: 0,
            role: request.role,
            pod,
            container,
            text,
        })
    }

    /// Ray has no way to ask for a part of a log. If the log is too long to read, Ray's message
    /// still has its last lines.
    async fn ray_log(&self, origin: &LogOrigin, may_be_partial: bool) -> Result<Vec<u8>, ApiError> {
        let (LogOrigin::Ray { head, job_id }, ray) = (origin, &self.shared.ray) else {
            return Ok(Vec::new());
        };
        let log = match timeout(RAY_DEADLINE, ray.job_log(head, job_id)).await {
            Ok(Ok(log)) => log,
            _ if may_be_partial => ray.job_message(head, job_id).await?,
            _ => return Err(ApiError::unanswered("Ray has not sent the whole log".to_owned())),
        };
        Ok(log.into_bytes())
    }

    async fn upload(
        self: Arc<Self>,
        bucket: Bucket,
        path: [String; 5],
        request: LogRequest,
        hold: Arc<Hold>,
    ) {
        let (namespace, path) = (&path[1], path.each_ref().map(String::as_str));
        let lane = if request.role == LogRole::Other { Lane::OtherUploads } else { Lane::Uploads };
        if self.shared.gate.backlog(lane, namespace) >= LONGEST_QUEUE {
            return self.note_failure("bucket", namespace, &"too many uploads are waiting");
        }
        let _permit = self.shared.gate.wait(lane, namespace).await;
        let upload = async {
            // A log that cannot be read is gone, which is no fault of the bucket.
            match &request.origin {
                LogOrigin::Container { pod, uid, .. }
                    if self.shared.cache.is_replaced(pod, uid) =>
                {
                    None
                }
                LogOrigin::Container { pod, name, .. } => {
                    let log = self.shared.api.raw_log(pod, name, window(&request), false).await;
                    drop(hold);
                    Some(bucket.upload(&path, log.ok()?).await)
                }
                LogOrigin::Ray { .. } => {
                    let log = self.ray_log(&request.origin, false).await;
                    drop(hold);
                    Some(bucket.put(&path, log.ok()?).await)
                }
            }
        };
        match timeout(UPLOAD_DEADLINE, upload).await {
            Ok(Some(Ok(()))) => {}
            Ok(None) => self.shared.metrics.history.note_failure("logs"),
            Ok(Some(Err(error))) => self.note_failure("bucket", namespace, &error),
            Err(late) => self.note_failure("bucket", namespace, &late),
        }
    }
}

fn window(request: &LogRequest) -> LogWindow {
    LogWindow { previous: request.previous, ..LogWindow::default() }
}

/// The pod and the container.
fn names(origin: &LogOrigin) -> (&str, &str) {
    match origin {
        LogOrigin::Container { pod, name, .. } => (&pod.name, name),
        LogOrigin::Ray { head, .. } => (&head.pod, ""),
    }
}
