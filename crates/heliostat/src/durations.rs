//! Durations in flags, which may also count days.

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Such as `90s`, `1h30m` or `7d`, or a number of seconds.
pub fn parse(text: &str) -> Result<SignedDuration, &'static str> {
    let in_days =
        || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let duration = text.parse().map(SignedDuration::from_secs).ok().or_else(in_days);
    duration
        .filter(SignedDuration::is_positive)
        .ok_or("expected a duration such as 90s, 1h30m or 7d")
}
