//! Times as Kubernetes stores them.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU64;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A time in whole seconds, so that a round trip through the API server does not change it.
///
/// It counts from just before the earliest timestamp, so that an `Option` of it takes 8 bytes and
/// not 24. A cached pod has nine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(NonZeroU64);

impl Time {
    /// Rounds up. Use it for the start of a wait, which rounding down would shorten.
    pub fn not_before(time: Timestamp) -> Time {
        after(time, SignedDuration::from_nanos(999_999_999)).into()
    }

    pub fn timestamp(self) -> Timestamp {
        after(Timestamp::MIN, SignedDuration::from_secs(self.0.get().cast_signed() - 1))
    }

    pub fn seconds_since(self, earlier: Time) -> i64 {
        self.0.get().cast_signed() - earlier.0.get().cast_signed()
    }

    pub fn plus_seconds(self, seconds: impl Into<i64>) -> Timestamp {
        after(self.timestamp(), SignedDuration::from_secs(seconds.into()))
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
        Time(NonZeroU64::MIN.saturating_add(time.as_second().abs_diff(Timestamp::MIN.as_second())))
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Timestamp {
        time.timestamp()
    }
}

impl Default for Time {
    fn default() -> Time {
        Timestamp::UNIX_EPOCH.into()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_timestamp_keeps_its_second_and_its_order() {
        let all = [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX];
        let times = all.map(Time::from);
        assert_eq!(times.map(|it| it.timestamp().as_second()), all.map(Timestamp::as_second));
        assert!(times.is_sorted() && times[1] == Time::default());
    }
}
