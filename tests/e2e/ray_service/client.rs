//! A steady stream of requests through a Service, as its users send them.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use heliostat_tests::{Json, Namespace, SERVICE, eventually};
use parking_lot::Mutex;

/// For each sender, whether it keeps its connection alive.
const SENDERS: [bool; 3] = [false, true, true];
const PAUSE: Duration = Duration::from_millis(200);
const DEADLINE: Duration = Duration::from_secs(60);
const END: &str = "\r\n0\r\n\r\n";

/// A reply's body, or what went wrong. No request is retried.
type Outcome = Result<String, String>;

pub struct Client {
    outcomes: Arc<Mutex<Vec<Outcome>>>,
    is_stopped: Arc<AtomicBool>,
    senders: Vec<JoinHandle<()>>,
}

impl Client {
    /// Repeats a request until it gets a reply. Returns the Service's address.
    pub fn wait_any_reply(ns: &Namespace, service: &str) -> SocketAddr {
        let service = ns.get(SERVICE, service);
        let address =
            format!("{}:{}", service.text("/spec/clusterIP"), service.at("/spec/ports/0/port"))
                .parse()
                .unwrap();
        eventually(
            "a first reply",
            || Sender::new(address, false).get(Duration::from_secs(2)),
            Result::is_ok,
        )
        .unwrap();
        address
    }

    /// Starts sending once the node can route to the Service.
    pub fn start(ns: &Namespace, service: &str) -> Client {
        let address = Client::wait_any_reply(ns, service);
        let (outcomes, is_stopped) =
            (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicBool>::default());
        let sender = |keeps_alive| {
            let mut sender = Sender::new(address, keeps_alive);
            let (outcomes, is_stopped) = (outcomes.clone(), is_stopped.clone());
            std::thread::spawn(move || {
                while !is_stopped.load(Ordering::Relaxed) {
                    let outcome = sender
                        .get(DEADLINE)
                        .map_err(|error| format!("{}: {error}", jiff::Timestamp::now()));
                    outcomes.lock().push(outcome);
                    std::thread::sleep(PAUSE);
                }
            })
        };
        Client { senders: SENDERS.map(sender).into(), outcomes, is_stopped }
    }

    /// Returns once twenty further replies in a row have been this one. No request may have failed
    /// so far.
    #[track_caller]
    pub fn wait_reply(&self, expected: &str) {
        let start = self.outcomes.lock().len();
        let latest = || {
            self.assert_no_failure();
            self.outcomes.lock()[start..]
                .iter()
                .rev()
                .take(20)
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
        };
        eventually(expected, latest, |replies| {
            replies.len() == 20 && replies.iter().all(|it| it == expected)
        });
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
        let failures: Vec<_> =
            outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        assert!(
            failures.is_empty(),
            "{} of {} requests failed: {failures:#?}",
            failures.len(),
            outcomes.len()
        );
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

/// One HTTP client. It reuses its connection until a reply asks it to close.
struct Sender {
    address: SocketAddr,
    keeps_alive: bool,
    connection: Option<BufReader<TcpStream>>,
}

impl Sender {
    fn new(address: SocketAddr, keeps_alive: bool) -> Sender {
        Sender { address, keeps_alive, connection: None }
    }

    fn get(&mut self, deadline: Duration) -> Outcome {
        let reply = self.exchange(deadline).map_err(|error| error.to_string())?;
        // Serve sends a short text as one chunk, between its length and the end mark.
        let chunks = reply.strip_prefix("HTTP/1.1 200").and_then(|rest| rest.strip_suffix(END));
        chunks
            .and_then(|text| text.lines().last())
            .map(str::to_owned)
            .ok_or_else(|| format!("{reply:?}"))
    }

    fn exchange(&mut self, deadline: Duration) -> std::io::Result<String> {
        let mut connection = match self.connection.take() {
            Some(open) => open,
            None => BufReader::new(TcpStream::connect_timeout(&self.address, deadline)?),
        };
        connection.get_ref().set_read_timeout(Some(deadline))?;
        let close = if self.keeps_alive { "" } else { "Connection: close\r\n" };
        connection
            .get_mut()
            .write_all(format!("GET / HTTP/1.1\r\nHost: greeter\r\n{close}\r\n").as_bytes())?;
        let mut reply = String::new();
        while !reply.ends_with(END) && connection.read_line(&mut reply)? > 0 {}
        let stays_open = self.keeps_alive
            && reply.ends_with(END)
            && !reply.to_lowercase().contains("connection: close");
        self.connection = stays_open.then_some(connection);
        Ok(reply)
    }
}
