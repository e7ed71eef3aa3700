//! One test program, and which of its tests to run.

use std::process::{Command, Stdio};

use anyhow::Result;

use crate::cargo::Executable;
use crate::process::Run;

pub struct Suite {
    pub program: Executable,
    /// The names of the tests that will run.
    pub tests: Vec<String>,
    arguments: Vec<String>,
}

impl Suite {
    /// `None` if no test would run, so that no cluster is started for nothing.
    pub fn select(
        program: Executable,
        filters: &[String],
        with_slow: bool,
    ) -> Result<Option<Self>> {
        let names = |flags: &[&str]| -> Result<Vec<String>> {
            let list =
                Command::new(&program.path).arg("--list").args(flags).args(filters).capture()?;
            Ok(list
                .lines()
                .filter_map(|line| line.strip_suffix(": test"))
                .map(str::to_owned)
                .collect())
        };
        let left_out = if with_slow { Vec::new() } else { names(&["--ignored"])? };
        let mut tests = names(&[])?;
        tests.retain(|test| !left_out.contains(test));
        if tests.is_empty() {
            return Ok(None);
        }
        let arguments = with_slow
            .then(|| "--include-ignored".into())
            .into_iter()
            .chain(filters.to_vec())
            .collect();
        Ok(Some(Self { program, tests, arguments }))
    }

    /// Runs the tests as `cargo test` would, through a `command` that starts the program.
    pub fn passes(&self, mut command: Command) -> Result<bool> {
        let folder = &self.program.package_folder;
        command
            .args(&self.arguments)
            .current_dir(folder)
            .env("CARGO_MANIFEST_DIR", folder)
            .stdin(Stdio::null());
        Ok(command.start()?.wait()?.success())
    }
}
