//! Upgrade, drain and idle settings of a RayCluster, read from Heliostat's annotations.

use std::str::FromStr;

use jiff::SignedDuration;

use super::cluster::RayClusterSpec;
use super::options::UpgradeType;
use crate::annotations::{
    self, DRAIN_TIMEOUT, IDLE_TIMEOUT, MAX_UNAVAILABLE, Timeout, UPGRADE_STRATEGY,
};
use crate::meta::Meta;
use crate::workload::Violations;

#[derive(Clone, Copy, Debug)]
pub struct LifecyclePolicy {
    pub strategy: Strategy,
    pub max_unavailable: Share,
    pub drain_timeout: DrainTimeout,
    /// How long an outdated head may wait for Ray's work to end. Unlimited unless the cluster
    /// itself has the drain-timeout annotation.
    pub head_timeout: Option<SignedDuration>,
    pub idle_timeout: Timeout,
}

/// What happens to pods that were created from an earlier spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    Keep,
    Recreate,
    Roll,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    Count(u32),
    Percent(u32),
}

/// `None` means no limit, and zero means no drain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DrainTimeout(pub Option<SignedDuration>);

impl Default for LifecyclePolicy {
    fn default() -> LifecyclePolicy {
        LifecyclePolicy {
            strategy: Strategy::Keep,
            max_unavailable: Share::Count(1),
            drain_timeout: DrainTimeout(Some(SignedDuration::from_mins(5))),
            head_timeout: None,
            idle_timeout: Timeout(None),
        }
    }
}

impl LifecyclePolicy {
    /// These defaults, overridden by the cluster's spec and annotations.
    pub fn of(self, spec: &RayClusterSpec, meta: &Meta) -> LifecyclePolicy {
        fn read<T: FromStr>(meta: &Meta, key: &str, default: T) -> T {
            meta.annotation(key).and_then(|text| text.parse().ok()).unwrap_or(default)
        }
        // A RayJob or RayService decides when its own cluster is replaced or suspended.
        let is_its_own = !super::has_ray_owner(meta);
        let strategy = match spec.upgrade_strategy.as_ref().and_then(|strategy| strategy.r#type) {
            _ if !is_its_own => Strategy::Keep,
            Some(UpgradeType::Recreate) => Strategy::Recreate,
            Some(UpgradeType::None) => read(meta, UPGRADE_STRATEGY, Strategy::Keep),
            None => read(meta, UPGRADE_STRATEGY, self.strategy),
        };
        LifecyclePolicy {
            strategy,
            max_unavailable: read(meta, MAX_UNAVAILABLE, self.max_unavailable),
            drain_timeout: read(meta, DRAIN_TIMEOUT, self.drain_timeout),
            head_timeout: read(meta, DRAIN_TIMEOUT, DrainTimeout(None)).0,
            idle_timeout: if is_its_own {
                read(meta, IDLE_TIMEOUT, self.idle_timeout)
            } else {
                Timeout(None)
            },
        }
    }
}

impl Share {
    /// A percentage gives at least 1, so that a rolling update can make progress.
    pub fn of(self, total: usize) -> usize {
        match self {
            Share::Count(count) => count as usize,
            Share::Percent(percent) => (total.saturating_mul(percent as usize) / 100).max(1),
        }
    }
}

impl DrainTimeout {
    /// The timeout as a pod's grace period, which cannot be unlimited.
    pub fn seconds(self) -> i64 {
        const YEAR: i64 = 365 * 24 * 3600;
        self.0.map_or(YEAR, |timeout| timeout.as_secs().min(YEAR))
    }
}

impl FromStr for Strategy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Strategy, Self::Err> {
        match text {
            "RollingUpdate" => Ok(Strategy::Roll),
            "None" => Ok(Strategy::Keep),
            _ => Err("Write RollingUpdate or None."),
        }
    }
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Share, Self::Err> {
        let share = match text.strip_suffix('%') {
            Some(percent) => {
                percent.parse().ok().filter(|it| (1..=100).contains(it)).map(Share::Percent)
            }
            None => text.parse().ok().filter(|&count| count > 0).map(Share::Count),
        };
        share.ok_or("Write a count of 1 or more, or a percentage from 1% to 100%.")
    }
}

impl FromStr for DrainTimeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<DrainTimeout, Self::Err> {
        match text {
            "0" | "0s" => Ok(DrainTimeout(Some(SignedDuration::ZERO))),
            _ => text.parse().map(|Timeout(timeout)| DrainTimeout(timeout)),
        }
    }
}

pub(crate) fn check(spec: &RayClusterSpec, meta: &Meta, violations: &mut Violations) {
    fn fault<T: FromStr<Err = &'static str>>(text: &str) -> Option<&'static str> {
        text.parse::<T>().err()
    }
    let parsers = [
        (UPGRADE_STRATEGY, fault::<Strategy> as fn(&str) -> _),
        (MAX_UNAVAILABLE, fault::<Share>),
        (DRAIN_TIMEOUT, fault::<DrainTimeout>),
        (IDLE_TIMEOUT, fault::<Timeout>),
    ];
    for (key, fault) in parsers {
        if let Some((text, fix)) = meta.annotation(key).and_then(|text| Some((text, fault(text)?)))
        {
            violations.add(annotations::path(key), format!("is {text:?}"), fix);
        }
    }
    let recreates =
        spec.upgrade_strategy.as_ref().is_some_and(|it| it.r#type == Some(UpgradeType::Recreate));
    if recreates && meta.annotation(UPGRADE_STRATEGY) == Some("RollingUpdate") {
        violations.add(
            annotations::path(UPGRADE_STRATEGY),
            "conflicts with upgradeStrategy Recreate",
            "Keep one of the two.",
        );
    }
}
