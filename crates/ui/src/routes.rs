//! The page's URLs. Every one starts with the token.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use client::Api;
use inspect::history::Records;
use inspect::{FlagParser, LiveSnapshot, OperatorSettings, WorkloadRef};
use jiff::Timestamp;
use model::kind::Key;
use model::run::{Run, name_of};
use tokio::sync::Mutex;

use crate::feed::Feed;
use crate::loopback::{Listener, Server, forbidden, is_token};
use crate::pages::{self, Filter, Frame, Logs};

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    ),
    // A link to Ray's dashboard must not pass the token on.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];
const ASSETS: [(&str, &str, &str); 4] = [
    ("page.css", "text/css", include_str!("../assets/page.css")),
    ("page.js", "text/javascript", include_str!("../assets/page.js")),
    ("logs.js", "text/javascript", include_str!("../assets/logs.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

struct App {
    api: Api,
    parser: &'static dyn FlagParser,
    token: String,
    feed: Feed,
    dashboards: Mutex<HashMap<Key, Server>>,
}

type Shared = State<Arc<App>>;

/// Shows the first of `scopes` in which the user may list workloads. `None` is all namespaces.
pub async fn serve_page(
    api: Api,
    scopes: Vec<Option<String>>,
    parser: &'static dyn FlagParser,
    port: u16,
) -> anyhow::Result<Server> {
    let listener = Listener::bind(port).await?;
    let (token, home) = (listener.token.clone(), format!("/{}/", listener.token));
    let app = Arc::new(App { api, parser, token, feed: Feed::new(), dashboards: Mutex::default() });
    let one = "/{token}/workloads/{namespace}/{kind}/{name}";
    let mut routes = Router::new()
        .route("/{token}/", get(workloads))
        .route(one, get(workload))
        .route(&format!("{one}/log"), get(log))
        .route(&format!("{one}/ray"), get(ray))
        .route(&format!("{one}/stacks"), post(stacks))
        .route("/{token}/runs", get(runs))
        .route("/{token}/runs/{namespace}/{name}", get(run))
        .route("/{token}/time", get(time));
    for (name, media_type, content) in ASSETS {
        let asset = move || async move { ([(header::CONTENT_TYPE, media_type)], content) };
        routes = routes.route(&format!("/{{token}}/{name}"), get(asset));
    }
    let routes = routes
        .fallback(nothing)
        .layer(from_fn_with_state(app.clone(), guard))
        .with_state(app.clone());
    Ok(listener.serve(routes, &home, async move {
        app.feed.follow(&app.api, &scopes).await;
        Ok(())
    }))
}

async fn guard(State(app): Shared, request: Request, next: Next) -> Response {
    if !is_token(request.uri().path().split('/').nth(1).unwrap_or_default(), &app.token) {
        return forbidden("Open the URL that `heliostat ui` printed. Each start has a new one.");
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The workload that a path names.
struct Named(Key);

impl FromRequestParts<Arc<App>> for Named {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Named, Response> {
        let path = Path::<(String, String, String, String)>::from_request_parts(parts, app).await;
        let key = path.ok().and_then(|Path((_, namespace, kind, name))| {
            let named: WorkloadRef = format!("{kind}/{name}").parse().ok()?;
            model::names::is_subdomain(&namespace).then(|| named.key(&namespace))
        });
        let Some(key) = key else { return Err(nothing(State(app.clone())).await) };
        let namesake = key.kind.namesake().map(|kind| Key { kind, ..key.clone() });
        let snapshot = &app.feed.workloads().await.snapshot;
        Ok(Named(namesake.filter(|it| snapshot.workload(it).is_some()).unwrap_or(key)))
    }
}

impl App {
    async fn frame(&self) -> Frame<'_> {
        Frame { token: &self.token, view: self.feed.workloads().await, now: Timestamp::now() }
    }

    async fn saved_logs(&self, run: &Run, attempt: Option<i32>, headers: &HeaderMap) -> Logs {
        // A page that refreshes itself keeps the log that it has.
        if headers.contains_key("heliostat-refresh") {
            return Logs::Saved(Ok(Vec::new()));
        }
        let logs = Records::Cluster(self.api.clone()).logs(run, attempt).await;
        Logs::Saved(logs.map_err(|error| format!("{error:#}")))
    }
}

async fn nothing(State(app): Shared) -> Response {
    (StatusCode::NOT_FOUND, pages::not_found(&app.frame().await, "There is no such page."))
        .into_response()
}

async fn workloads(State(app): Shared, Query(filter): Query<Filter>) -> Html<String> {
    pages::workloads(&app.frame().await, &filter)
}

async fn runs(State(app): Shared, Query(filter): Query<Filter>) -> Html<String> {
    let (runs, trouble) = app.feed.runs(|_| true).await;
    pages::runs(&app.frame().await, &filter, &runs, trouble)
}

async fn time(State(app): Shared, Query(filter): Query<Filter>) -> Html<String> {
    let (runs, trouble) = app.feed.runs(|_| true).await;
    pages::time(&app.frame().await, &filter, &runs, trouble)
}

/// A workload that is gone is shown from its latest run.
async fn workload(
    State(app): Shared,
    headers: HeaderMap,
    Named(key): Named,
    Query(filter): Query<Filter>,
) -> Response {
    let is_its = |run: &Run| {
        (&*run.spec.kind, &*run.metadata.namespace, &run.spec.name)
            == (key.kind.name(), &*key.namespace, &key.name)
    };
    let (frame, (runs, _)) = (app.frame().await, app.feed.runs(is_its).await);
    let snapshot = &frame.view.snapshot;
    let Some(stored) = snapshot.workload(&key) else {
        return match runs.first() {
            Some(run) => pages::run(
                &frame,
                run,
                &runs,
                &app.saved_logs(run, filter.attempt(), &headers).await,
            )
            .into_response(),
            None => (
                StatusCode::NOT_FOUND,
                pages::not_found(&frame, &format!("There is no {key}, and no run of it.")),
            )
                .into_response(),
        };
    };
    let run = runs.iter().find(|run| run.metadata.name == name_of(&stored.meta));
    let has_pods = workloads::of(key.kind).is_some_and(|it| !it.logs(&stored, snapshot).is_empty());
    let logs = match run.filter(|run| filter.attempt().is_some() || (run.has_ended() && !has_pods))
    {
        Some(run) => app.saved_logs(run, filter.attempt(), &headers).await,
        None => Logs::Live { pod: filter.pod },
    };
    pages::workload(&frame, &key, &stored, &runs, &logs).into_response()
}

async fn run(
    State(app): Shared,
    headers: HeaderMap,
    Path((_, namespace, name)): Path<(String, String, String)>,
    Query(filter): Query<Filter>,
) -> Response {
    let (frame, (runs, _)) =
        (app.frame().await, app.feed.runs(|run| run.metadata.namespace == namespace).await);
    let Some(run) = runs.iter().find(|run| run.metadata.name == name) else {
        let why = "There is no such run. Old runs are deleted to make room for new ones.";
        return (StatusCode::NOT_FOUND, pages::not_found(&frame, why)).into_response();
    };
    let namesakes =
        Vec::from_iter(runs.iter().filter(|it| it.workload() == run.workload()).cloned());
    pages::run(&frame, run, &namesakes, &app.saved_logs(run, filter.attempt(), &headers).await)
        .into_response()
}

async fn log(State(app): Shared, Named(key): Named, Query(filter): Query<Filter>) -> Response {
    let pod = Some(filter.pod).filter(|pod| !pod.is_empty());
    (
        [(header::CONTENT_TYPE, "application/x-ndjson")],
        crate::logs::stream(app.api.clone(), key, pod),
    )
        .into_response()
}

async fn stacks(State(app): Shared, Named(key): Named) -> Html<String> {
    let take = async {
        let settings = &OperatorSettings::find(&app.api, app.parser, &key.namespace).await?;
        let snapshot = &app.feed.workloads().await.snapshot;
        let request = inspect::stacks::Request { workload: &key, snapshot, settings, image: None };
        inspect::stacks::take(&app.api, request, |_, _| {}).await
    };
    pages::stacks(take.await)
}

/// Ray's pages get a port of their own, so that their scripts cannot read this page or its token.
async fn ray(State(app): Shared, Named(key): Named) -> Response {
    let mut dashboards = app.dashboards.lock().await;
    dashboards.retain(|_, server| server.is_running());
    if let Some(server) = dashboards.get(&key) {
        return Redirect::to(&server.url).into_response();
    }
    let start = async {
        let live = LiveSnapshot::of_one(&app.api, &key).await?;
        crate::forward_dashboard(app.api.clone(), key.clone(), live, 0, true).await
    };
    match start.await {
        Ok(server) => Redirect::to(&dashboards.entry(key).or_insert(server).url).into_response(),
        Err(error) => pages::not_found(&app.frame().await, &format!("{error:#}")).into_response(),
    }
}
