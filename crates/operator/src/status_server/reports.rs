//! Checks who sends a report, and stores it in the TrainJob's `status.trainerStatus`.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use client::{Api, ApiError};
use model::kind::{Key, Kind};
use model::names::is_subdomain;
use model::trainer::status::TrainerStatus;
use model::trainer::status_audience;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::limit::RateLimit;

const MOST_BYTES: usize = 64 << 10;
const REPORTS_PER_JOB_SECOND: u32 = 5;
/// Keeps the reports from taking the API server's time away from the reconciles.
const REPORTS_AT_ONCE: usize = 8;

struct Reports {
    api: Api,
    by_job: RateLimit<Key>,
    slots: Semaphore,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    trainer_status: Option<TrainerStatus>,
}

pub fn routes(api: Api) -> Router {
    let by_job = RateLimit::per_second(REPORTS_PER_JOB_SECOND);
    Router::new()
        .route(&format!("/apis/{}", status_audience("{namespace}", "{name}")), post(answer))
        .layer(DefaultBodyLimit::max(MOST_BYTES))
        .with_state(Arc::new(Reports { api, by_job, slots: Semaphore::new(REPORTS_AT_ONCE) }))
}

/// Answers as the API server does: with the report, or with a `Status`.
async fn answer(
    State(reports): State<Arc<Reports>>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> impl IntoResponse {
    let authorization = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    let token = authorization.and_then(|it| it.strip_prefix("Bearer ")).unwrap_or_default();
    let job = Key::new(Kind::TRAIN_JOB, &namespace, &name);
    let (code, reply) = match reports.store(job, token.trim(), &body).await {
        Ok(stored) => (200, json!({"trainerStatus": stored})),
        Err(ApiError { code, message, .. }) => {
            let code = if code < 400 { 503 } else { code };
            (code, json!({"status": "Failure", "code": code, "message": message}))
        }
    };
    let code = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (code, [(header::CONTENT_TYPE, "application/json")], reply.to_string())
}

impl Reports {
    async fn store(&self, job: Key, token: &str, body: &[u8]) -> Result<Value, ApiError> {
        let _slot = self.slots.acquire().await;
        if !self.may_report(&job, token).await? {
            let why =
                "the token is not for this TrainJob; send the one in KUBEFLOW_TRAINER_SERVER_TOKEN";
            return Err(ApiError::new(403, why));
        }
        let report: Report = serde_json::from_slice(body)
            .map_err(|error| ApiError::new(422, format!("the report cannot be read: {error}")))?;
        let Some(status) = report.trainer_status else { return Ok(Value::Null) };
        if !self.by_job.allows(job.clone()) {
            let why = format!(
                "a job may report {REPORTS_PER_JOB_SECOND} times a second; let one rank report"
            );
            return Err(ApiError::new(429, why));
        }
        // A report replaces the last one, so the fields that it lacks are set to null.
        let (status, mut fields) = (json!(status), json!({}));
        for field in TrainerStatus::FIELDS {
            fields[field] = status[field].clone();
        }
        self.api.merge_patch_status(&job, &json!({"status": {"trainerStatus": fields}})).await?;
        Ok(status)
    }

    /// Any pod can ask for a token with any audience, so its namespace must be the job's too.
    async fn may_report(
        &self,
        Key { namespace, name, .. }: &Key,
        token: &str,
    ) -> Result<bool, ApiError> {
        if token.is_empty() || !is_subdomain(namespace) || !is_subdomain(name) {
            return Ok(false);
        }
        let user = self.api.user_of(token, &status_audience(namespace, name)).await?;
        Ok(user.is_some_and(|it| it.starts_with(&format!("system:serviceaccount:{namespace}:"))))
    }
}
