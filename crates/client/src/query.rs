//! Answers the rules' inquiries. Each costs one request, of bounded size and time.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use diagnose::query::{QueryResult, Query, plain_output};
use model::kind::Kind;
use text::projection::project_text;
use serde_json::{Value, json};

use crate::api::{Api, Body, collection_path, escaped, within};
use crate::error::ApiError;
use crate::ray::{RayClient, read_bounded};

const DEADLINE: Duration = Duration::from_secs(5);
/// A probe waits out a time-out for each thing that it tries.
const PROBE_DEADLINE: Duration = Duration::from_secs(40);
const LOG_LINES: u32 = 60;
/// What is read of those lines, and what is kept.
const LOG_BYTES: (usize, usize) = (256 << 10, 8 << 10);

impl Api {
    /// Inquiries of Ray go through `ray`.
    pub async fn run_query(&self, ray: &RayClient, query: &Query) -> QueryResult {
        let deadline = if matches!(query, Query::Probe { .. }) { PROBE_DEADLINE } else { DEADLINE };
        Ok(within(deadline, self.answer(ray, query)).await?)
    }

    async fn answer(&self, ray: &RayClient, query: &Query) -> Result<Value, ApiError> {
        let (reply, keep) = match query {
            Query::Log { namespace, pod, container, previous, .. } => {
                let (pods, pod, container) =
                    (collection_path(Kind::POD, Some(namespace)), escaped(pod), escaped(container));
                let bounds = format!("tailLines={LOG_LINES}&limitBytes={}", LOG_BYTES.0);
                let path = format!("{pods}/{pod}/log?container={container}&previous={previous}&{bounds}");
                let log = successful(self.read(&path).await?)?;
                return Ok(plain_output(&log, LOG_BYTES.1).into());
            }
            Query::Access { user, verb, group, resource, namespace } => {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                let action = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
                return self.is_allowed(user, action).await;
            }
            Query::Probe { namespace, pod, container, script } => {
                // With -p, bash does not run the image's BASH_ENV.
                let output = self.output_of(namespace, pod, container, &["bash", "-pc", script]).await?;
                return Ok(plain_output(&output, LOG_BYTES.1).into());
            }
            Query::Api { path, keep } => (self.read(path).await?, keep),
            Query::Ray { dashboard, path, keep } => (ray.call(dashboard, Method::GET, path, Body::None).await?, keep),
        };
        project_text(&successful(reply)?, keep).map_err(ApiError::caused_by)
    }

    async fn is_allowed(&self, user: &str, action: Value) -> Result<Value, ApiError> {
        let namespace = user.split(':').nth(2).unwrap_or_default();
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let review = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": action}});
        let reply = self.call(Method::POST, "/apis/authorization.k8s.io/v1/subjectaccessreviews", Body::Json(&review));
        let review: Value = serde_json::from_slice(&reply.await?).map_err(ApiError::caused_by)?;
        Ok((review["status"]["allowed"] == true).into())
    }

    async fn read(&self, path: &str) -> Result<(StatusCode, Bytes), ApiError> {
        read_bounded(self.send(Method::GET, path, Body::None).await?).await
    }
}

fn successful((status, body): (StatusCode, Bytes)) -> Result<Bytes, ApiError> {
    if status.is_success() { Ok(body) } else { Err(ApiError::from_reply(status.as_u16(), &body)) }
}
