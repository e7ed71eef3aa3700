//! Sanitises text from users, logs and servers for a status, an Event or a terminal.

pub mod credentials;
pub mod log;
pub mod projection;
pub mod traceback;
pub mod yaml;

use credentials::mask;

/// The most bytes of outside text that one message quotes.
pub const QUOTE_LIMIT: usize = 2000;

/// One line with no control characters or credentials, of at most `limit` bytes.
pub fn line(text: &str, limit: usize) -> String {
    let words =
        text.split(|c: char| c.is_whitespace() || is_control(c)).filter(|word| !word.is_empty());
    cut(mask(&words.collect::<Vec<_>>().join(" ")), limit)
}

/// Like [`line()`], but keeps line breaks and indentation, for tracebacks and patches.
pub fn lines(text: &str, limit: usize) -> String {
    cut(mask(&text.chars().filter(|&c| c == '\n' || !is_control(c)).collect::<String>()), limit)
}

/// Also matches the Unicode bidirectional controls, which reorder text on a terminal.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Cuts the middle out, since an error's subject comes first and its cause last.
fn cut(text: String, limit: usize) -> String {
    const GAP: &str = " … ";
    if text.len() <= limit {
        return text;
    }
    let half = limit.saturating_sub(GAP.len()) / 2;
    let (start, end) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}{GAP}{}", &text[..start], &text[end..])
}

/// Whether the name of a Kubernetes object occurs in `text` as a whole word.
pub fn has_name(text: &str, name: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.'));
    words.any(|word| word.trim_end_matches('.') == name)
}

/// "1 error", "2 errors"
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "a, b, c and 4 more"
pub fn some_of<T: AsRef<str>>(items: &[T]) -> String {
    const SHOWN: usize = 3;
    let shown = items.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_cannot_reach_a_terminal() {
        assert_eq!(line("a\x1b[2J\r\nb\u{202e}c", 100), "a [2J b c");
        assert_eq!(lines("a\x1b[2J\r\n  b", 100), "a[2J\n  b");
    }

    #[test]
    fn long_text_keeps_both_ends_within_the_limit() {
        let cut = line(&format!("start {} end", "é".repeat(500)), 41);
        assert!(cut.len() <= 41 && cut.starts_with("start") && cut.ends_with("end"), "{cut}");
    }
}
