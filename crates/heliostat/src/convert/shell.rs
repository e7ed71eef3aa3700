//! Splits a shell line into commands and words. Words keep their quotes, since another shell will
//! read them.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    pub words: Vec<String>,
    /// `;`, `&`, `&&`, `||` or `|`; empty at the end of the text.
    pub separator: &'static str,
}

impl Command {
    pub fn starts_with(&self, words: &[&str]) -> bool {
        self.words.iter().take(words.len()).eq(words)
    }

    pub fn text(&self) -> String {
        self.words.join(" ")
    }
}

pub fn commands(text: &str) -> Result<Vec<Command>, &'static str> {
    let mut chars = text.chars().peekable();
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    loop {
        let next = chars.next();
        let separator = match next {
            None => Some(""),
            Some(';' | '\n') => Some(";"),
            Some('|') => Some(if chars.next_if_eq(&'|').is_some() { "||" } else { "|" }),
            Some('&') if word.ends_with(['<', '>']) || chars.peek() == Some(&'>') => None,
            Some('&') => Some(if chars.next_if_eq(&'&').is_some() { "&&" } else { "&" }),
            Some(_) => None,
        };
        let starts_redirection =
            matches!(next, Some('<' | '>' | '&')) && !word.chars().all(is_of_redirection);
        if (separator.is_some() || starts_redirection || next.is_some_and(char::is_whitespace))
            && !word.is_empty()
        {
            words.push(std::mem::take(&mut word));
        }
        match (next, separator) {
            (_, Some(separator)) if !words.is_empty() => {
                commands.push(Command { words: std::mem::take(&mut words), separator });
            }
            (None, _) => return Ok(commands),
            (_, Some(_)) => {}
            (Some('<'), _) if word.ends_with('<') => return Err("has a here-document"),
            (Some('#'), _) if word.is_empty() => while chars.next_if(|&c| c != '\n').is_some() {},
            (Some('\\'), _) if chars.next_if_eq(&'\n').is_some() => {}
            (Some(c), _) if c.is_whitespace() => {}
            (Some(c), _) => copy_group(c, &mut chars, &mut word)?,
        }
    }
}

fn is_of_redirection(c: char) -> bool {
    c.is_ascii_digit() || matches!(c, '<' | '>' | '&')
}

/// `None` unless the word is a redirection, such as `2>&1`, `&>log` or `>`. Otherwise, whether its
/// target is the next word.
pub fn redirection(word: &str) -> Option<bool> {
    let rest = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '&');
    rest.starts_with(['<', '>']).then(|| word.ends_with(['<', '>', '&']))
}

/// Appends `first` to `word`. If it opens a quote or a bracket, also copies up to the matching end.
fn copy_group(
    first: char,
    chars: &mut Peekable<Chars>,
    word: &mut String,
) -> Result<(), &'static str> {
    let (mut c, mut awaited) = (first, Vec::new());
    loop {
        let follows_dollar = word.ends_with('$');
        word.push(c);
        match (awaited.last(), c) {
            (Some(&end), _) if c == end => drop(awaited.pop()),
            (Some('\''), _) => {}
            (_, '\\') => word.extend(chars.next()),
            (Some('"'), '(') if follows_dollar => awaited.push(')'),
            (Some('"'), _) => {}
            (_, '(') => awaited.push(')'),
            (_, '{') if follows_dollar => awaited.push('}'),
            (_, '\'' | '"' | '`') => awaited.push(c),
            _ => {}
        }
        if awaited.is_empty() {
            return Ok(());
        }
        c = chars.next().ok_or("has a quote or a bracket that is never closed")?;
    }
}

/// A value without the quotes around it.
pub fn unquoted(word: &str) -> String {
    let within = |quote| word.strip_prefix(quote)?.strip_suffix(quote);
    within('"')
        .map(|text| text.replace("\\\"", "\""))
        .unwrap_or_else(|| within('\'').unwrap_or(word).to_owned())
}
