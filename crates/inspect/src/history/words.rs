//! A record's figures in words, for the command line and the page.

use model::run::{Attempt, Breakdown};

/// The two largest units, such as `3h20m`.
pub fn duration(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')];
    let mut units = units.into_iter().skip_while(|(length, _)| *length > seconds.max(1));
    let (length, letter) = units.next().unwrap_or((1, 's'));
    let rest = units.next().map(|(next, letter)| (seconds % length / next, letter));
    let rest =
        rest.filter(|(count, _)| *count > 0).map(|(count, letter)| format!("{count}{letter}"));
    format!("{}{letter}{}", seconds.max(0) / length, rest.unwrap_or_default())
}

/// Accelerator-seconds as hours, with fewer decimals for larger amounts.
pub fn hours(seconds: i64) -> String {
    match seconds as f64 / 3600.0 {
        0.0 => "0".to_owned(),
        hours @ ..10.0 => format!("{hours:.2}"),
        hours @ ..100.0 => format!("{hours:.1}"),
        hours => format!("{hours:.0}"),
    }
}

pub fn percent(part: i64, of: &Breakdown) -> f64 {
    100.0 * part as f64 / of.total().max(1) as f64
}

/// Such as "2 pods on node1, node2; exit codes 0, 1 (3 times)".
pub fn pods(attempt: &Attempt) -> String {
    let mut words = text::counted(attempt.pods.max(0) as usize, "pod");
    if !attempt.nodes.is_empty() {
        let is_cut = attempt.nodes.len() >= Attempt::MAX_NODES;
        words += &format!(
            " on {}{}",
            text::some_of(&attempt.nodes),
            if is_cut { " at least" } else { "" }
        );
    }
    let code = |(code, count): (&String, &i32)| match count {
        1 => code.clone(),
        _ => format!("{code} ({count} times)"),
    };
    if !attempt.exit_codes.is_empty() {
        let plural = if attempt.exit_codes.len() == 1 { "" } else { "s" };
        words += &format!(
            "; exit code{plural} {}",
            Vec::from_iter(attempt.exit_codes.iter().map(code)).join(", ")
        );
    }
    text::line(&words, text::QUOTE_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        let durations = [-5, 0, 59, 60, 3725, 90_000, i64::MAX].map(duration);
        assert_eq!(durations, ["0s", "0s", "59s", "1m", "1h2m", "1d1h", "106751991167300d15h"]);
        assert_eq!([0, 36, 45_000, 3_600_000].map(hours), ["0", "0.01", "12.5", "1000"]);
    }
}
