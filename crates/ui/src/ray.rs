//! Forwards a workload's Ray dashboard to loopback. It follows the head pod when that is replaced,
//! and adds Ray's token to each request.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use client::{Api, RayClient};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use inspect::LiveSnapshot;
use model::kind::{Key, Kind};
use model::ray::dashboard::Dashboard;
use parking_lot::Mutex;
use tokio::sync::watch;
use workloads::Summary;

use crate::loopback::{Listener, Server, forbidden, is_token};

/// The head that serves, or why none does.
type Head = Result<Dashboard, String>;

struct Forwarder {
    api: Api,
    ray: RayClient,
    head: watch::Receiver<Head>,
    token: String,
    needs_token: bool,
    /// Browsers share cookies between the ports of a host.
    cookie_name: String,
    /// By pod. Opening a connection takes several round trips to the API server.
    connections: Mutex<Vec<(String, SendRequest<Body>)>>,
}

/// Without `needs_token`, only a cluster that has a token of its own needs ours.
pub async fn forward_dashboard(
    api: Api,
    key: Key,
    mut live: LiveSnapshot,
    port: u16,
    needs_token: bool,
) -> anyhow::Result<Server> {
    let has_ray = workloads::descendant_kinds(key.kind).contains(&Kind::RAY_CLUSTER);
    ensure!(has_ray, "a {} has no Ray dashboard; `heliostat ui` shows every kind", key.kind);
    let (sender, head) = watch::channel(find_head(&live, &key)?);
    let listener = Listener::bind(port).await?;
    let (token, cookie_name) = (listener.token.clone(), format!("heliostat-{}", listener.port));
    // Without a token of Ray's to protect, the URL is as open as that of `kubectl port-forward`,
    // and Ray's command line can use it.
    let is_open =
        !needs_token && head.borrow().as_ref().is_ok_and(|head| head.token_secret.is_none());
    let first_page = if is_open { "/".to_owned() } else { format!("/?heliostat-token={token}") };
    let ray = RayClient::via_api_proxy(api.clone());
    let forwarder = Forwarder {
        api,
        ray,
        head,
        token,
        needs_token,
        cookie_name,
        connections: Mutex::default(),
    };
    let follow = async move {
        loop {
            live.changed().await;
            sender.send_replace(find_head(&live, &key)?).ok();
        }
    };
    Ok(listener.serve(
        Router::new().fallback(answer).with_state(Arc::new(forwarder)),
        &first_page,
        follow,
    ))
}

/// Fails if no head will come.
fn find_head(live: &LiveSnapshot, key: &Key) -> anyhow::Result<Head> {
    let snapshot = live.snapshot();
    let workload = snapshot.workload(key).with_context(|| format!("{key} has been deleted"))?;
    let summary = Summary::of(key.kind, &workload);
    match snapshot.ray_head(key) {
        Some(head) => Ok(Ok(head)),
        None if summary.phase.has_ended() => {
            bail!(
                "{key} is {}, and its cluster is gone; `heliostat logs` prints its log",
                summary.state
            )
        }
        None => Ok(Err(format!(
            "{key} is {}, and has no ready head. {}",
            summary.state,
            summary.why(&workload)
        ))),
    }
}

async fn answer(State(forwarder): State<Arc<Forwarder>>, request: Request) -> Response {
    let Forwarder { token, cookie_name, .. } = &*forwarder;
    let given = request.uri().query().and_then(|query| query.strip_prefix("heliostat-token="));
    if given.is_some_and(|given| is_token(given, token)) {
        let cookie = format!("{cookie_name}={token}; HttpOnly; SameSite=Lax; Path=/");
        return ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response();
    }
    let head = forwarder.head.borrow().clone();
    let why = match head {
        Ok(head)
            if (forwarder.needs_token || head.token_secret.is_some())
                && !forwarder.has_cookie(&request) =>
        {
            return forbidden(
                "Open the URL that `heliostat dashboard` printed, or run that command again.",
            );
        }
        Ok(head) => match forwarder.forward(&head, request).await {
            Ok(response) => return response,
            Err(error) => format!("Cannot reach Ray in pod {}: {error:#}", head.pod),
        },
        Err(why) => why,
    };
    let again = [(header::REFRESH, "2"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (StatusCode::SERVICE_UNAVAILABLE, again, format!("{why}\nThis page tries again by itself.\n"))
        .into_response()
}

impl Forwarder {
    fn has_cookie(&self, request: &Request) -> bool {
        let headers = request.headers().get_all(header::COOKIE).into_iter();
        let cookies = headers.filter_map(|it| it.to_str().ok()).flat_map(|it| it.split(';'));
        let mut pairs = cookies.filter_map(|cookie| cookie.trim().split_once('='));
        pairs.any(|(name, value)| name == self.cookie_name && is_token(value, &self.token))
    }

    async fn forward(&self, head: &Dashboard, mut request: Request) -> anyhow::Result<Response> {
        // The head runs its owner's code, and must not get the cookies of other local servers.
        request.headers_mut().remove(header::COOKIE);
        if let Some(authorization) = self.ray.authorization(head).await? {
            request
                .headers_mut()
                .insert(header::AUTHORIZATION, HeaderValue::try_from(authorization)?);
        }
        let (mut connection, client) =
            (self.connect(head).await?, hyper::upgrade::on(&mut request));
        let mut response = connection.send_request(request).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                let (client, server) = tokio::try_join!(client, server).ok()?;
                tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server))
                    .await
                    .ok()
            });
        } else {
            self.connections.lock().push((head.pod.clone(), connection));
        }
        Ok(response.map(Body::new))
    }

    async fn connect(&self, head: &Dashboard) -> anyhow::Result<SendRequest<Body>> {
        let idle = {
            let mut connections = self.connections.lock();
            connections.retain(|(pod, connection)| *pod == head.pod && !connection.is_closed());
            let index = connections.iter().position(|(_, connection)| connection.is_ready());
            index.map(|index| connections.swap_remove(index).1)
        };
        if let Some(connection) = idle {
            return Ok(connection);
        }
        let stream =
            self.api.port_forward(&head.namespace, &head.pod, head.port.try_into()?).await?;
        let (connection, driver) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver.with_upgrades());
        Ok(connection)
    }
}
