//! Heliostat's own settings on a workload. They are annotations, so that the manifest stays valid
//! for the upstream operators.

use std::str::FromStr;

use jiff::SignedDuration;

use crate::diagnosis::LOGS_IN_STATUS;
use crate::meta::Meta;
use crate::training::keys;
use crate::training::spec::RestartScope;
use crate::workload::Violations;

/// How long a job may take to start.
pub const START_DEADLINE: &str = "heliostat.dev/start-deadline";
pub const UPGRADE_STRATEGY: &str = "heliostat.dev/upgrade-strategy";
pub const MAX_UNAVAILABLE: &str = "heliostat.dev/max-unavailable";
pub const DRAIN_TIMEOUT: &str = "heliostat.dev/drain-timeout";
pub const IDLE_TIMEOUT: &str = "heliostat.dev/idle-timeout";
/// How long a pod on a silent node keeps its place.
pub const NODE_LOSS_TIMEOUT: &str = "heliostat.dev/node-loss-timeout";

/// Fails a job and frees its pods. The value says who asked.
pub const CANCELLED_BY: &str = "heliostat.dev/cancelled-by";
/// Who created the workload, for its record. Nothing verifies the value.
pub const SUBMITTED_BY: &str = "heliostat.dev/submitted-by";

/// Every annotation that users may set.
pub const SETTINGS: &[&str] = &[
    START_DEADLINE,
    UPGRADE_STRATEGY,
    MAX_UNAVAILABLE,
    DRAIN_TIMEOUT,
    IDLE_TIMEOUT,
    NODE_LOSS_TIMEOUT,
    keys::RESTART_SCOPE,
    keys::FINISH_TIMEOUT,
    keys::STALL_TIMEOUT,
    LOGS_IN_STATUS,
    CANCELLED_BY,
    SUBMITTED_BY,
];

/// `None` disables the timeout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeout(pub Option<SignedDuration>);

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Timeout, Self::Err> {
        if text == "off" {
            return Ok(Timeout(None));
        }
        duration(text)
            .map(Some)
            .map(Timeout)
            .map_err(|_| "Write a duration such as 90s or 1h30m, or off.")
    }
}

pub fn start_deadline(meta: &Meta) -> Option<SignedDuration> {
    duration(meta.annotation(START_DEADLINE)?).ok()
}

/// The words that follow "the job" in the message of a job that is cancelled.
pub fn cancellation(meta: &Meta) -> Option<String> {
    meta.annotation(CANCELLED_BY).map(|who| format!("was cancelled by {}", text::line(who, 253)))
}

pub fn node_loss_timeout(meta: &Meta) -> Option<SignedDuration> {
    duration(meta.annotation(NODE_LOSS_TIMEOUT)?).ok()
}

/// A positive duration such as `90s` or `1h30m`, or a number of seconds.
pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let parsed = text.parse().map(SignedDuration::from_secs).ok().or_else(|| text.parse().ok());
    parsed
        .filter(SignedDuration::is_positive)
        .ok_or_else(|| format!("{text:?} is not a positive duration"))
}

/// The field path of an annotation.
pub fn path(key: &str) -> String {
    format!("metadata.annotations[{key:?}]")
}

/// Checks the settings that every kind has.
pub(crate) fn check(meta: &Meta, violations: &mut Violations) {
    check_duration(meta, NODE_LOSS_TIMEOUT, violations);
}

pub(crate) fn check_job(meta: &Meta, violations: &mut Violations) {
    check_duration(meta, START_DEADLINE, violations);
}

/// Checks the settings of kinds that restart all their ranks.
pub(crate) fn check_restarts(meta: &Meta, violations: &mut Violations) {
    if let Some(Err(cause)) = meta.annotation(keys::RESTART_SCOPE).map(str::parse::<RestartScope>) {
        violations.add(
            path(keys::RESTART_SCOPE),
            format!("cannot be read: {cause}"),
            "Use Pod or Job.",
        );
    }
    if let Some(Err(fix)) = meta.annotation(keys::STALL_TIMEOUT).map(str::parse::<Timeout>) {
        violations.add(path(keys::STALL_TIMEOUT), "cannot be read", fix);
    }
}

fn check_duration(meta: &Meta, key: &str, violations: &mut Violations) {
    if let Some(Err(cause)) = meta.annotation(key).map(duration) {
        let fix = "Write one such as 90s, 10m or 1h30m.";
        violations.add(path(key), format!("cannot be read: {cause}"), fix);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_are_gos_or_plain_seconds() {
        let millis = |text| duration(text).ok().map(|duration| duration.as_millis());
        assert_eq!(["90", "90s", "1m30s", "1.5m"].map(millis), [Some(90_000); 4]);
        assert_eq!(["", "0", "-5s", "soon", "1e99"].map(millis), [None; 5]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_duration_is_the_sum_of_its_parts(hours in 0..100_000i64, minutes in 0..1000i64, millis in 1..100_000i64) {
            let parsed = duration(&format!("{hours}h{minutes}m{}.{:03}s", millis / 1000, millis % 1000));
            prop_assert_eq!(parsed, Ok(SignedDuration::from_millis((hours * 60 + minutes) * 60_000 + millis)));
        }

        #[test]
        fn any_duration_that_is_taken_gives_a_later_time(text in "[+-]?([0-9]{1,20}(\\.[0-9]{0,12})?(h|m|s|ms|ns|d)?){1,3}") {
            let now = jiff::Timestamp::from_second(1_800_000_000).unwrap();
            match duration(&text) {
                Ok(duration) => prop_assert!(crate::time::after(now, duration) > now),
                Err(cause) => prop_assert!(cause.contains(&text)),
            }
        }
    }
}
