//! The HTTPS endpoint to which a TrainJob's pods report their progress. Any pod can connect to it, so
//! everything is bounded. Every replica serves it, the leader or not.

mod certificate;
mod limit;
mod reports;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use client::Api;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use plan::trainer::StatusServer;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tracing::warn;

use self::limit::RateLimit;

const MOST_CONNECTIONS: usize = 256;
/// With `CONNECTION_LIFETIME`, this keeps one client from holding all connections.
const CONNECTIONS_PER_CLIENT_SECOND: u32 = 20;
/// A connection carries one request.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(5);

/// Returns `server` with its certificate. Without one, TrainJobs run and cannot report.
pub async fn start(api: &Api, listener: TcpListener, server: StatusServer) -> Option<StatusServer> {
    match certificate::load(api, &server.host).await {
        Ok((certificate, acceptor)) => {
            tokio::spawn(accept(listener, acceptor, reports::routes(api.clone())));
            Some(StatusServer { certificate, ..server })
        }
        Err(error) => {
            let fix =
                "Grant the permission, or delete a damaged Secret. Then restart the operator.";
            warn!(%error, fix, "the status server is off: cannot use the Secret {}", certificate::SECRET);
            None
        }
    }
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, routes: Router) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let by_client = RateLimit::per_second(CONNECTIONS_PER_CLIENT_SECOND);
    loop {
        let Ok((stream, client)) = listener.accept().await else {
            // The process is out of file descriptors.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let slot = slots.clone().try_acquire_owned().ok();
        let Some(slot) = slot.filter(|_| by_client.allows(client.ip())) else { continue };
        let (handshake, service) =
            (acceptor.accept(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(tokio::time::timeout(CONNECTION_LIFETIME, async move {
            let _slot = slot;
            let stream = TokioIo::new(handshake.await.ok()?);
            http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(32 << 10)
                .serve_connection(stream, service)
                .await
                .ok()
        }));
    }
}
