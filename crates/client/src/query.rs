//! Runs the queries of the diagnosis rules. Each is one request, bounded in size and time.

use std::time::Duration;

use bytes::Bytes;
use diagnose::query::{Query, QueryResult, plain_output};
use http::{Method, StatusCode};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use kube::api::LogParams;
use model::kind::Kind;
use serde_json::Value;
use text::projection::project_text;

use crate::api::{Api, Request, collection, get_path, within};
use crate::error::ApiError;
use crate::ray::{RayClient, read_bounded};

const DEADLINE: Duration = Duration::from_secs(5);
/// Longer than `DEADLINE`, because each check in a probe script may run into its own timeout.
const PROBE_DEADLINE: Duration = Duration::from_secs(40);
const LOG_LINES: i64 = 60;
/// After a crash, a launcher and the ranks that lost a peer print on, and push the cause far up.
const CRASH_LOG_LINES: i64 = 400;
const LOG_BYTES_READ: i64 = 512 << 10;
const LOG_BYTES_KEPT: usize = 8 << 10;
const CRASH_LOG_BYTES_KEPT: usize = 48 << 10;
const RAY_TEXT_KEPT: usize = 32 << 10;

impl Api {
    /// Runs one query. Queries to Ray's dashboard go through `ray`.
    pub async fn run_query(&self, ray: &RayClient, query: &Query) -> QueryResult {
        let deadline = if matches!(query, Query::Probe { .. }) { PROBE_DEADLINE } else { DEADLINE };
        Ok(within(deadline, self.answer(ray, query)).await?)
    }

    async fn answer(&self, ray: &RayClient, query: &Query) -> Result<Value, ApiError> {
        let (reply, keep) = match query {
            Query::Log { namespace, pod, container, previous, has_ended, .. } => {
                let (lines, kept) = match *previous || *has_ended {
                    true => (CRASH_LOG_LINES, CRASH_LOG_BYTES_KEPT),
                    false => (LOG_LINES, LOG_BYTES_KEPT),
                };
                let params = LogParams {
                    container: Some(container.clone()),
                    previous: *previous,
                    tail_lines: Some(lines),
                    limit_bytes: Some(LOG_BYTES_READ),
                    ..LogParams::default()
                };
                let log = successful(
                    self.read(collection(Kind::POD, Some(namespace)).logs(pod, &params)?).await?,
                )?;
                return Ok(tail(&log, kept));
            }
            Query::Access { user, verb, group, resource, namespace } => {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                let action = ResourceAttributes {
                    verb: Some(verb.clone()),
                    group: Some(group.clone()),
                    resource: Some(resource.to_owned()),
                    subresource: Some(subresource.to_owned()),
                    namespace: Some(namespace.clone()),
                    ..ResourceAttributes::default()
                };
                return self.is_allowed(user, &action).await.map(Value::from);
            }
            Query::Probe { namespace, pod, container, script } => {
                // With -p, bash does not run the image's BASH_ENV.
                let output =
                    self.output_of(namespace, pod, container, &["bash", "-pc", script]).await?;
                return Ok(plain_output(&output, LOG_BYTES_KEPT).into());
            }
            Query::Api { path, keep, .. } => (self.read(get_path(path)?).await?, keep),
            Query::Ray { dashboard, path, keep } => {
                let reply = ray.call(dashboard, Method::GET, path, None).await?;
                if keep.is_empty() {
                    return Ok(tail(&successful(reply)?, RAY_TEXT_KEPT));
                }
                (reply, keep)
            }
        };
        project_text(&successful(reply)?, keep).map_err(ApiError::caused_by)
    }

    async fn read(&self, request: Request) -> Result<(StatusCode, Bytes), ApiError> {
        read_bounded(self.send(request).await?).await
    }
}

fn tail(log: &[u8], limit: usize) -> Value {
    plain_output(last_lines(log, limit), limit).into()
}

/// As many whole lines as fit in `limit` bytes, or the whole log if its last line does not.
fn last_lines(log: &[u8], limit: usize) -> &[u8] {
    let start = log.len().saturating_sub(limit);
    let line_end = log[start..].trim_ascii_end().iter().position(|byte| *byte == b'\n');
    line_end.filter(|_| start > 0).map_or(log, |end| &log[start + end + 1..])
}

fn successful((status, body): (StatusCode, Bytes)) -> Result<Bytes, ApiError> {
    if status.is_success() { Ok(body) } else { Err(ApiError::from_reply(status.as_u16(), &body)) }
}
