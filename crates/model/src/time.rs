//! Times as Kubernetes stores them.

use std::borrow::Cow;
use std::fmt;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A time in whole seconds, so that a round trip through the API server does not change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Timestamp")]
pub struct Time(Timestamp);

impl Time {
    /// Rounds up. Use it for the start of a wait, which rounding down would shorten.
    pub fn not_before(time: Timestamp) -> Time {
        after(time, SignedDuration::from_nanos(999_999_999)).into()
    }

    pub fn timestamp(self) -> Timestamp {
        self.0
    }

    pub fn seconds_since(self, earlier: Time) -> i64 {
        self.0.as_second() - earlier.0.as_second()
    }

    pub fn plus_seconds(self, seconds: impl Into<i64>) -> Timestamp {
        after(self.0, SignedDuration::from_secs(seconds.into()))
    }
}

/// Adds without overflow: stored times and durations come from users.
pub fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.saturating_add(duration).unwrap_or(Timestamp::MAX)
}

/// A duration in a flag, such as `90s`, `1h30m` or `7d`, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<SignedDuration, &'static str> {
    let in_days =
        || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let duration = text.parse().map(SignedDuration::from_secs).ok().or_else(in_days);
    duration
        .filter(SignedDuration::is_positive)
        .ok_or("expected a duration such as 90s, 1h30m or 7d")
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Time {
        Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
