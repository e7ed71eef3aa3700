//! The program under test: an operator process, or the bare client that sets the baseline.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use heliostat_tests::*;
use rustix::process::{Pid, Signal, kill_process};

use crate::load::poll;

pub struct Contender {
    pub account: Account,
    /// Set only for the bare client.
    pub concurrency: Option<usize>,
    name: String,
    program: String,
    is_tuned: bool,
}

impl Contender {
    /// `name` is `limit`, with a `concurrency`; or `heliostat`, `kuberay`, `training-operator` or
    /// `jobset`, with a `program`.
    pub fn from(given: &Value, home: &Namespace) -> Contender {
        let (name, program) = (given.text("/name").to_owned(), given.text("/program").to_owned());
        let account = Account::with_chart_values(home, "useKubernetesProxy=true");
        if !matches!(&*name, "limit" | "heliostat") {
            let user = format!("--user={}", account.user());
            kubectl(&[
                "create",
                "clusterrolebinding",
                "peer",
                "--clusterrole=cluster-admin",
                &user,
            ])
            .run()
            .ok();
            account.wait_until_allowed("list", "", "secrets", true);
        }
        if matches!(&*name, "training-operator" | "jobset") {
            provide_webhook_certificate(home);
        }
        let concurrency = given["concurrency"].as_u64().map(|count| count as usize);
        Contender { account, concurrency, name, program, is_tuned: given["tuned"] == true }
    }

    /// Starts the operator, and waits until it is ready.
    pub fn start(&self) -> Process {
        self.start_with("")
    }

    pub fn start_with(&self, flags: &str) -> Process {
        self.start_through(Command::new("env"), flags)
    }

    /// `wrapper` is a command that executes its further arguments.
    pub fn start_through(&self, mut wrapper: Command, flags: &str) -> Process {
        // Fixed ports are safe, because nothing else uses the cluster's network namespace.
        static NEXT_PORT: AtomicU16 = AtomicU16::new(18_000);
        let [health, metrics] = [(); 2].map(|()| NEXT_PORT.fetch_add(1, Ordering::Relaxed));
        let log =
            File::create(cluster_folder().join(format!("log/{}-{health}.log", self.name))).unwrap();
        wrapper
            .arg(&self.program)
            .args(self.flags(metrics).split(' '))
            .args(flags.split_whitespace());
        wrapper.arg(format!("--health-probe-bind-address=127.0.0.1:{health}"));
        wrapper
            .env("KUBECONFIG", &self.account.kubeconfig)
            .env("MY_POD_NAMESPACE", &self.account.namespace);
        wrapper.env_remove("KUBERNETES_SERVICE_HOST").stdout(log.try_clone().unwrap()).stderr(log);
        let mut process = Process { child: wrapper.spawn().unwrap(), metrics };
        poll("the operator to be ready", || {
            assert_eq!(process.child.try_wait().unwrap(), None, "{} has ended", self.name);
            // Faster probes would use up the CPU quota of a throttled process.
            get(health, "/readyz").is_none().then_some(Duration::from_millis(50))
        });
        process
    }

    fn flags(&self, metrics: u16) -> String {
        let (usual, tuning) = match &*self.name {
            "heliostat" => ("operator --metrics-addr", ""),
            // With leader election, KubeRay would wait for its own Lease to expire at each restart.
            "kuberay" => (
                "--enable-leader-election=false --metrics-addr",
                " --reconcile-concurrency=16 --qps=2000 --burst=4000",
            ),
            "jobset" => (
                "--config=/tmp/k8s-webhook-server/serving-certs/jobset.yaml --metrics-bind-address",
                "",
            ),
            _ => (
                "--metrics-bind-address",
                " --controller-threads=16 --kube-api-qps=2000 --kube-api-burst=4000",
            ),
        };
        format!("{usual}=127.0.0.1:{metrics}{}", if self.is_tuned { tuning } else { "" })
    }
}

/// These operators wait for a webhook certificate. No webhook is registered, so any will do.
fn provide_webhook_certificate(home: &Namespace) {
    home.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "training-operator-webhook-cert"}}));
    let folder = Path::new("/tmp/k8s-webhook-server/serving-certs");
    fs::create_dir_all(folder).unwrap();
    // Only this trial's processes see the mount.
    Command::new("mount").args(["-t", "tmpfs", "tmpfs"]).arg(folder).run().ok();
    let config = json!({
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "internalCertManagement": {"enable": false},
        "leaderElection": {"leaderElect": false},
    });
    fs::write(folder.join("jobset.yaml"), config.to_string()).unwrap();
    for ending in ["crt", "key"] {
        fs::copy(
            cluster_folder().join(format!("pki/apiserver.{ending}")),
            folder.join(format!("tls.{ending}")),
        )
        .unwrap();
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    metrics: u16,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        self.child.wait().unwrap();
    }

    /// User and system time since its start.
    pub fn cpu_seconds(&self) -> f64 {
        const TICKS_A_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let after_name = stat.rsplit_once(") ").unwrap().1.split(' ');
        after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
            / TICKS_A_SECOND
    }

    /// The peak resident memory since the process started.
    pub fn peak_mebibytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    }

    /// The sum of the series that start with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        self.metric_with(prefix, "")
    }

    pub fn metric_with(&self, prefix: &str, label: &str) -> f64 {
        let all = get(self.metrics, "/metrics").unwrap_or_default();
        sum_of_series(
            &Vec::from_iter(all.lines().filter(|it| it.contains(label))).join("\n"),
            prefix,
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The reply, if it is a success.
fn get(port: u16, path: &str) -> Option<String> {
    let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut reply).ok()?;
    (reply.split(' ').nth(1) == Some("200")).then_some(reply)
}
