//! One fault, and what to do about it.

use model::diagnosis::{Diagnosis, Severity};
use model::text;
use model::time::Time;

/// Its text holds no elapsed time or retry count, so that an unchanged fault costs no write.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    pub code: String,
    pub severity: Severity,
    pub summary: String,
    pub fix: String,
}

impl Finding {
    /// The one way to make a finding, so that all quoted text is bounded and plain.
    pub(crate) fn new(code: &str, severity: Severity, summary: impl AsRef<str>, fix: impl AsRef<str>) -> Finding {
        Finding {
            code: text::line(code, 64),
            severity,
            summary: text::line(summary.as_ref(), text::QUOTE_LIMIT),
            fix: text::lines(fix.as_ref(), text::QUOTE_LIMIT),
        }
    }

    /// `since` stays for as long as the code does.
    pub fn into_diagnosis(self, stored: Option<&Diagnosis>, now: Time) -> Diagnosis {
        let since = stored.filter(|stored| stored.code == self.code).map_or(now, |stored| stored.since);
        Diagnosis { code: self.code, severity: self.severity, summary: self.summary, fix: self.fix, since }
    }
}
