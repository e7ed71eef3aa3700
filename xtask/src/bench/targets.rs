//! The performance targets that Heliostat's results are checked against.

use super::contender::{HELIOSTAT, JOB_SET, KUBERAY, LIMIT, TRAINING_OPERATOR};
use super::figures::{Figures, rounded};

const CREATION: &str = "1000 clusters: applied to all pods created, s";
const MEMORY: &str = "1000 clusters: peak memory, MiB";
const RESTART_MEMORY: &str = "1000 clusters: peak memory after a restart, MiB";
const RANKS: &str = "PyTorchJob of 1000 workers: applied to all pods and Services created, s";
const RAY_JOB: &str = "RayJob on real Ray: applied to Complete, s";
const BARE_LIST: &str = "Reading 10000 pods: a bare list, s";
/// The memory difference to expect between two processes that hold the same objects.
const NOISE_MIB: f64 = 1.0;

/// What a figure is divided by, or what is subtracted from it.
enum Against {
    Nothing,
    Contender(&'static str),
    OwnMeasure(&'static str),
    /// Like `OwnMeasure`, but the limit's ratio is allowed if it is above the maximum.
    Growth(&'static str),
    /// A measure and its contender.
    Less(&'static str, &'static str),
}

/// Each target: a measure, what it is compared with, and the maximum of the result.
const TARGETS: &[(&str, Against, f64)] = &[
    (CREATION, Against::Contender(LIMIT), 1.15),
    (CREATION, Against::Contender(KUBERAY), 0.5),
    (CREATION, Against::Contender("KubeRay, tuned"), 1.0),
    (CREATION, Against::Growth("100 clusters: applied to all pods created, s"), 10.5),
    (MEMORY, Against::Nothing, 64.0),
    (MEMORY, Against::Contender(KUBERAY), 0.2),
    (MEMORY, Against::OwnMeasure("100 clusters: peak memory, MiB"), 10.0),
    (RESTART_MEMORY, Against::Nothing, 64.0),
    (RESTART_MEMORY, Against::Contender(KUBERAY), 0.2),
    ("1000 clusters: CPU until all are ready, s", Against::Contender(KUBERAY), 1.0 / 3.0),
    (RANKS, Against::Contender(LIMIT), 1.25),
    (RANKS, Against::Contender(TRAINING_OPERATOR), 0.2),
    ("JobSet of 1000 pods: applied to all pods created, s", Against::Contender(JOB_SET), 1.0),
    (
        "JobSet of 1000 pods: a failure to all pods created again, s",
        Against::Contender(JOB_SET),
        1.0,
    ),
    (
        "Memory with the CRDs of JobSet and TrainJob, MiB",
        Against::Less("Memory without the CRDs of JobSet and TrainJob, MiB", HELIOSTAT),
        2.0,
    ),
    (
        "10000 jobs: applied to all pods created, s",
        Against::OwnMeasure("10000 jobs without history: applied to all pods created, s"),
        1.1,
    ),
    (
        "10000 jobs: peak memory, MiB",
        Against::Less("10000 jobs without history: peak memory, MiB", HELIOSTAT),
        10.0,
    ),
    ("10000 jobs: Runs kept", Against::Nothing, 5000.0),
    ("A folder of 1000 files: time added, s", Against::Nothing, 1.0),
    ("A small cluster beside a giant: applied to all pods created, s", Against::Nothing, 1.0),
    ("Start to ready at 100m CPU with 300 CRDs, s", Against::Nothing, 1.0),
    ("A standby creates a pod after a clean stop, s", Against::Nothing, 2.0),
    ("A standby creates a pod after a crash, s", Against::Nothing, 14.0),
    (RAY_JOB, Against::Contender(KUBERAY), 0.6),
    (RAY_JOB, Against::Less(RAY_JOB, LIMIT), 3.0),
    ("RayJob on real Ray: SUCCEEDED to Complete, s", Against::Nothing, 1.0),
    (
        "RayJob on real Ray: applied to Complete on a running cluster, s",
        Against::Contender(KUBERAY),
        0.5,
    ),
    (
        "PyTorchJob of 1000 workers: a failure to all pods created again, s",
        Against::Contender(LIMIT),
        1.25,
    ),
    ("50000 pods, 5000 nodes, 10000 finished jobs: peak memory, MiB", Against::Nothing, 200.0),
    ("Reading 10000 pods: status -A, s", Against::OwnMeasure(BARE_LIST), 1.5),
    ("Reading 10000 pods: doctor -A, s", Against::OwnMeasure(BARE_LIST), 1.5),
    ("Reading 10000 pods: the page's first view, s", Against::OwnMeasure(BARE_LIST), 1.5),
    ("DDP: a drain to the next step, s", Against::Nothing, 20.0),
    ("DDP: a preemption to the next step, s", Against::Nothing, 20.0),
    ("DDP: a power cut to the next step, s", Against::Nothing, 90.0),
    ("Idle for 5 minutes: writes but the lease", Against::Nothing, 0.0),
    ("Idle for 5 minutes: lists", Against::Nothing, 0.0),
    ("Unrelated pods and Secrets: memory added, MiB", Against::Nothing, NOISE_MIB),
    ("Unrelated pods and Secrets: memory added after a restart, MiB", Against::Nothing, NOISE_MIB),
];

/// A Markdown table of the targets for which this run has results.
pub fn table(figures: &Figures) -> String {
    let rows = TARGETS.iter().filter_map(|(measure, against, most)| {
        let own = figures.median(measure, HELIOSTAT)?;
        let (value, name) = match against {
            Against::Nothing => (own, ""),
            Against::Contender(other) => (own / figures.median(measure, other)?, *other),
            Against::OwnMeasure(other) | Against::Growth(other) => {
                (own / figures.median(other, HELIOSTAT)?, *other)
            }
            Against::Less(other, contender) => {
                (own - figures.median(other, contender)?, "(a difference)")
            }
        };
        let limits_growth = || match against {
            Against::Growth(other) => {
                Some(figures.median(measure, LIMIT)? / figures.median(other, LIMIT)?)
            }
            _ => None,
        };
        let most = limits_growth().map_or(*most, |growth| growth.max(*most));
        let verdict = if value <= most { "met" } else { "MISSED" };
        Some(format!(
            "| {measure} | {name} | {} | {} | {verdict} |\n",
            rounded(most),
            rounded(value)
        ))
    });
    "| Target | Divided by | At most | Heliostat | |\n|---|---|---|---|---|\n".to_owned()
        + &rows.collect::<String>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_target_compares_medians_and_needs_both() {
        let mut figures = Figures::default();
        for (contender, value) in [
            (LIMIT, 30),
            (LIMIT, 50),
            (HELIOSTAT, 99),
            (HELIOSTAT, 10),
            (HELIOSTAT, 52),
            (KUBERAY, 130),
        ] {
            figures
                .add(contender, &json!({"measure": CREATION, "value": value}).to_string())
                .unwrap();
        }
        assert!(
            figures.table().ends_with("| 40 (30–50) | 52 (10–99) | 130 |\n"),
            "{}",
            figures.table()
        );
        let verdicts: Vec<_> =
            table(&figures).lines().skip(2).map(|row| row.replace(CREATION, "")).collect();
        assert_eq!(
            verdicts,
            ["|  | Limit | 1.15 | 1.30 | MISSED |", "|  | KubeRay | 0.50 | 0.40 | met |"]
        );
    }

    #[test]
    fn time_may_grow_with_the_fleet_as_much_as_the_limits_does() {
        let (mut figures, few) = (Figures::default(), CREATION.replace("1000", "100"));
        for (contender, measure, value) in [
            (LIMIT, &*few, 2),
            (LIMIT, CREATION, 28),
            (HELIOSTAT, &*few, 2),
            (HELIOSTAT, CREATION, 24),
        ] {
            figures
                .add(contender, &json!({"measure": measure, "value": value}).to_string())
                .unwrap();
        }
        assert!(table(&figures).ends_with("| 14 | 12 | met |\n"), "{}", table(&figures));
    }
}
