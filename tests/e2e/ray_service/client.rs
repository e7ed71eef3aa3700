//! A steady stream of requests through a Service, as its users send them.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use heliostat_tests::{Json, Namespace, SERVICE, eventually};
use parking_lot::Mutex;

const SENDERS: usize = 2;
const PAUSE: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_secs(60);

/// A reply's body, or what went wrong. No request is retried.
type Outcome = Result<String, String>;

pub struct Client {
    outcomes: Arc<Mutex<Vec<Outcome>>>,
    is_stopped: Arc<AtomicBool>,
    senders: Vec<JoinHandle<()>>,
}

impl Client {
    /// Begins once the node has learnt of the Service.
    pub fn start(ns: &Namespace, service: &str) -> Client {
        let address: SocketAddr = format!("{}:8000", ns.get(SERVICE, service).text("/spec/clusterIP")).parse().unwrap();
        eventually("a first reply", || get(address, Duration::from_secs(2)), Result::is_ok).unwrap();
        let (outcomes, is_stopped) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicBool>::default());
        let sender = |_| {
            let (outcomes, is_stopped) = (outcomes.clone(), is_stopped.clone());
            std::thread::spawn(move || {
                while !is_stopped.load(Ordering::Relaxed) {
                    let outcome =
                        get(address, DEADLINE).map_err(|error| format!("{}: {error}", jiff::Timestamp::now()));
                    outcomes.lock().push(outcome);
                    std::thread::sleep(PAUSE);
                }
            })
        };
        Client { senders: (0..SENDERS).map(sender).collect(), outcomes, is_stopped }
    }

    /// Returns once twenty further replies in a row have been this one. No request may have failed so far.
    #[track_caller]
    pub fn wait_reply(&self, expected: &str) {
        let start = self.outcomes.lock().len();
        let latest = || {
            self.assert_no_failure();
            self.outcomes.lock()[start..].iter().rev().take(20).flatten().cloned().collect::<Vec<_>>()
        };
        eventually(expected, latest, |replies| replies.len() == 20 && replies.iter().all(|it| it == expected));
    }

    /// Every different reply, in the order of first appearance. No request may have failed.
    #[track_caller]
    pub fn finish(mut self) -> Vec<String> {
        self.stop();
        self.assert_no_failure();
        let outcomes = self.outcomes.lock();
        eprintln!("{} requests, none failed", outcomes.len());
        let mut replies = Vec::new();
        for reply in outcomes.iter().flatten() {
            if !replies.contains(reply) {
                replies.push(reply.clone());
            }
        }
        replies
    }

    #[track_caller]
    fn assert_no_failure(&self) {
        let outcomes = self.outcomes.lock();
        let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        assert!(failures.is_empty(), "{} of {} requests failed: {failures:#?}", failures.len(), outcomes.len());
    }

    fn stop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        self.senders.drain(..).for_each(|sender| drop(sender.join()));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.stop();
    }
}

fn get(address: SocketAddr, deadline: Duration) -> Outcome {
    let exchange = || -> std::io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&address, deadline)?;
        stream.set_read_timeout(Some(deadline))?;
        stream.write_all(b"GET / HTTP/1.1\r\nHost: greeter\r\nConnection: close\r\n\r\n")?;
        std::io::read_to_string(Read::by_ref(&mut stream))
    };
    let reply = exchange().map_err(|error| error.to_string())?;
    // Serve sends a short text as one chunk, between its length and the end mark.
    let chunks = reply.strip_prefix("HTTP/1.1 200").and_then(|rest| rest.strip_suffix("\r\n0\r\n\r\n"));
    chunks.and_then(|text| text.lines().last()).map(str::to_owned).ok_or_else(|| format!("{reply:?}"))
}
