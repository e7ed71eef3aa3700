//! Where a run's time went.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a workload was doing. Each second of a run has exactly one activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Queued,
    Scheduling,
    Pulling,
    Starting,
    Running,
    Stalled,
    Lost,
    /// The operator was away, and no pod was left to tell.
    #[serde(other)]
    Unobserved,
}

impl Activity {
    pub const ALL: [Activity; 8] = {
        use Activity::*;
        [Queued, Scheduling, Pulling, Starting, Running, Stalled, Lost, Unobserved]
    };

    pub fn name(self) -> &'static str {
        match self {
            Activity::Queued => "queued",
            Activity::Scheduling => "scheduling",
            Activity::Pulling => "pulling",
            Activity::Starting => "starting",
            Activity::Running => "running",
            Activity::Stalled => "stalled",
            Activity::Lost => "lost",
            Activity::Unobserved => "unobserved",
        }
    }

    pub(super) fn is_start_up(self) -> bool {
        matches!(self, Activity::Scheduling | Activity::Pulling | Activity::Starting)
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Activity::Lost { "lost to restarts" } else { self.name() })
    }
}

/// A stretch of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    /// queued, scheduling, pulling, starting, running, stalled, lost or unobserved.
    #[schemars(with = "String")]
    pub activity: Activity,
    /// Its length.
    pub seconds: i64,
}

/// Amounts by activity. An activity that took nothing is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Breakdown(#[schemars(with = "BTreeMap<String, i64>")] BTreeMap<Activity, i64>);

impl Breakdown {
    pub fn get(&self, activity: Activity) -> i64 {
        self.0.get(&activity).copied().unwrap_or_default()
    }

    pub fn total(&self) -> i64 {
        self.0.values().fold(0, |sum, amount| sum.saturating_add(*amount))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Activity, i64)> + '_ {
        self.0.iter().map(|(activity, amount)| (*activity, *amount))
    }
}

impl Extend<(Activity, i64)> for Breakdown {
    fn extend<I: IntoIterator<Item = (Activity, i64)>>(&mut self, amounts: I) {
        for (activity, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0) {
            let sum = self.0.entry(activity).or_default();
            *sum = sum.saturating_add(amount);
        }
    }
}

impl FromIterator<(Activity, i64)> for Breakdown {
    fn from_iter<I: IntoIterator<Item = (Activity, i64)>>(amounts: I) -> Breakdown {
        let mut breakdown = Breakdown::default();
        breakdown.extend(amounts);
        breakdown
    }
}
