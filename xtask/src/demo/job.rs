//! Runs an example job and follows it to its end.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::NAMESPACE;
use super::example::Example;
use super::fault::{self, Fault};
use super::progress::{Outcome, Progress};
use crate::process::Run;
use crate::{interrupt, paths, step};

pub struct Job<'a> {
    pub example: &'a Example,
    /// Gives a kubectl command aimed at the demo's cluster.
    pub kubectl: &'a dyn Fn() -> Result<Command>,
}

impl Job<'_> {
    pub fn create_namespace(&self) -> Result<()> {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        self.kubectl(&["apply", "--filename", "-"])?
            .stdout(Stdio::null())
            .feed(&namespace.to_string())
    }

    /// Runs the job to its end. `check_operator` fails the wait early if the operator has stopped.
    pub fn run(&self, limit: Duration, check_operator: impl FnMut() -> Result<()>) -> Result<()> {
        self.start(|manifest| manifest)?;
        let outcome = self.follow(limit, check_operator, |progress| progress.outcome)?;
        step("The job's output");
        let log = self.kubectl(&["logs", self.example.log])?.read();
        let has_failed = outcome == Outcome::Failed;
        let lines = log.iter().flat_map(|log| log.lines());
        lines.filter(|line| has_failed || is_jobs_own(line)).for_each(|line| println!("{line}"));
        ensure!(!has_failed, "the {} failed", self.example.kind);
        log.map(drop)
    }

    /// Runs the job with a fault, and returns once the operator has diagnosed it.
    pub fn run_into(&self, fault: Fault, limit: Duration) -> Result<()> {
        self.start(|manifest| fault::manifest(fault, manifest))?;
        let has_ended = self.follow(
            limit,
            || Ok(()),
            |it| (it.is_stuck || it.outcome.is_some()).then_some(!it.is_stuck),
        )?;
        ensure!(!has_ended, "the {} ended with no diagnosis", self.example.kind);
        let plural = self.example.kind.to_lowercase() + "s";
        step(format!("kubectl get {plural}"));
        self.kubectl(&["get", &plural])?.run()
    }

    /// Deletes an earlier run's job, which will not run again and whose pods hold memory.
    pub fn remove_earlier(&self) -> Result<()> {
        let delete = [
            "delete",
            &self.reference(),
            "--ignore-not-found",
            "--cascade=foreground",
            "--timeout=120s",
        ];
        self.kubectl(&delete)?.stdout(Stdio::null()).run()
    }

    /// Applies the example, as `edit` changes it.
    pub fn start(&self, edit: impl FnOnce(String) -> String) -> Result<()> {
        step(format!("Running {} in namespace {NAMESPACE}", self.example.manifest));
        let manifest =
            edit(std::fs::read_to_string(paths::checkout().join(self.example.manifest))?);
        self.kubectl(&["apply", "--filename", "-"])?.stdout(Stdio::null()).feed(&manifest)
    }

    /// Lets the job be deleted while no operator runs.
    pub fn remove_finalizers(&self) -> Result<()> {
        if self.get(&[&self.reference(), "--ignore-not-found"])?["metadata"]["finalizers"]
            .is_array()
        {
            let patch = r#"{"metadata": {"finalizers": null}}"#;
            self.kubectl(&[
                "patch",
                &self.reference(),
                "--type=merge",
                "--request-timeout=30s",
                "--patch",
                patch,
            ])?
            .capture()?;
        }
        Ok(())
    }

    /// Prints the job's progress until `end` gives a value. Calls `before_look` each second.
    pub fn follow<T>(
        &self,
        limit: Duration,
        mut before_look: impl FnMut() -> Result<()>,
        end: impl Fn(&Progress) -> Option<T>,
    ) -> Result<T> {
        let started = Instant::now();
        let mut shown = Vec::new();
        interrupt::poll_for("the job to end (see --timeout)", limit, Duration::from_secs(1), || {
            before_look()?;
            let progress = Progress::of(&self.get(&[&self.reference()])?, &self.get(&["pods"])?);
            for line in progress.lines.iter().filter(|line| !shown.contains(*line)) {
                eprintln!("{:>5} s  {line}", started.elapsed().as_secs());
            }
            let end = end(&progress);
            shown = progress.lines;
            Ok(end)
        })
    }

    fn reference(&self) -> String {
        format!("{}/{}", self.example.kind, self.example.name)
    }

    /// Null if kubectl prints nothing.
    pub fn get(&self, what: &[&str]) -> Result<Value> {
        let text = self
            .kubectl(&["get", "--output=json", "--request-timeout=30s"])?
            .args(what)
            .capture()?;
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = (self.kubectl)()?;
        command.args(["--namespace", NAMESPACE]).args(arguments);
        Ok(command)
    }
}

/// Whether a line is neither one of Ray's notices nor the submitter's.
fn is_jobs_own(line: &str) -> bool {
    let starts = ["wait-for-head: ", "Job '", "Running entrypoint for job "];
    !line.contains("\tINFO ") && !starts.iter().any(|start| line.starts_with(start))
}
