//! Lines of a log, and how far a log has been printed.

use jiff::Timestamp;

#[derive(Debug, PartialEq)]
pub struct Line {
    /// The Unix epoch if the log has no timestamps.
    pub time: Timestamp,
    /// Without the line break.
    pub text: Vec<u8>,
}

impl Line {
    /// Splits off the kubelet's timestamp prefix. The continuation of a very long line has none,
    /// and gets `previous`.
    pub fn stamped(raw: &[u8], previous: Timestamp) -> Line {
        let raw = raw.strip_suffix(b"\n").unwrap_or(raw);
        let space = raw.iter().position(|&byte| byte == b' ');
        let parts = space
            .and_then(|at| Some((str::from_utf8(&raw[..at]).ok()?.parse().ok()?, &raw[at + 1..])));
        let (time, text) = parts.unwrap_or((previous, raw));
        Line { time, text: text.to_vec() }
    }

    /// The text as a terminal would show it, without escape sequences.
    pub fn plain(&self) -> String {
        text::log::plain_line(&String::from_utf8_lossy(&self.text))
    }
}

/// The latest timestamp that was printed, and how many lines had that timestamp. A reopened log
/// repeats lines, because `sinceTime` has a resolution of one second.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub time: Timestamp,
    lines: usize,
}

impl Cursor {
    pub fn advance(&mut self, line: &Line) {
        // Standard output and standard error are stamped separately, so times may step back.
        if line.time > self.time {
            *self = Cursor { time: line.time, lines: 0 };
        }
        self.lines += usize::from(line.time == self.time);
    }

    /// Whether this line of a reopened log was already printed. Call it on each line in order.
    pub fn has_passed(&mut self, line: &Line) -> bool {
        let is_one_of_the_last = line.time == self.time && self.lines > 0;
        self.lines -= usize::from(is_one_of_the_last);
        is_one_of_the_last || line.time < self.time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(raw: &str) -> Line {
        Line::stamped(raw.as_bytes(), Timestamp::default())
    }

    #[test]
    fn a_log_that_is_reopened_anywhere_repeats_and_loses_nothing() {
        let stamped = ["00.1Z a", "00.2Z b", "00.2Z b", "00.2Z c", "01Z d"]
            .map(|it| line(&format!("2026-01-01T00:00:{it}")));
        for log in [stamped, ["a", "b", "b", "c", "d"].map(line)] {
            for printed in 0..=log.len() {
                let mut cursor = Cursor::default();
                log[..printed].iter().for_each(|line| cursor.advance(line));
                assert!(
                    log.iter().skip_while(|line| cursor.has_passed(line)).eq(&log[printed..]),
                    "{printed}"
                );
            }
        }
    }

    #[test]
    fn a_line_that_is_older_than_the_one_before_is_not_repeated() {
        let log = ["00.2Z a", "00.1Z b"].map(|it| line(&format!("2026-01-01T00:00:{it}")));
        let mut cursor = Cursor::default();
        log.iter().for_each(|line| cursor.advance(line));
        assert!(log.iter().all(|line| cursor.has_passed(line)));
    }

    #[test]
    fn only_the_kubelets_time_is_taken_off() {
        assert_eq!(
            line("2026-01-01T00:00:00Z   2026-01-01T00:00:00Z a\n").text,
            b"  2026-01-01T00:00:00Z a"
        );
        assert_eq!(line("rest of a line\n").text, b"rest of a line");
    }

    #[test]
    fn a_terminal_gets_text_alone() {
        assert_eq!(
            line("10%\r\x1b]0;title\x07\x1b[32m99%\x1b[0m\tdone\u{9b}\r\n").plain(),
            "99%\tdone"
        );
    }
}
