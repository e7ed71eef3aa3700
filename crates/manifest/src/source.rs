//! A file's text. Positions everywhere are byte offsets into it.

use std::cell::OnceCell;
use std::ops::Range;

pub struct Source {
    pub name: String,
    pub text: String,
    line_starts: OnceCell<Vec<usize>>,
}

impl Source {
    /// As in kubectl: UTF-16 needs its byte order mark, and bytes that are not text become U+FFFD.
    pub fn decode(name: &str, bytes: &[u8]) -> Source {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        Source { name: text::line(name, 1000), text, line_starts: OnceCell::new() }
    }

    /// The number of the line that holds `offset`, and its extent without the line break.
    pub fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts.get_or_init(|| {
            let ends = self.text.match_indices(['\n', '\r']).map(|(at, _)| at);
            let ends = ends.filter(|&at| !self.text[at..].starts_with("\r\n"));
            std::iter::once(0).chain(ends.map(|at| at + 1)).collect()
        });
        let number = starts.partition_point(|&start| start <= offset);
        let start = starts[number - 1];
        let line = &self.text[start..starts.get(number).copied().unwrap_or(self.text.len())];
        (number, start..start + line.trim_end_matches(['\n', '\r']).len())
    }
}
