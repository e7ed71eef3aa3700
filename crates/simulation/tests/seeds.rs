//! Replay a seed that fails with `cargo run -p heliostat-simulation SEED`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use heliostat_simulation::{CoveragePoint, run, run_all, run_focused};

const SEEDS: u64 = 300;

#[test]
fn every_invariant_holds_and_every_fault_and_state_is_reached() {
    let summary =
        run_all(&Vec::from_iter(0..SEEDS), 2, |seed| run(seed, false), |_, _| ()).unwrap();
    assert_eq!(summary.violations, []);
    // `BlindRepeat` is a known limitation of the operator, and too rare to require.
    let missed = CoveragePoint::ALL
        .iter()
        .filter(|&&mark| summary.coverage.count(mark) == 0 && mark != CoveragePoint::BlindRepeat);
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
    assert_withstands(
        CoveragePoint::RayCluster,
        &[CoveragePoint::Handover, CoveragePoint::StaleWatch],
        20,
    );
}

#[test]
fn a_conflict_is_not_taken_for_a_deletion() {
    assert_withstands(
        CoveragePoint::RayCluster,
        &[CoveragePoint::Conflict, CoveragePoint::SpecEdited],
        20,
    );
}

#[test]
fn a_status_whose_reply_was_lost_still_keeps_a_sidecar_from_a_second_head() {
    assert_withstands(
        CoveragePoint::SidecarMode,
        &[CoveragePoint::LostReply, CoveragePoint::StaleWatch, CoveragePoint::PodVanished],
        150,
    );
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
