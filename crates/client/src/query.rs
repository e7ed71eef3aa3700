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
const LOG_BYTES_READ: i64 = 256 << 10;
const LOG_BYTES_KEPT: usize = 8 << 10;

impl Api {
    /// Runs one query. Queries to Ray's dashboard go through `ray`.
    pub async fn run_query(&self, ray: &RayClient, query: &Query) -> QueryResult {
        let deadline = if matches!(query, Query::Probe { .. }) { PROBE_DEADLINE } else { DEADLINE };
        Ok(within(deadline, self.answer(ray, query)).await?)
    }

    async fn answer(&self, ray: &RayClient, query: &Query) -> Result<Value, ApiError> {
        let (reply, keep) = match query {
            Query::Log { namespace, pod, container, previous, .. } => {
                let params = LogParams {
                    container: Some(container.clone()),
                    previous: *previous,
                    tail_lines: Some(LOG_LINES),
                    limit_bytes: Some(LOG_BYTES_READ),
                    ..LogParams::default()
                };
                let log = successful(
                    self.read(collection(Kind::POD, Some(namespace)).logs(pod, &params)?).await?,
                )?;
                return Ok(plain_output(&log, LOG_BYTES_KEPT).into());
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
            Query::Api { path, keep } => (self.read(get_path(path)?).await?, keep),
            Query::Ray { dashboard, path, keep } => {
                (ray.call(dashboard, Method::GET, path, None).await?, keep)
            }
        };
        project_text(&successful(reply)?, keep).map_err(ApiError::caused_by)
    }

    async fn read(&self, request: Request) -> Result<(StatusCode, Bytes), ApiError> {
        read_bounded(self.send(request).await?).await
    }
}

fn successful((status, body): (StatusCode, Bytes)) -> Result<Bytes, ApiError> {
    if status.is_success() { Ok(body) } else { Err(ApiError::from_reply(status.as_u16(), &body)) }
}
