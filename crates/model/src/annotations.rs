//! Heliostat's own settings on a workload. They are annotations, so that the manifest stays valid for other operators.

use jiff::SignedDuration;

use crate::meta::Meta;
use crate::workload::Violations;

/// How long a job may take to start.
pub const START_DEADLINE: &str = "heliostat.dev/start-deadline";
pub const UPGRADE_STRATEGY: &str = "heliostat.dev/upgrade-strategy";
pub const MAX_UNAVAILABLE: &str = "heliostat.dev/max-unavailable";
pub const DRAIN_TIMEOUT: &str = "heliostat.dev/drain-timeout";
pub const IDLE_TIMEOUT: &str = "heliostat.dev/idle-timeout";

/// All that users set.
pub const SETTINGS: &[&str] =
    &[START_DEADLINE, UPGRADE_STRATEGY, MAX_UNAVAILABLE, DRAIN_TIMEOUT, IDLE_TIMEOUT, "heliostat.dev/restart-scope"];

pub fn start_deadline(meta: &Meta) -> Option<SignedDuration> {
    duration(meta.annotation(START_DEADLINE)?).ok()
}

/// A positive duration such as `90s` or `1h30m`, or a number of seconds.
pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let parsed = text.parse().map(SignedDuration::from_secs).ok().or_else(|| text.parse().ok());
    parsed.filter(SignedDuration::is_positive).ok_or_else(|| format!("{text:?} is not a positive duration"))
}

/// The field path of an annotation.
pub fn path(key: &str) -> String {
    format!("metadata.annotations[{key:?}]")
}

pub(crate) fn check_job(meta: &Meta, violations: &mut Violations) {
    if let Some(Err(cause)) = meta.annotation(START_DEADLINE).map(duration) {
        violations.add(
            path(START_DEADLINE),
            format!("cannot be read: {cause}"),
            "Write one such as 90s, 10m or 1h30m.",
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_gos_or_plain_seconds() {
        let millis = |text| duration(text).ok().map(|duration| duration.as_millis());
        assert_eq!(["90", "90s", "1m30s", "1.5m"].map(millis), [Some(90_000); 4]);
        assert_eq!(["", "0", "-5s", "soon", "1e99"].map(millis), [None; 5]);
    }
}
