//! `/healthz`, `/readyz` and `/metrics`. None of them waits for the API server.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tracing::info;

use crate::Options;
use crate::cache::Cache;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}. Choose another address with {flag}")]
pub struct ListenError {
    address: SocketAddr,
    flag: &'static str,
    cause: std::io::Error,
}

pub async fn start(
    options: &Options,
    cache: Arc<Cache>,
    registry: Registry,
) -> Result<(), ListenError> {
    let ready = move || {
        std::future::ready(match cache.outage() {
            Some((resources, error)) => {
                (StatusCode::SERVICE_UNAVAILABLE, format!("cannot watch {resources}: {error}\n"))
            }
            None if cache.has_synced() => (StatusCode::OK, "ok\n".to_owned()),
            None => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the API server\n".to_owned()),
        })
    };
    let health =
        Router::new().route("/healthz", get(|| async { "ok\n" })).route("/readyz", get(ready));
    serve("health", options.health_address, "--health-probe-bind-address", health).await?;

    let registry = Arc::new(registry);
    let metrics = move || {
        let mut text = String::new();
        let status = if encode(&mut text, &registry).is_ok() {
            StatusCode::OK
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        let format =
            [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        std::future::ready((status, format, text))
    };
    serve(
        "metrics",
        options.metrics_address,
        "--metrics-addr",
        Router::new().route("/metrics", get(metrics)),
    )
    .await
}

async fn serve(
    what: &str,
    address: Option<SocketAddr>,
    flag: &'static str,
    routes: Router,
) -> Result<(), ListenError> {
    if let Some(listener) = listen(what, address, flag).await? {
        tokio::spawn(axum::serve(listener, routes).into_future());
    }
    Ok(())
}

pub async fn listen(
    what: &str,
    address: Option<SocketAddr>,
    flag: &'static str,
) -> Result<Option<TcpListener>, ListenError> {
    let Some(address) = address else { return Ok(None) };
    let listener = match TcpListener::bind(address).await {
        // `[::]` serves both families, except on a host without IPv6.
        Err(_) if address.ip().is_unspecified() => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    };
    let listener = listener.map_err(|cause| ListenError { address, flag, cause })?;
    info!(address = %listener.local_addr().unwrap_or(address), "serving {what}");
    Ok(Some(listener))
}
