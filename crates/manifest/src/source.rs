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
        let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
            String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
        };
        let text = match bytes {
            [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
        };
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
