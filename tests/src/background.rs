//! A command that keeps running while the test reads its output.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

/// Dropping it kills the process.
pub struct Background {
    process: Child,
    lines: Arc<Mutex<Vec<String>>>,
    reader: JoinHandle<()>,
}

impl Background {
    pub fn start(command: &mut Command) -> Background {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        Background::read(process.stdout.take().unwrap(), process)
    }

    /// Reads standard error too.
    pub fn start_merged(command: &mut Command) -> Background {
        let (output, input) = std::io::pipe().unwrap();
        let process = command.stdout(input.try_clone().unwrap()).stderr(input).spawn().unwrap();
        // The pipe ends only once the command has let go of it too.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        Background::read(output, process)
    }

    fn read(output: impl Read + Send + 'static, process: Child) -> Background {
        let (output, lines) = (BufReader::new(output), Arc::<Mutex<Vec<_>>>::default());
        let shared = lines.clone();
        let reader = std::thread::spawn(move || {
            output.lines().for_each(|line| shared.lock().push(line.unwrap()))
        });
        Background { process, lines, reader }
    }

    #[track_caller]
    pub fn wait_line(&self, text: &str) -> String {
        let has_text = |line: &String| line.contains(text);
        let lines = eventually(
            &format!("a line with {text:?}"),
            || self.lines.lock().clone(),
            |it| it.iter().any(has_text),
        );
        lines.into_iter().find(has_text).unwrap()
    }

    /// Ctrl-C.
    pub fn interrupt(&self) {
        kill_process(Pid::from_child(&self.process), Signal::INT).unwrap();
    }

    /// Waits for the command to exit successfully, and returns all its lines.
    #[track_caller]
    pub fn finish(self) -> Vec<String> {
        self.finish_with(0)
    }

    #[track_caller]
    pub fn finish_with(mut self, code: i32) -> Vec<String> {
        let look = || {
            let status = self.process.try_wait().unwrap().filter(|_| self.reader.is_finished());
            (status, self.lines.lock().clone())
        };
        let (status, lines) = eventually("the command to end", look, |it| it.0.is_some());
        assert_eq!(status.unwrap().code(), Some(code), "{lines:#?}");
        lines
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
