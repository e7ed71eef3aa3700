//! The connection between one operator process and the world, where most faults happen.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::{Mutex, MutexGuard};

use crate::api::{NAMESPACE, PODS, Refusal, Reply, Request, Route, Watch};
use crate::clock::{self, Millis};
use crate::coverage::CoveragePoint;
use crate::process::ProcessId;
use crate::world::World;

/// The maximum one-way latency.
pub const LONGEST_TRIP: Millis = 300;
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

type Response = http::Response<StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>>;

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(world: World) -> Shared {
        Shared(Arc::new(Mutex::new(world)))
    }

    /// Locks the world, and sets its clock to the current time.
    pub fn lock(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.lock();
        world.server.now = clock::elapsed();
        world
    }
}

#[derive(Clone)]
pub struct Connection {
    pub world: Shared,
    pub process: ProcessId,
}

enum Answer {
    Reply(Reply),
    /// The index of the watch's feed.
    Watch(usize),
    Reset,
}

impl Connection {
    pub fn client(self) -> kube::Client {
        kube::Client::new(
            tower::service_fn(move |request| self.clone().exchange(request)),
            NAMESPACE,
        )
    }

    async fn exchange(self, request: http::Request<kube::client::Body>) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(io::Error::other)?;
        let body =
            if body.is_empty() { Default::default() } else { serde_json::from_slice(&body)? };
        let request = Request { method: head.method.to_string(), uri: head.uri.to_string(), body };

        // A request that is in flight when its sender dies still arrives.
        self.while_alive().await;
        self.travel().await;
        let answer = self.answer(&request);
        if let Answer::Watch(feed) = answer {
            let timeout = request
                .parameter("timeoutSeconds")
                .parse()
                .map_or(Duration::MAX, Duration::from_secs);
            return respond(200, self.events(feed, timeout));
        }
        self.travel().await;
        self.while_alive().await;
        let Answer::Reply(Reply { code, body }) = answer else {
            return Err(io::ErrorKind::ConnectionReset.into());
        };
        respond(code, stream::iter([body]))
    }

    /// Blocks forever if the process is dead, since its tasks cannot be aborted individually.
    async fn while_alive(&self) {
        if !self.world.lock().processes[self.process].is_alive {
            pending().await
        }
    }

    async fn travel(&self) {
        let time = {
            let rng = &mut self.world.lock().rng;
            if rng.u8(..20) == 0 { rng.u64(..=LONGEST_TRIP) } else { rng.u64(..10) }
        };
        clock::sleep(time).await;
    }

    fn answer(&self, request: &Request) -> Answer {
        let mut world = self.world.lock();
        let Route { namespace, resource, name, .. } = request.route();
        if resource == PODS && request.is_write() && world.strikes(CoveragePoint::PodUsurped) {
            world.usurp(namespace, name);
        }
        // Do not crash on Lease or Event writes, which are not steps of a reconcile.
        let is_telling = request.is_write() && !matches!(resource, "leases" | "events");
        let faults = [
            (CoveragePoint::CrashBeforeWrite, is_telling),
            (CoveragePoint::CrashAfterWrite, is_telling),
            (CoveragePoint::LostReply, request.is_write()),
            (CoveragePoint::Conflict, request.is_write()),
            (CoveragePoint::TooManyRequests, true),
            (CoveragePoint::ServerError, true),
        ];
        let fault = faults
            .into_iter()
            .find(|&(fault, applies)| applies && world.strikes(fault))
            .map(|it| it.0);
        let Some(fault) = fault else {
            return match Watch::of(request) {
                Some(watch) => self.open(watch, &mut world),
                None => Answer::Reply(world.serve(self.process, request, true)),
            };
        };
        world.note_fault(fault, || format!("operator {}, {request}", self.process));
        if matches!(fault, CoveragePoint::CrashAfterWrite | CoveragePoint::LostReply) {
            world.serve(self.process, request, false);
        }
        if matches!(fault, CoveragePoint::CrashBeforeWrite | CoveragePoint::CrashAfterWrite) {
            world.processes[self.process].is_alive = false;
        }
        let refusal = match (fault, world.rng.bool()) {
            (CoveragePoint::Conflict, _) => Refusal(409, "please try again"),
            (CoveragePoint::TooManyRequests, _) => Refusal(429, "too many requests"),
            (CoveragePoint::ServerError, true) => Refusal(500, "etcdserver: leader changed"),
            // No 503 for discovery: the operator would conclude that OpenShift's Routes exist.
            (CoveragePoint::ServerError, false) if !resource.is_empty() => {
                Refusal(503, "service unavailable")
            }
            (CoveragePoint::LostReply, true) => Refusal(504, "the request timed out"),
            _ => return Answer::Reset,
        };
        Answer::Reply(refusal.into())
    }

    fn open(&self, watch: Watch, world: &mut World) -> Answer {
        let Some(body) = watch.expiry(&world.server) else {
            return Answer::Watch(world.processes[self.process].open(watch));
        };
        world.checker.coverage.reach(CoveragePoint::WatchExpired);
        Answer::Reply(Reply { code: 200, body })
    }

    fn events(self, feed: usize, timeout: Duration) -> impl Stream<Item = Bytes> {
        if self.is_half_open(feed) {
            return stream::pending().boxed();
        }
        let ending = self.clone();
        let events =
            stream::unfold(
                self,
                move |this| async move { Some((this.next_event(feed).await?, this)) },
            );
        events
            .take_until(
                async move { (tokio::time::sleep(timeout).await, ending.while_alive().await) },
            )
            .boxed()
    }

    /// Decides whether the connection goes half-open: nothing more arrives, not even its close.
    fn is_half_open(&self, feed: usize) -> bool {
        let world = &mut *self.world.lock();
        let strikes = world.strikes(CoveragePoint::HalfOpenWatch);
        if strikes {
            let resource = world.processes[self.process].feeds[feed].watch.resource.clone();
            world.note_fault(CoveragePoint::HalfOpenWatch, || {
                format!("operator {} hears no more of {resource}", self.process)
            });
        }
        strikes
    }

    /// `None` if the watch breaks.
    async fn next_event(&self, feed: usize) -> Option<Bytes> {
        let changed = self.world.lock().processes[self.process].feeds[feed].changed.clone();
        while !self.is_behind(feed) {
            if tokio::time::timeout(BOOKMARK_INTERVAL, changed.notified()).await.is_err() {
                return Some(
                    self.world.lock().processes[self.process].feeds[feed].watch.bookmark(),
                );
            }
        }
        let (fault, lag) = self.watch_fault(feed).unzip();
        if let Some(lag) = lag {
            clock::sleep(lag).await;
        }
        self.while_alive().await;
        let world = &mut *self.world.lock();
        match fault {
            Some(CoveragePoint::BrokenWatch) => return None,
            Some(CoveragePoint::MissedEvents) => {
                world.server.compact();
                return None;
            }
            _ => {}
        }
        let process = &mut world.processes[self.process];
        let event = process.feeds[feed].watch.next(&world.server);
        let version = process.feeds[feed].watch.cursor;
        if version < process.newest_sent {
            world.checker.coverage.reach(CoveragePoint::EventsReordered);
        }
        process.newest_sent = process.newest_sent.max(version);
        event
    }

    fn is_behind(&self, feed: usize) -> bool {
        let world = &mut *self.world.lock();
        world.processes[self.process].feeds[feed].watch.is_behind(&world.server)
    }

    /// Picks a watch fault, if any, and how long the watch stalls before it.
    fn watch_fault(&self, feed: usize) -> Option<(CoveragePoint, Millis)> {
        let world = &mut *self.world.lock();
        let faults =
            [CoveragePoint::StaleWatch, CoveragePoint::BrokenWatch, CoveragePoint::MissedEvents];
        let fault = faults
            .into_iter()
            .find(|&fault| world.processes[self.process].is_alive && world.strikes(fault))?;
        let lag = world.rng.u64(..=world.faults.longest_lag);
        let resource = world.processes[self.process].feeds[feed].watch.resource.clone();
        world.note_fault(fault, || {
            format!("operator {} hears nothing of {resource} for {lag} ms", self.process)
        });
        Some((fault, lag))
    }
}

fn respond(code: u16, chunks: impl Stream<Item = Bytes> + Send + 'static) -> io::Result<Response> {
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).boxed());
    let response = http::Response::builder().status(code);
    if code == 429 { response.header("retry-after", 1) } else { response }
        .body(body)
        .map_err(io::Error::other)
}
