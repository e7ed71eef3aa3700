//! A command that keeps running while the test reads its output.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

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
        let (output, lines) =
            (BufReader::new(process.stdout.take().unwrap()), Arc::<Mutex<Vec<_>>>::default());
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

    /// Waits for the command to exit successfully, and returns all its lines.
    #[track_caller]
    pub fn finish(mut self) -> Vec<String> {
        let look = || self.process.try_wait().unwrap().filter(|_| self.reader.is_finished());
        assert_eq!(
            eventually("the command to end", look, Option::is_some).unwrap().code(),
            Some(0)
        );
        self.lines.lock().clone()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
