//! One test program, and which of its tests to run.

use std::process::{Command, Stdio};

use anyhow::Result;

use super::Args;
use crate::cargo::Executable;
use crate::process::Run;

pub struct Suite {
    pub program: Executable,
    /// The names of the tests that will run.
    pub tests: Vec<String>,
}

impl Suite {
    /// `None` if no test would run, so that no cluster is started for nothing.
    pub fn select(program: Executable, args: &Args) -> Result<Option<Self>> {
        let (filters, with_slow) = (&args.filters, args.all);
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
        tests.retain(|test| {
            !left_out.contains(test) && test.contains("::kueue::") == args.kueue.is_some()
        });
        Ok((!tests.is_empty()).then_some(Self { program, tests }))
    }

    /// Runs the tests as `cargo test` would, through a `command` that starts the program.
    pub fn passes(&self, mut command: Command) -> Result<bool> {
        let folder = &self.program.package_folder;
        command
            .args(["--include-ignored", "--exact"])
            .args(&self.tests)
            .current_dir(folder)
            .env("CARGO_MANIFEST_DIR", folder)
            .stdin(Stdio::null());
        Ok(command.start()?.wait()?.success())
    }
}
