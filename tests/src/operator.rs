//! An operator process of the test's own.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::program::path_from;
use crate::{Account, Json, Kind, Namespace, TIMEOUT, eventually, heliostat};

/// Dropping it kills the process, and after a failure shows its log.
pub struct Operator {
    pub account: Account,
    process: Child,
    log: PathBuf,
}

impl Operator {
    /// Serves `ns` alone, and is ready on return.
    pub fn start(ns: &Namespace) -> Self {
        Self::start_with(&Account::of(ns), |command| command)
    }

    /// `adjust` adds flags or variables. A later flag overrides an earlier one.
    pub fn start_with(
        account: &Account,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let operator = Self::spawn(account, adjust);
        eventually("/readyz", || operator.http("health", "/readyz"), |(code, _)| *code == 200);
        operator
    }

    /// Like [`Self::start_with`], but does not wait for readiness.
    pub fn spawn(account: &Account, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "log/operator-{}-{}.log",
            account.namespace,
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let log = path_from("HELIOSTAT_CLUSTER_DIR").join(name);
        let file = File::create(&log).unwrap();
        let mut command = heliostat(&["operator", "--watch-namespace", &account.namespace]);
        command.args(["--health-probe-bind-address=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"]);
        command
            .env("KUBECONFIG", &account.kubeconfig)
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        Self { account: account.clone(), process: adjust(&mut command).spawn().unwrap(), log }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = eventually(
            "the operator to exit",
            || self.process.try_wait().unwrap(),
            Option::is_some,
        );
        assert_eq!(status.unwrap().code(), Some(0));
    }

    /// Leaves the lease held.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn restart(&mut self) {
        self.stop();
        *self = Self::start_with(&self.account, |command| command);
    }

    /// Every whole line so far. One that is not JSON fails the test.
    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.log).unwrap();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines
            .map(|line| {
                serde_json::from_str(line).unwrap_or_else(|_| panic!("the operator said: {line}"))
            })
            .collect()
    }

    /// The lines above level `INFO`.
    pub fn warnings(&self) -> Vec<Value> {
        self.log().into_iter().filter(|line| line["level"] != "INFO").collect()
    }

    /// The first line whose message contains `text`.
    #[track_caller]
    pub fn wait_log(&self, text: &str) -> Value {
        let look = || self.log().into_iter().find(|line| line.text("/message").contains(text));
        eventually(&format!("{text:?} in the log"), look, Option::is_some).unwrap()
    }

    /// The status and body of a reply from the `health` or `metrics` server.
    pub fn http(&self, server: &str, path: &str) -> (u16, String) {
        let mut stream =
            TcpStream::connect(self.wait_log(&format!("serving {server}")).text("/address"))
                .unwrap();
        stream.set_read_timeout(Some(*TIMEOUT)).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    /// The sum of the series that start with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        sum_of_series(&self.http("metrics", "/metrics").1, prefix)
    }

    /// Triggers a few more reconciles of the workload, and waits for the queue to empty. After
    /// this, a test can assert that the operator did not do something.
    pub fn settle(&self, ns: &Namespace, kind: Kind, name: &str) {
        const RECONCILES: &str = "controller_runtime_reconcile_total";
        for _ in 0..3 {
            let before = self.metric(RECONCILES);
            let version = ns.get(kind, name)["metadata"]["resourceVersion"].take();
            ns.patch(kind, name, json!({"metadata": {"labels": {"touched": version}}}));
            let look = || {
                let text = self.http("metrics", "/metrics").1;
                (sum_of_series(&text, "workqueue_adds_total"), sum_of_series(&text, RECONCILES))
            };
            eventually("every queued reconcile to end", look, |&(queued, ended)| {
                ended > before && ended >= queued
            });
        }
    }
}

pub fn sum_of_series(metrics: &str, prefix: &str) -> f64 {
    let series = metrics.lines().filter(|line| line.starts_with(prefix));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("The operator's log:\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        } else {
            let errors: Vec<_> =
                self.log().into_iter().filter(|line| line["level"] == "ERROR").collect();
            assert!(errors.is_empty(), "{errors:?}");
        }
    }
}
