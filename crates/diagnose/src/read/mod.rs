//! Helpers that several rules use to read the evidence.

pub mod api;
pub mod crashes;
pub mod crd;
pub mod errors;
pub mod fit;
pub mod json;
pub mod pods;
pub mod queries;
pub mod ranks;
pub mod ray;
pub mod refusals;
pub mod templates;
pub mod waiters;

/// The text between the first `start` and the next `end`.
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

pub fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}
