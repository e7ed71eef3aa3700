//! Emits and logs Kubernetes Events. They are sent in the background, so no reconcile waits for
//! one.

use std::time::Duration;

use client::{Api, ApiError};
use futures::StreamExt;
use model::kind::Kind;
use model::meta::Meta;
use plan::Event;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::Clock;
use crate::log_once::LogOnce;

/// The capacity of each of the two queues, Warning and Normal. Further Events are dropped, but are
/// still logged.
const BACKLOG: usize = 1024;
const WARNINGS_IN_FLIGHT: usize = 4;
/// Under load, this leaves nearly all of the API server's time to pods.
const NORMAL_IN_FLIGHT: usize = 1;
/// Attempts to send an Event while the API server throttles.
const TRIES: u32 = 3;
/// The API server's limit on an Event's `note`.
const NOTE_BYTES: usize = 1024;

pub struct Events {
    warnings: mpsc::Sender<Encoded>,
    normal: mpsc::Sender<Encoded>,
    identity: String,
    clock: Clock,
}

struct Encoded {
    namespace: String,
    json: Vec<u8>,
}

pub struct Publisher {
    task: JoinHandle<((), ())>,
    closing: CancellationToken,
}

impl Events {
    pub fn start(api: Api, identity: String, clock: Clock) -> (Events, Publisher) {
        let [(warnings, unsent_warnings), (normal, unsent_normal)] =
            [(); 2].map(|()| mpsc::channel(BACKLOG));
        let closing = CancellationToken::new();
        let task = tokio::spawn(futures::future::join(
            publish(api.clone(), unsent_warnings, WARNINGS_IN_FLIGHT, closing.clone()),
            publish(api, unsent_normal, NORMAL_IN_FLIGHT, closing.clone()),
        ));
        (Events { warnings, normal, identity, clock }, Publisher { task, closing })
    }

    pub fn emit(&self, kind: Kind, about: &Meta, event: Event) {
        log(kind, about, &event);
        let Event { is_warning, reason, action, note } = event;
        let (namespace, name, note) =
            (&*about.namespace, &about.name, text::line(&note, NOTE_BYTES));
        let Ok(place) = if is_warning { &self.warnings } else { &self.normal }.try_reserve() else {
            return;
        };
        // Kubernetes keeps the Events of a cluster-scoped object in this namespace.
        let home = if kind.is_namespaced() { namespace } else { "default" };
        let event = json!({
            "metadata": {"namespace": home, "name": format!("{}.{:016x}", model::names::label_value(name), fastrand::u64(..))},
            "regarding": {"apiVersion": kind.api_version(), "kind": kind.name(), "namespace": namespace, "name": name, "uid": about.uid},
            "eventTime": format!("{:.6}", (self.clock)()),
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "action": action,
            "note": note,
            "reportingController": format!("{}-controller", kind.name().to_lowercase()),
            "reportingInstance": self.identity,
        });
        place.send(Encoded { namespace: home.to_owned(), json: event.to_string().into() });
    }
}

pub fn log(kind: Kind, about: &Meta, Event { is_warning, reason, note, .. }: &Event) {
    let (namespace, name, note) = (&*about.namespace, &about.name, text::line(note, NOTE_BYTES));
    if *is_warning {
        warn!(%kind, namespace, name, reason, "{note}");
    } else {
        info!(%kind, namespace, name, reason, "{note}");
    }
}

impl Publisher {
    /// Flushes the queued Events, waiting at most `patience`.
    pub async fn finish(self, patience: Duration) {
        self.closing.cancel();
        let _ = tokio::time::timeout(patience, self.task).await;
    }
}

async fn publish(
    api: Api,
    events: mpsc::Receiver<Encoded>,
    in_flight: usize,
    closing: CancellationToken,
) {
    let events = futures::stream::unfold((events, closing), |(mut events, closing)| async move {
        let event = closing
            .run_until_cancelled(events.recv())
            .await
            .unwrap_or_else(|| events.try_recv().ok());
        event.map(|event| (event, (events, closing)))
    });
    let sent = events.map(move |event| send(api.clone(), event));
    let mut sent = std::pin::pin!(sent.buffer_unordered(in_flight));
    let mut log_once = LogOnce::default();
    while let Some(result) = sent.next().await {
        match result {
            Ok(()) => drop(log_once.reset()),
            // A terminating namespace rejects new Events. That is not worth a warning.
            Err(error) if error.is_not_found() || error.is_namespace_terminating() => {}
            Err(error) if log_once.is_new("failing") => warn!(%error, "cannot create Events"),
            Err(_) => {}
        }
    }
}

async fn send(api: Api, Encoded { namespace, json }: Encoded) -> Result<(), ApiError> {
    let mut tries = 0;
    loop {
        let Err(error) = api.create_unread(Kind::EVENT, &namespace, json.clone()).await else {
            return Ok(());
        };
        tries += 1;
        // Sleep after the last attempt too, so that the next Event also honours `Retry-After`.
        tokio::time::sleep(error.retry_after).await;
        if !error.is_throttled() || tries == TRIES {
            return Err(error);
        }
    }
}
