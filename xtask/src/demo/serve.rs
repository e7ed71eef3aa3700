//! `cargo xtask demo serve`: the example RayService is edited and upgraded under a stream of
//! requests.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::NAMESPACE;
use super::example::Example;
use super::job::Job;
use crate::cluster::Cluster;
use crate::process::Run;
use crate::{interrupt, paths, step};

const PAUSE: Duration = Duration::from_millis(200);
/// In bash, so that the host needs no HTTP client. `$1` is the address.
const REQUEST: &str = r#"exec 3<>"/dev/tcp/$1/8000" && printf 'GET / HTTP/1.1\r\nHost: demo\r\nConnection: close\r\n\r\n' >&3 && cat <&3"#;

pub fn run(cluster: &Cluster, job: &Job, limit: Duration) -> Result<()> {
    Demo { cluster, job, limit, started: Instant::now(), requests: 0, failures: 0 }.run()
}

struct Demo<'a> {
    cluster: &'a Cluster,
    job: &'a Job<'a>,
    limit: Duration,
    started: Instant,
    requests: u32,
    failures: u32,
}

impl Demo<'_> {
    fn run(mut self) -> Result<()> {
        let Example { manifest, name, .. } = self.job.example;
        let first = std::fs::read_to_string(paths::checkout().join(manifest))?;
        self.apply(&format!("Applying {manifest} in namespace {NAMESPACE}"), &first)?;
        let address = interrupt::poll_for(
            "a first reply (see --timeout)",
            self.limit,
            Duration::from_secs(1),
            || {
                let address =
                    self.get(&format!("service/{name}-serve-svc"), "{.spec.clusterIP}")?;
                Ok((!address.is_empty() && self.request(&address).is_ok()).then_some(address))
            },
        )?;
        self.call_until(&address, |_, reply| Ok(reply == "Hello from release 1"))?;

        let second = first.replace("greeting: Hello", "greeting: Ahoy");
        self.apply(
            "Changing the greeting in serveConfigV2: the running application takes it up",
            &second,
        )?;
        self.call_until(&address, |_, reply| Ok(reply == "Ahoy from release 1"))?;

        let third = second.replace(r#"RELEASE, value: "1""#, r#"RELEASE, value: "2""#);
        self.apply(
            "Changing the pod: a new cluster takes over, and the old one is removed",
            &third,
        )?;
        self.call_until(&address, |demo, reply| {
            Ok(reply == "Ahoy from release 2"
                && !demo.get("rayclusters", "{.items[*].metadata.name}")?.contains(' '))
        })?;

        println!("\n{} requests, {} failed", self.requests, self.failures);
        ensure!(self.failures == 0, "requests failed");
        Ok(())
    }

    /// Shows each reply that differs from the one before.
    fn call_until(
        &mut self,
        address: &str,
        is_done: impl Fn(&Self, &str) -> Result<bool>,
    ) -> Result<()> {
        let mut shown = String::new();
        interrupt::poll_for("the expected reply (see --timeout)", self.limit, PAUSE, || {
            let outcome = self.request(address);
            self.requests += 1;
            self.failures += u32::from(outcome.is_err());
            let reply = outcome.unwrap_or_else(|error| format!("failed: {error:#}"));
            if reply != shown {
                eprintln!(
                    "{:>5} s  request {}: {reply}",
                    self.started.elapsed().as_secs(),
                    self.requests
                );
                shown = reply;
            }
            Ok(is_done(self, &shown)?.then_some(()))
        })
    }

    fn request(&self, address: &str) -> Result<String> {
        let reply = self
            .cluster
            .command("timeout")?
            .args(["30", "bash", "-c", REQUEST, "request", address])
            .capture()?;
        // Serve sends a short text as one chunk, between its length and the end mark.
        let chunks = reply
            .strip_prefix("HTTP/1.1 200")
            .and_then(|rest| rest.trim_end().strip_suffix("\r\n0"));
        chunks
            .and_then(|text| text.lines().last())
            .map(str::to_owned)
            .with_context(|| format!("{reply:?}"))
    }

    fn apply(&self, what: &str, manifest: &str) -> Result<()> {
        step(what);
        self.job.kubectl(&["apply", "--filename", "-"])?.stdout(Stdio::null()).feed(manifest)
    }

    /// Empty if there is no such object.
    fn get(&self, what: &str, template: &str) -> Result<String> {
        self.job
            .kubectl(&[
                "get",
                what,
                "--ignore-not-found",
                &format!("--output=jsonpath={template}"),
            ])?
            .capture()
    }
}
