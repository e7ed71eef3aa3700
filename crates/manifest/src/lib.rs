//! Users' files, read as kubectl reads them, with the position of every field.

mod document;
mod excerpt;
mod files;
pub mod limits;
mod scalar;
mod source;
mod split;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

pub use document::Document;
pub use excerpt::Excerpt;
pub use files::read;
pub use split::parse;

/// All that was read, in the order of the input.
#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    pub errors: Vec<(ParseError, Excerpt)>,
    /// Why a file could not be opened or is too large.
    pub failures: Vec<String>,
}

/// Something wrong with the text itself, whatever kind of object it describes.
#[derive(Debug)]
pub struct ParseError {
    pub effect: Effect,
    pub problem: String,
    pub fix: &'static str,
    at: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// kubectl refuses the document.
    Refused,
    /// kubectl silently drops some text.
    Dropped,
    /// The file exceeds one of our [`limits`], and the rest of it was not read.
    Unread,
}

impl ParseError {
    fn new(
        effect: Effect,
        at: Range<usize>,
        problem: impl Into<String>,
        fix: &'static str,
    ) -> ParseError {
        ParseError { effect, problem: problem.into(), fix, at }
    }

    fn refused(at: Range<usize>, problem: impl Into<String>, fix: &'static str) -> ParseError {
        ParseError::new(Effect::Refused, at, problem, fix)
    }
}
