//! A program's output as a terminal would have shown it.

use std::sync::LazyLock;

use regex::Regex;

/// The text without escape sequences and control characters. A progress bar that redraws with `\r`
/// is reduced to its last state.
pub fn plain_line(line: &str) -> String {
    static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new("\x1b(?:\\[[0-?]*[ -/]*[@-~]|\\][^\x07\x1b]*(?:\x07|\x1b\\\\)|[ -/]*[0-~])").ok()
    });
    let last = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default();
    let parts = ESCAPE.iter().flat_map(|escape| escape.split(last));
    parts.flat_map(str::chars).filter(|&c| c == '\t' || !crate::is_control(c)).collect()
}

/// The last plain lines that fit in `limit` bytes, with credentials masked.
pub fn tail(log: &[u8], limit: usize) -> String {
    let log = String::from_utf8_lossy(log);
    let (mut kept, mut room) = (Vec::new(), limit);
    for line in log.lines().rev().map(plain_line) {
        // One long line must leave room for the others.
        let line = crate::cut(crate::mask(&line), limit / 4);
        let Some(left) = room.checked_sub(line.len() + 1) else { break };
        room = left;
        kept.push(line + "\n");
    }
    crate::mask(&kept.into_iter().rev().collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_keeps_the_end_as_a_terminal_would_show_it() {
        let log =
            b"dropped line\n\x1b[31mred\x1b[0m\n10%\r50%\r100%\r\n\xff token=abc123\nValueError";
        assert_eq!(tail(log, 400), "dropped line\nred\n100%\n\u{fffd} token=***\nValueError\n");
        let long = format!("{}last", "line\n".repeat(1000));
        assert_eq!(tail(long.as_bytes(), 40), format!("{}last\n", "line\n".repeat(7)));
        assert!(tail("x".repeat(9000).as_bytes(), 400).len() <= 101);
    }
}
