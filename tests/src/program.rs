//! Runs `heliostat`, `kubectl` and `helm` against the test cluster.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

#[track_caller]
pub(crate) fn path_from(variable: &str) -> PathBuf {
    let Some(path) = std::env::var_os(variable) else {
        panic!("{variable} is not set: run `cargo xtask test`")
    };
    path.into()
}

pub fn checkout() -> PathBuf {
    path_from("HELIOSTAT_ROOT")
}

pub fn cluster_folder() -> PathBuf {
    path_from("HELIOSTAT_CLUSTER_DIR")
}

pub fn heliostat(args: &[&str]) -> Command {
    command(path_from("HELIOSTAT_BIN"), args)
}

pub fn kubectl(args: &[&str]) -> Command {
    command("kubectl".into(), args)
}

/// kubectl remembers for hours which version of a kind is served.
pub(crate) fn clear_kubectls_cache() {
    let folder = path_from("KUBECACHEDIR");
    if folder.exists() {
        std::fs::remove_dir_all(folder).unwrap();
    }
}

pub fn helm(args: &[&str]) -> Command {
    command("helm".into(), args)
}

fn command(program: PathBuf, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    // If the tests themselves run in a pod, this variable points at another cluster.
    command.args(args).env_remove("KUBERNETES_SERVICE_HOST");
    command
}

#[derive(Debug)]
pub struct Output {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// What a successful run printed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Checks the exit code, and that standard error has each of `parts`.
    #[track_caller]
    pub fn assert_ends(&self, code: i32, parts: &[&str]) {
        let has_parts = parts.iter().all(|part| self.stderr.contains(part));
        assert!(self.code == Some(code) && has_parts, "expected {code} and {parts:?}: {self:#?}");
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("not JSON ({error}): {self:#?}"))
    }
}

pub trait Run {
    fn run_with_input(&mut self, input: &str) -> Output;

    fn run(&mut self) -> Output {
        self.run_with_input("")
    }
}

impl Run for Command {
    fn run_with_input(&mut self, input: &str) -> Output {
        let child =
            self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // A program may end without reading it all.
            scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
