//! Runs other programs, with errors that name them.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::interrupt;

const POLL: Duration = Duration::from_millis(10);
const GRACE: Duration = Duration::from_secs(10);

pub trait Run {
    fn start(&mut self) -> Result<Running>;
    /// Runs to a successful end, with the output on the terminal.
    fn run(&mut self) -> Result<()>;
    /// Like `run`, with `input` as standard input.
    fn feed(&mut self, input: &str) -> Result<()>;
    /// Returns standard output, with standard error on the terminal.
    fn read(&mut self) -> Result<String>;
    /// Returns standard output, and keeps standard error for the error message. Use it for short
    /// commands. It ignores interruptions, so it also suits cleanup.
    fn capture(&mut self) -> Result<String>;
}

impl Run for Command {
    fn start(&mut self) -> Result<Running> {
        let child = self.spawn().with_context(|| format!("cannot start `{}`", describe(self)))?;
        Ok(Running { child, description: describe(self) })
    }

    fn run(&mut self) -> Result<()> {
        self.start()?.succeed()
    }

    fn feed(&mut self, input: &str) -> Result<()> {
        let mut running = self.stdin(Stdio::piped()).start()?;
        let written =
            running.child.stdin.take().context("no pipe to write to")?.write_all(input.as_bytes());
        // Report the program's failure first, since that explains a broken pipe.
        running.succeed()?;
        Ok(written?)
    }

    fn read(&mut self) -> Result<String> {
        let mut running = self.stdout(Stdio::piped()).start()?;
        let mut pipe = running.child.stdout.take().context("no pipe to read from")?;
        let reader = std::thread::spawn(move || {
            let mut text = String::new();
            pipe.read_to_string(&mut text).map(|_| text)
        });
        running.succeed()?;
        Ok(reader.join().map_err(|_| anyhow!("lost the output of `{}`", describe(self)))??)
    }

    fn capture(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot start `{}`", describe(self)))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{}` failed: {}", describe(self), complaint.trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// A child process that is stopped when dropped.
pub struct Running {
    child: Child,
    description: String,
}

impl Running {
    pub fn exited(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn wait(mut self) -> Result<ExitStatus> {
        interrupt::poll(POLL, || self.exited())
    }

    fn succeed(mut self) -> Result<()> {
        let description = std::mem::take(&mut self.description);
        let status = self.wait()?;
        ensure!(status.success(), "`{description}` failed ({status})");
        Ok(())
    }

    fn is_alive(&mut self) -> bool {
        matches!(self.exited(), Ok(None))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.is_alive() {
            return;
        }
        // Signalling fails only if the process has ended meanwhile.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let asked = Instant::now();
        while self.is_alive() && asked.elapsed() < GRACE {
            std::thread::sleep(POLL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The command line for error messages, without the `nsenter` wrapper, whose arguments end at `--`.
fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    let wrapper = if command.get_program() == "nsenter" {
        words.iter().position(|word| word == "--")
    } else {
        None
    };
    words[wrapper.map_or(0, |end| end + 1)..].join(" ")
}
