//! A fault-injecting proxy between Heliostat and the real API server. `kubectl proxy` does the TLS.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::{Account, Json, Namespace, Operator, documents, json, kubectl};

/// Prefixed to a resource version, this gives a version that the server will never reach.
const FUTURE: &str = "77770000";

/// An error that the proxy returns instead of forwarding the request.
pub struct Refusal {
    pub code: u16,
    pub message: &'static str,
    pub retry_after: u64,
}

/// Decides whether to refuse a request from its first line, such as `GET /api/v1/pods?watch=true
/// HTTP/1.1`.
type Rule = Box<dyn FnMut(&str) -> Option<Refusal> + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    is_ahead: bool,
    exchanges: Vec<Exchange>,
}

struct Exchange {
    request: String,
    at: Instant,
    /// Held for as long as the reply may be sent.
    client: Option<TcpStream>,
    is_silenced: bool,
}

pub struct Proxy {
    /// With a kubeconfig that leads through the proxy.
    pub account: Account,
    state: Arc<Mutex<State>>,
    kubectl: Child,
}

impl Proxy {
    /// For an operator.
    pub fn new(ns: &Namespace) -> Proxy {
        Proxy::of(Account::of(ns))
    }

    pub fn of(account: Account) -> Proxy {
        let mut command = kubectl(&["proxy", "--port=0", "--kubeconfig"]);
        let mut kubectl = command
            .arg(&account.kubeconfig)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let greeting =
            BufReader::new(kubectl.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let upstream = greeting.rsplit(' ').next().unwrap().to_owned();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let config = documents(&std::fs::read_to_string(&account.kubeconfig).unwrap()).remove(0);
        let kubeconfig = account.kubeconfig.with_extension("proxied");
        std::fs::write(&kubeconfig, config.with("/clusters/0/cluster", server).to_string())
            .unwrap();

        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, upstream) = (shared.clone(), upstream.clone());
                std::thread::spawn(move || serve(client, &upstream, &state));
            }
        });
        Proxy { account: Account { kubeconfig, ..account }, state, kubectl }
    }

    pub fn start_operator(&self) -> Operator {
        Operator::start_with(&self.account, |command| command)
    }

    pub fn refuse(&self, rule: impl FnMut(&str) -> Option<Refusal> + Send + 'static) {
        self.state.lock().rule = Some(Box::new(rule));
    }

    pub fn heal(&self) {
        self.state.lock().rule = None;
    }

    /// Closes the open connections whose request contains `part`.
    pub fn cut(&self, part: &str) {
        let state = self.state.lock();
        let matching = state.exchanges.iter().filter(|it| it.request.contains(part));
        matching.flat_map(|it| &it.client).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// Makes the matching connections half-open: nothing more is forwarded, not even their close.
    pub fn silence(&self, part: &str) {
        self.state
            .lock()
            .exchanges
            .iter_mut()
            .for_each(|it| it.is_silenced |= it.request.contains(part));
    }

    /// While this is on, the operator sees inflated resource versions. Switching it off simulates
    /// an etcd restore.
    pub fn run_ahead(&self, is_ahead: bool) {
        self.state.lock().is_ahead = is_ahead;
    }

    /// The arrival times of the requests that match `is_wanted`.
    pub fn arrivals(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Instant> {
        self.state
            .lock()
            .exchanges
            .iter()
            .filter(|it| is_wanted(&it.request))
            .map(|it| it.at)
            .collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}

/// One request for each connection, in HTTP/1.0: a reply then has no chunks, and ends with its
/// connection.
fn serve(mut client: TcpStream, upstream: &str, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = String::new();
    reader.take(header("content-length: ").parse().unwrap_or(0)).read_to_string(&mut body)?;
    let Some(request) = head.first().cloned() else { return Ok(()) };

    let (number, is_ahead, refusal) = {
        let mut state = state.lock();
        let (at, client) = (Instant::now(), Some(client.try_clone()?));
        state.exchanges.push(Exchange { request: request.clone(), at, client, is_silenced: false });
        (
            state.exchanges.len() - 1,
            state.is_ahead,
            state.rule.as_mut().and_then(|rule| rule(&request)),
        )
    };
    let mut relay = || {
        if let Some(Refusal { code, message, retry_after }) = refusal {
            let status = json!({"kind": "Status", "code": code, "message": message});
            return write!(
                client,
                "HTTP/1.0 {code} No\r\nretry-after: {retry_after}\r\n\r\n{status}"
            );
        }
        let inward = |text: &str| if is_ahead { text.replace(FUTURE, "") } else { text.to_owned() };
        let (line, body) = (inward(&request).replace("HTTP/1.1", "HTTP/1.0"), inward(&body));
        let headers = format!("host: localhost\r\ncontent-type: {}", header("content-type: "));
        let mut server = TcpStream::connect(upstream)?;
        write!(server, "{line}\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
        let (mut reply, mut line) = (BufReader::new(server), String::new());
        while reply.read_line(&mut line)? > 0 && !state.lock().exchanges[number].is_silenced {
            const FIELD: &str = r#""resourceVersion":""#;
            if !line.starts_with("Content-Length") {
                let prefix = if is_ahead { FUTURE } else { "" };
                client.write_all(line.replace(FIELD, &format!("{FIELD}{prefix}")).as_bytes())?;
            }
            line.clear();
        }
        Ok(())
    };
    let relayed = relay();
    let exchange = &mut state.lock().exchanges[number];
    exchange.client.take_if(|_| !exchange.is_silenced);
    relayed
}
