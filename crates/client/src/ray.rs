//! Ray's HTTP API. A head runs its user's code, so nothing that it sends is trusted.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use http::{Method, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use model::kind::Kind;
use model::ray::dashboard::{Call, Dashboard, Reply, Request, job_path};
use serde_json::Value;
use text::projection::project_text;

use crate::api::{Api, collection, within};
use crate::error::{ApiError, with_causes};
use crate::objects::encode;
use crate::tokens::Tokens;

const DEADLINE: Duration = Duration::from_secs(5);
/// A submission waits for the head's agent to take the job.
const SUBMIT_DEADLINE: Duration = Duration::from_secs(30);
/// Used instead of `Authorization`, which the API server's proxy consumes.
const TOKEN_HEADER: &str = "x-ray-authorization";
const REPLY_LIMIT: usize = 4 << 20;

/// Follows no redirect, and uses neither DNS nor a proxy from the environment.
#[derive(Clone)]
pub struct RayClient {
    api: Api,
    /// The client for pod IPs. If `None`, calls go through the API server's proxy.
    direct: Option<Client<HttpConnector, Full<Bytes>>>,
    tokens: Arc<Tokens>,
}

impl RayClient {
    pub fn by_pod_address(api: Api) -> RayClient {
        // Keep no idle connections, so that none is left open to a deleted head.
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
        RayClient { direct: Some(client), ..RayClient::via_api_proxy(api) }
    }

    pub fn via_api_proxy(api: Api) -> RayClient {
        RayClient { api, direct: None, tokens: Arc::default() }
    }

    pub async fn execute(&self, call: &Call) -> Reply {
        let reply = match &call.request {
            Request::Status { .. } => self.job(call).await,
            Request::Session { .. } => self.job_or_session(call).await,
            Request::Submit { body, session } => self.submit(call, body, session.as_deref()).await,
            Request::Stop => self.stop(call).await,
            Request::Read(reads) => try_join_all(
                reads.iter().map(|(path, keep)| self.read(&call.dashboard, path, keep)),
            )
            .await
            .map(Reply::Read),
            Request::Put { path, body } => self.put(&call.dashboard, path, body).await,
        };
        reply.unwrap_or_else(|error| Reply::Unreachable(error.message))
    }

    async fn job(&self, call: &Call) -> Result<Reply, ApiError> {
        let path = job_path(&call.job_id);
        let (status, body) =
            within(DEADLINE, self.call(&call.dashboard, Method::GET, &path, None)).await?;
        match status {
            StatusCode::OK => {
                serde_json::from_slice(&body).map(Reply::Job).map_err(ApiError::caused_by)
            }
            // Check the body, because the API server's proxy also returns 404 for a deleted pod.
            StatusCode::NOT_FOUND if String::from_utf8_lossy(&body).ends_with("does not exist") => {
                Ok(Reply::NoSuchJob)
            }
            _ => Err(ApiError::from_reply(status.as_u16(), &body)),
        }
    }

    async fn job_or_session(&self, call: &Call) -> Result<Reply, ApiError> {
        let known = self.job(call).await?;
        if known != Reply::NoSuchJob {
            return Ok(known);
        }
        let version = self.read(&call.dashboard, "/api/version", &["session_name"]).await?;
        let name = version["session_name"].as_str().filter(|name| is_session_name(name));
        Ok(Reply::Session(name.map(str::to_owned)))
    }

    async fn submit(
        &self,
        call: &Call,
        submission: &Value,
        session: Option<&str>,
    ) -> Result<Reply, ApiError> {
        match self.job_or_session(call).await? {
            Reply::Session(now) if session.is_none() || session == now.as_deref() => {}
            Reply::Session(_) => {
                return Err(ApiError::unanswered("Ray has restarted since the attempt began"));
            }
            known => return Ok(known),
        }
        let post = self.call(&call.dashboard, Method::POST, "/api/jobs/", Some(submission));
        match within(SUBMIT_DEADLINE, post).await? {
            (StatusCode::OK, _) => self.job(call).await,
            (StatusCode::BAD_REQUEST, body) if !is_api_servers(&body) => Ok(rejected(&body)),
            (status, body) => Err(ApiError::from_reply(status.as_u16(), &body)),
        }
    }

    async fn stop(&self, call: &Call) -> Result<Reply, ApiError> {
        let path = job_path(&call.job_id) + "/stop";
        match within(DEADLINE, self.call(&call.dashboard, Method::POST, &path, None)).await? {
            (StatusCode::OK, _) => Ok(Reply::Stopped),
            (status, body) => Err(ApiError::from_reply(status.as_u16(), &body)),
        }
    }

    pub(crate) async fn read(
        &self,
        head: &Dashboard,
        path: &str,
        keep: &[&str],
    ) -> Result<Value, ApiError> {
        let (status, body) = within(DEADLINE, self.call(head, Method::GET, path, None)).await?;
        // A Ray that is installed without Serve returns 501 for Serve's endpoints.
        if status == StatusCode::NOT_IMPLEMENTED {
            return Ok(Value::Null);
        }
        if !status.is_success() {
            return Err(ApiError::from_reply(status.as_u16(), &body));
        }
        match project_text(&body, keep) {
            Err(error) if !error.is_data() => {
                Ok(text::line(&String::from_utf8_lossy(&body), text::QUOTE_LIMIT).into())
            }
            kept => kept.map_err(ApiError::caused_by),
        }
    }

    async fn put(&self, head: &Dashboard, path: &str, body: &Value) -> Result<Reply, ApiError> {
        match within(SUBMIT_DEADLINE, self.call(head, Method::PUT, path, Some(body))).await? {
            (StatusCode::OK, _) => Ok(Reply::Accepted),
            (StatusCode::BAD_REQUEST, body) if !is_api_servers(&body) => Ok(rejected(&body)),
            (status, body) => Err(ApiError::from_reply(status.as_u16(), &body)),
        }
    }

    /// The value of the `Authorization` header that the head expects, if it expects one.
    pub async fn authorization(&self, head: &Dashboard) -> Result<Option<String>, ApiError> {
        let Some(secret) = &head.token_secret else { return Ok(None) };
        let token = self.tokens.get(&self.api, &head.namespace, secret, &head.pod).await?;
        Ok(Some(format!("Bearer {token}")))
    }

    pub(crate) async fn call(
        &self,
        head: &Dashboard,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<(StatusCode, Bytes), ApiError> {
        let bearer = self.authorization(head).await?;
        let reply = if let Some(client) = &self.direct {
            let ip: IpAddr = head.ip.parse().map_err(ApiError::caused_by)?;
            let address = SocketAddr::new(ip, head.port.try_into().map_err(ApiError::caused_by)?);
            let mut request =
                request(method, &format!("http://{address}{path}"), body)?.map(Full::from);
            if let Some(bearer) = bearer {
                request
                    .headers_mut()
                    .insert(TOKEN_HEADER, bearer.parse().map_err(ApiError::caused_by)?);
            }
            read_bounded(client.request(request).await.map_err(ApiError::caused_by)?).await?
        } else {
            let pods = collection(Kind::POD, Some(&head.namespace));
            let proxy = pods.get_subresource("proxy", &format!("{}:{}", head.pod, head.port))?;
            let request = request(method, &format!("{}{path}", proxy.uri().path()), body)?;
            read_bounded(self.api.with_header(TOKEN_HEADER, bearer.as_deref()).send(request).await?)
                .await?
        };
        if reply.0 == StatusCode::FORBIDDEN {
            self.tokens.forget(&head.namespace, &head.pod);
        }
        Ok(reply)
    }
}

/// The name goes into an annotation and a pod's environment.
fn is_session_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=100).contains(&name.len()) && name.bytes().all(is_plain)
}

fn request(
    method: Method,
    uri: &str,
    body: Option<&Value>,
) -> Result<http::Request<Vec<u8>>, ApiError> {
    let request = http::Request::builder().method(method).uri(uri);
    let built = match body {
        Some(body) => request.header(header::CONTENT_TYPE, "application/json").body(encode(body)?),
        None => request.body(Vec::new()),
    };
    built.map_err(ApiError::caused_by)
}

/// Whether an error body came from the API server and not from Ray. The proxy also returns 400, for
/// example for a pod without an IP, and that does not mean that Ray rejected the request.
fn is_api_servers(body: &[u8]) -> bool {
    project_text(body, &["kind"]).is_ok_and(|reply| reply["kind"] == "Status")
}

fn rejected(body: &[u8]) -> Reply {
    Reply::Rejected(text::lines(&String::from_utf8_lossy(body), text::QUOTE_LIMIT))
}

pub(crate) async fn read_bounded<B>(reply: Response<B>) -> Result<(StatusCode, Bytes), ApiError>
where
    B: BodyExt<Error: std::error::Error + Send + Sync + 'static>,
{
    let status = reply.status();
    let body = Limited::new(reply.into_body(), REPLY_LIMIT).collect().await;
    let body = body.map_err(|error| match error.is::<LengthLimitError>() {
        true => ApiError::unanswered(format!("the reply is longer than {} MiB", REPLY_LIMIT >> 20)),
        false => ApiError::unanswered(with_causes(&*error)),
    });
    Ok((status, body?.to_bytes()))
}
