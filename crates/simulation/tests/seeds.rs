//! Replay a seed that fails with `cargo run -p heliostat-simulation SEED`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use heliostat_simulation::CoveragePoint::{self, *};
use heliostat_simulation::{run, run_all, run_focused};

const QUICK_SEEDS: u64 = 60;
const SEEDS: u64 = 200;
/// A workload, its faults and a number of seeds, for the states that `SEEDS` seldom reach.
const FOCUSED: [(CoveragePoint, &[CoveragePoint], u64); 4] = [
    (PyTorchJob, &[PowerCut, Partition], 30),
    (PyTorchJob, &[Preemption, NodeShutdown, PeerCrashed], 10),
    (TfJob, &[Partition], 16),
    (RayService, &[], 4),
];
/// The known exceptions to the invariants, which no run has to reach.
const EXCEPTIONS: [CoveragePoint; 4] =
    [BlindRepeat, UnrecordedRun, BlamedVictim, FailedAfterLeader];

#[test]
fn every_invariant_holds() {
    let summary = run_all(&Vec::from_iter(0..QUICK_SEEDS), 2, |seed| run(seed, false), |_, _| ());
    assert_eq!(summary.unwrap().violations, []);
}

#[test]
#[ignore = "slow"]
fn every_invariant_holds_and_every_fault_and_state_is_reached() {
    let seeds = |count| Vec::from_iter(0..count);
    let mut summary = run_all(&seeds(SEEDS), 2, |seed| run(seed, false), |_, _| ()).unwrap();
    assert_eq!(summary.violations, []);
    for (workload, faults, count) in FOCUSED {
        let run = |seed| run_focused(seed, workload, faults);
        let focused = run_all(&seeds(count), 2, run, |_, _| ()).unwrap();
        assert_eq!(focused.violations, [], "{workload:?} with {faults:?}");
        summary.coverage.add(&focused.coverage);
    }
    let missed = CoveragePoint::ALL
        .iter()
        .filter(|&&mark| summary.coverage.count(mark) == 0 && !EXCEPTIONS.contains(&mark));
    assert_eq!(missed.collect::<Vec<_>>(), [] as [&CoveragePoint; 0], "\n{}", summary.coverage);
}

/// Any change to the operator's requests changes what a seed does, so a regression test keeps the
/// mix of faults that reproduces the bug, and not a seed.
#[track_caller]
fn assert_withstands(workload: CoveragePoint, faults: &[CoveragePoint], seeds: u64) {
    for seed in 0..seeds {
        let outcome = run_focused(seed, workload, faults).unwrap();
        assert_eq!(outcome.violation, None, "seed {seed}\n{}", outcome.trace.join("\n"));
    }
}

#[test]
fn a_standby_with_lagging_watches_makes_no_second_head() {
    assert_withstands(RayCluster, &[Handover, StaleWatch], 20);
}

#[test]
fn a_conflict_is_not_taken_for_a_deletion() {
    assert_withstands(RayCluster, &[Conflict, SpecEdited], 20);
}

#[test]
#[ignore = "slow"]
fn a_status_whose_reply_was_lost_still_keeps_a_sidecar_from_a_second_head() {
    assert_withstands(SidecarMode, &[LostReply, StaleWatch, PodVanished], 150);
}

#[test]
fn a_job_is_not_submitted_again_to_a_later_head() {
    for workload in [K8sJobMode, HttpMode, SelectedCluster] {
        let run = |seed| run_focused(seed, workload, &[HeadLostAtSubmission, StaleWatch]);
        let summary = run_all(&Vec::from_iter(0..20), 1, run, |_, _| ()).unwrap();
        assert_eq!((summary.violations, summary.coverage.count(BlindRepeat)), (vec![], 0));
    }
}

#[test]
fn a_deleted_rank_that_exits_cleanly_has_not_finished() {
    assert_withstands(JaxJob, &[PodDeleted, StaleWatch], 10);
}

#[test]
fn a_head_that_is_refused_or_removed_unseen_costs_no_retry() {
    assert_withstands(SidecarMode, &[PodRefused, Preemption, MissedEvents], 10);
}

#[test]
#[ignore = "slow"]
fn a_rank_that_came_and_went_behind_a_dead_watch_does_not_run_again_alone() {
    assert_withstands(MpiJob, &[HalfOpenWatch, Preemption], 100);
}

#[test]
fn a_job_that_reports_before_its_pods_is_not_believed() {
    assert_withstands(JobSet, &[Preemption, StaleWatch, MissedEvents], 10);
}

#[test]
#[ignore = "slow"]
fn a_pod_that_a_suspension_deleted_has_not_failed() {
    assert_withstands(JobSet, &[MissedEvents, BrokenWatch, Drain, PodRefused, SpecEdited], 300);
}

#[test]
#[ignore = "slow"]
fn an_mpi_job_outlasts_what_its_namesake_left() {
    assert_withstands(MpiJobV2, &[WorkloadReplaced, StaleWatch], 10);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..6 {
        let [first, second] = [(); 2].map(|()| run(seed, true).unwrap());
        assert!(first.trace.len() > 10, "{:?}", first.trace);
        assert_eq!(first.trace, second.trace);
        assert_eq!(first.coverage, run(seed, false).unwrap().coverage, "tracing changes the run");
    }
}
