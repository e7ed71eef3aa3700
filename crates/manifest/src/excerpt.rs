//! A place in a file, and the text there.

use std::ops::Range;

use serde::Serialize;
use text::credentials::is_credential_name;

use crate::source::Source;

/// The maximum characters shown, and the maximum of those before the marked text.
const WIDTH: usize = 140;
const LEAD: usize = 80;
/// How many bytes on each side of the mark are searched for credentials. JSON may be one long line.
const REACH: usize = 2000;

/// Safe to print. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Excerpt {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// That line, or the part of it around the mark.
    #[serde(skip)]
    pub text: String,
    /// The bytes of `text` to point at.
    #[serde(skip)]
    pub marked: Range<usize>,
}

impl Excerpt {
    /// `secrets` are the parts of the file to hide, in order.
    pub(crate) fn of(source: &Source, at: &Range<usize>, secrets: &[Range<usize>]) -> Excerpt {
        let all = &source.text;
        let (line, extent) = source.line_at(at.start);
        let start = all.floor_char_boundary(at.start.min(extent.end));
        let from = all.ceil_char_boundary(start.saturating_sub(REACH).max(extent.start));
        let to = all.floor_char_boundary(extent.end.min(start + REACH));
        let end = all.floor_char_boundary(at.end.clamp(start, to));

        let up_to =
            |end| text::lines(&hidden(all, from..end, secrets).replace('\t', " "), usize::MAX);
        let (mark_start, mark_end) = (up_to(start).chars().count(), up_to(end).chars().count());
        let skipped = if mark_end > WIDTH { mark_start.saturating_sub(LEAD) } else { 0 };
        let mut shown: Vec<char> = up_to(to).chars().skip(skipped).take(WIDTH + 1).collect();
        for (index, is_cut) in [(0, skipped > 0), (WIDTH, true)] {
            if let Some(edge) = shown.get_mut(index).filter(|_| is_cut) {
                *edge = '…';
            }
        }
        let within = |index: usize| {
            shown.iter().take(index.saturating_sub(skipped)).map(|c| c.len_utf8()).sum()
        };
        Excerpt {
            file: source.name.clone(),
            line,
            column: all[extent.start..start].chars().count() + 1,
            marked: within(mark_start)..within(mark_end),
            text: shown.into_iter().collect(),
        }
    }

    /// An excerpt of text that failed to parse. Without a tree, secret values cannot be identified,
    /// so the line's value is hidden if it might be one.
    pub(crate) fn of_unparsed(
        source: &Source,
        at: &Range<usize>,
        document: &Range<usize>,
    ) -> Excerpt {
        let all = &source.text;
        let (_, line) = source.line_at(at.start);
        let before = all[..line.start].lines().rev().take(2);
        let is_near_secret =
            before.chain(all[line.start..].lines().take(2)).any(is_credential_name);
        let key = all[line.clone()].find(": ").map_or(0, |colon| colon + 2);
        let is_secret = is_near_secret || all[document.clone()].contains("kind: Secret");
        Excerpt::of(source, at, is_secret.then_some(line.start + key..line.end).as_slice())
    }
}

fn hidden(text: &str, range: Range<usize>, secrets: &[Range<usize>]) -> String {
    let (mut shown, mut next) = (String::new(), range.start);
    for secret in
        secrets.iter().filter(|secret| secret.start < range.end && secret.end > range.start)
    {
        shown += text.get(next..secret.start).unwrap_or_default();
        shown += "***";
        next = next.max(secret.end);
    }
    shown + text.get(next..range.end).unwrap_or_default()
}
