//! Builds the workspace's programs and finds them.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::paths;
use crate::process::Run;

#[derive(Clone, Copy)]
pub enum Profile {
    /// Shares compiled dependencies with the tests.
    Dev,
    Release,
}

/// A program that Cargo built.
pub struct Executable {
    pub path: PathBuf,
    /// The name of its Cargo target.
    pub target: String,
    pub package_folder: PathBuf,
    pub is_test: bool,
}

pub fn command() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(paths::checkout());
    // `cargo run` set these to describe xtask. Build scripts that watch them, as ring's does, would
    // run again whenever a build from a shell follows one from here.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

/// `heliostat`, to run on this machine.
pub fn heliostat() -> Result<PathBuf> {
    only(build(&["build", "--package", "heliostat", "--bin", "heliostat"], &[])?)
}

/// `heliostat`, statically linked.
pub fn static_heliostat(profile: Profile) -> Result<PathBuf> {
    ensure!(
        cfg!(target_os = "linux"),
        "an image needs a Linux binary; run `docker build -f Containerfile .` instead"
    );
    let profile = match profile {
        // Its lines would bury those of the steps that run beside it.
        Profile::Dev => "--quiet",
        Profile::Release => "--release",
    };
    // `cargo rustc` passes the flag only to the final crate, whereas RUSTFLAGS would rebuild every
    // dependency.
    let arguments = ["rustc", "--package", "heliostat", "--bin", "heliostat", profile];
    only(build(&arguments, &["--", "-C", "target-feature=+crt-static"])?)
}

/// The program that runs one trial of the benchmark.
pub fn bench_trial() -> Result<PathBuf> {
    // Select `heliostat` too, so that the dependencies resolve to the same features and are not
    // rebuilt.
    only(build(
        &[
            "build",
            "--release",
            "--package",
            "heliostat",
            "--package",
            "heliostat-tests",
            "--bin",
            "bench",
        ],
        &[],
    )?)
}

/// The workspace's test programs; `selection` is as for `cargo test`.
pub fn tests(selection: &[&str]) -> Result<Vec<Executable>> {
    // Always the whole workspace: a part of it would resolve other features and compile
    // dependencies again.
    let mut built = build(&["test", "--workspace", "--no-run"], selection)?;
    built.retain(|executable| executable.is_test);
    built.sort_by(|a, b| (&a.package_folder, &a.target).cmp(&(&b.package_folder, &b.target)));
    Ok(built)
}

fn build(arguments: &[&str], trailing: &[&str]) -> Result<Vec<Executable>> {
    let messages = command()
        .args(arguments)
        .arg("--message-format=json-render-diagnostics")
        .args(trailing)
        .read()?;
    Ok(messages.lines().filter_map(executable_in).collect())
}

fn executable_in(message: &str) -> Option<Executable> {
    let message: Value = serde_json::from_str(message).ok()?;
    Some(Executable {
        path: message["executable"].as_str()?.into(),
        target: message["target"]["name"].as_str()?.into(),
        package_folder: PathBuf::from(message["manifest_path"].as_str()?).parent()?.into(),
        is_test: message["profile"]["test"].as_bool()?,
    })
}

fn only(mut built: Vec<Executable>) -> Result<PathBuf> {
    Ok(built.pop().context("cargo built no binary")?.path)
}
