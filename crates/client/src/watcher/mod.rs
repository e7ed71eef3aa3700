//! The only list-and-watch. The operator's cache, its search for upstream operators, and the CLI
//! all use it.
//!
//! kube-runtime's watcher hides a list's resource version, which the cache needs to merge the
//! operator's own writes.

mod catch_up;
mod stream;

use std::time::Duration;

use model::meta::Meta;
use model::object::Object;
use model::run::Run;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};

use self::catch_up::CatchUp;
use self::stream::WatchStream;
use crate::{Api, ApiError, ListQuery};

/// Also how soon a CRD or a permission is noticed once it exists.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A busy server closes the watches that fall behind, often several times in a row.
const RESUME_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(15);
/// After a longer outage the watcher relists, which is faster than resuming and replays no old
/// states.
const LONGEST_RESUMED_OUTAGE: Duration = Duration::from_secs(40);

pub trait Versioned {
    fn resource_version(&self) -> &str;
}

impl Versioned for Object {
    fn resource_version(&self) -> &str {
        &self.meta().resource_version
    }
}

impl Versioned for Run {
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

pub enum WatchEvent<T> {
    /// A list is about to start.
    Listing,
    /// The listed objects, and the list's resource version.
    Listed(Vec<T>, u64),
    /// A watch has opened, starting at the resource version of the last list or event.
    Watching,
    /// The watch has delivered its backlog, or has had time to.
    Synced,
    Applied(T),
    Deleted(T),
    /// Nothing else has changed up to this resource version.
    Bookmark(u64),
    /// The watcher backs off, and then resumes or lists again.
    Failed(ApiError),
}

type Decode<T> = Box<dyn Fn(&str) -> serde_json::Result<T> + Send + Sync>;

/// Does nothing between calls of [`Watcher::next`], so a caller that stops after `Listed` opens no
/// watch.
pub struct Watcher<T> {
    api: Api,
    query: ListQuery,
    decode: Decode<T>,
    state: State,
    /// The resource version to watch from. Absent if a list is needed first.
    version: Option<String>,
    attempt_began: Instant,
    failing_since: Option<Instant>,
}

enum State {
    /// Waiting to start an attempt at this time.
    Idle(Instant),
    Listing,
    /// Holds the resource version that the server has just named.
    Opening(u64),
    Watching {
        stream: WatchStream,
        catch_up: Option<CatchUp>,
    },
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Bookmark {
    metadata: Meta,
}

impl Watcher<Object> {
    /// Decodes objects into their slim views.
    pub fn of_objects(api: Api, query: ListQuery) -> Watcher<Object> {
        let kind = query.kind;
        Watcher::new(api, query, move |json| Object::decode(kind, json.as_bytes()))
    }
}

impl<T: Versioned> Watcher<T> {
    pub fn new(
        api: Api,
        query: ListQuery,
        decode: impl Fn(&str) -> serde_json::Result<T> + Send + Sync + 'static,
    ) -> Watcher<T> {
        let (decode, now) = (Box::new(decode), Instant::now());
        Watcher {
            api,
            query,
            decode,
            state: State::Idle(now),
            version: None,
            attempt_began: now,
            failing_since: None,
        }
    }

    /// Never ends. Every error is reported once, and then retried.
    pub async fn next(&mut self) -> WatchEvent<T> {
        loop {
            match self.step().await {
                Ok(Some(event)) => return event,
                Ok(None) => {}
                Err(error) => {
                    self.back_off(&error);
                    return WatchEvent::Failed(error);
                }
            }
        }
    }

    async fn step(&mut self) -> Result<Option<WatchEvent<T>>, ApiError> {
        match &mut self.state {
            State::Idle(start) => {
                sleep_until(*start).await;
                self.attempt_began = Instant::now();
                let current = self.resumable_up_to().await?;
                self.state = current.map_or(State::Listing, State::Opening);
                Ok(current.is_none().then_some(WatchEvent::Listing))
            }
            State::Listing => {
                self.version = None;
                let (objects, version) =
                    self.api.list(&self.query, |json| (self.decode)(json).map(Some)).await?;
                let version = number(self.version.insert(version));
                self.state = State::Opening(version);
                Ok(Some(WatchEvent::Listed(objects, version)))
            }
            &mut State::Opening(current) => {
                let stream = WatchStream::open(
                    &self.api,
                    &self.query,
                    self.version.as_deref().unwrap_or(""),
                )
                .await?;
                self.state = State::Watching { stream, catch_up: Some(CatchUp::begin(current)) };
                Ok(Some(WatchEvent::Watching))
            }
            State::Watching { stream, catch_up } => {
                let version = self.version.as_deref().map_or(0, number);
                let line = match catch_up {
                    Some(catch_up) => catch_up.next(version, stream.next_line()).await,
                    None => Some(stream.next_line().await),
                };
                match line.transpose()? {
                    Some(Some(line)) => self.change(&line).map(Some),
                    // The request reached its timeout. Resume from the last resource version.
                    Some(None) => {
                        *stream = WatchStream::open(
                            &self.api,
                            &self.query,
                            self.version.as_deref().unwrap_or(""),
                        )
                        .await?;
                        Ok(None)
                    }
                    None => {
                        (*catch_up, self.failing_since) = (None, None);
                        Ok(Some(WatchEvent::Synced))
                    }
                }
            }
        }
    }

    /// The server's resource version, if the watch can resume without a relist. After an etcd restore
    /// the server is at an earlier version; it accepts a watch from a later one but sends no events.
    async fn resumable_up_to(&mut self) -> Result<Option<u64>, ApiError> {
        let is_recent =
            self.failing_since.is_none_or(|since| since.elapsed() < LONGEST_RESUMED_OUTAGE);
        let Some(version) = self.version.as_deref().filter(|_| is_recent).map(number) else {
            return Ok(None);
        };
        let current = number(&self.api.current_version(&self.query).await?);
        Ok((current >= version).then_some(current))
    }

    fn change(&mut self, line: &str) -> Result<WatchEvent<T>, ApiError> {
        let Line { r#type, object } = serde_json::from_str(line).map_err(ApiError::caused_by)?;
        let json = object.get();
        match r#type {
            "ADDED" | "MODIFIED" | "DELETED" => {
                let object = (self.decode)(json)
                    .map_err(|error| ApiError::unreadable(self.query.kind, &error))?;
                self.version = Some(object.resource_version().to_owned());
                Ok(if r#type == "DELETED" {
                    WatchEvent::Deleted(object)
                } else {
                    WatchEvent::Applied(object)
                })
            }
            "BOOKMARK" => {
                let Bookmark { metadata } =
                    serde_json::from_str(json).map_err(ApiError::caused_by)?;
                Ok(WatchEvent::Bookmark(number(self.version.insert(metadata.resource_version))))
            }
            _ => Err(serde_json::from_str(json).unwrap_or_else(ApiError::caused_by)),
        }
    }

    fn back_off(&mut self, error: &ApiError) {
        // Keep the resource version after throttling or a broken connection. After any other error,
        // relist: the server may come back with a restored etcd.
        let is_broken_connection = matches!(self.state, State::Watching { .. }) && error.code == 0;
        if !error.is_throttled() && !is_broken_connection {
            self.version = None;
        }
        let now = Instant::now();
        // A missing CRD or permission is no outage, so its polling does not slow down.
        self.failing_since =
            Some(self.failing_since.unwrap_or(now)).filter(|_| !matches!(error.code, 403 | 404));
        let outage = self.failing_since.map_or(Duration::ZERO, |since| now - since);
        let shortest = if is_broken_connection { RESUME_INTERVAL } else { RETRY_INTERVAL };
        let interval = (outage / 4).clamp(shortest, LONGEST_RETRY_INTERVAL);
        self.state = State::Idle((now + error.retry_after).max(self.attempt_began + interval));
    }
}

fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}
