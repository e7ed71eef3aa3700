//! A server on loopback. Other users of the computer can connect to it, and so can any web site
//! that the user visits, so it has a secret and checks whom a request is meant for.

use std::net::Ipv4Addr;

use anyhow::{Context, anyhow};
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub struct Listener {
    socket: TcpListener,
    pub port: u16,
    pub token: String,
}

/// Dropping it stops the server from accepting connections.
pub struct Server {
    pub url: String,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Listener {
    /// Port 0 means any free one.
    pub async fn bind(port: u16) -> anyhow::Result<Listener> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let socket = socket
            .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let mut secret = [0u8; 16];
        getrandom::getrandom(&mut secret)
            .map_err(|error| anyhow!("cannot make a token: {error}"))?;
        let token = secret.iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Listener { port: socket.local_addr()?.port(), socket, token })
    }

    /// Serves until `beside` ends.
    pub fn serve(
        self,
        routes: Router,
        first_page: &str,
        beside: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) -> Server {
        let url = format!("http://127.0.0.1:{}{first_page}", self.port);
        let serving = axum::serve(self.socket, routes.layer(from_fn(admit)));
        let task = tokio::spawn(async move {
            tokio::select! {
                stopped = serving.into_future() => Ok(stopped?),
                ended = beside => ended,
            }
        });
        Server { url, task }
    }
}

impl Server {
    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }

    pub async fn finished(mut self) -> anyhow::Result<()> {
        (&mut self.task).await?
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn admit(request: Request, next: Next) -> Response {
    match is_meant_for_us(request.headers()) {
        true => next.run(request).await,
        false => forbidden("This server answers only its own pages, at 127.0.0.1 or localhost."),
    }
}

/// A site that points its own name at 127.0.0.1 still sends that name as the host. The port may be
/// any, since an SSH tunnel can change it.
fn is_meant_for_us(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    matches!(name.map_or(host, |(name, _)| name), "127.0.0.1" | "localhost")
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

/// Takes the same time wherever the two differ.
pub fn is_token(given: &str, token: &str) -> bool {
    model::names::digest(&[given, token]) == model::names::digest(&[token, token]) && given == token
}

pub fn forbidden(why: &'static str) -> Response {
    (StatusCode::FORBIDDEN, format!("{why}\n")).into_response()
}
