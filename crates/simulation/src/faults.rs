//! Which faults a run injects, and how often. Each run enables only a subset, because a fault that
//! is always on can hide other bugs.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::clock::{Millis, SECOND};
use crate::coverage::CoveragePoint::{self, *};

/// Each fault's maximum probability, per thousand writes, requests, watch events, pods, submissions or ticks.
const LIMITS: [(CoveragePoint, u32); 27] = [
    (CrashBeforeWrite, 50),
    (CrashAfterWrite, 50),
    (Conflict, 150),
    (LostReply, 250),
    (TooManyRequests, 150),
    (ServerError, 150),
    (StaleWatch, 300),
    (BrokenWatch, 80),
    (HalfOpenWatch, 40),
    (MissedEvents, 80),
    (Handover, 50),
    (PodEvicted, 50),
    (ContainerCrashed, 50),
    (PodDeleted, 50),
    (PodVanished, 50),
    (PodUsurped, 60),
    (SpecEdited, 200),
    (WorkloadReplaced, 20),
    (PowerCut, 40),
    (Partition, 50),
    (NodeShutdown, 15),
    (Drain, 30),
    (Preemption, 40),
    (PodRefused, 150),
    (HardwareFault, 15),
    (PeerCrashed, 500),
    (HeadLostAtSubmission, 200),
];

/// The faults for which a workload may spend a retry.
const FAILURES: [CoveragePoint; 6] =
    [PodEvicted, ContainerCrashed, PodDeleted, PodVanished, PodUsurped, HeadLostAtSubmission];
const DISRUPTIONS: [CoveragePoint; 7] =
    [PowerCut, Partition, NodeShutdown, Drain, Preemption, PodRefused, HardwareFault];

#[derive(Default)]
pub struct Faults {
    chances: BTreeMap<CoveragePoint, u32>,
    /// The maximum delay of one watch event.
    pub longest_lag: Millis,
    /// When fault injection stops.
    pub end: Millis,
}

impl Faults {
    pub fn choose(rng: &mut Rng) -> Faults {
        // A failure or an edit excuses much of what the operator must not do after a disruption.
        let left_out = match rng.u8(..10) {
            0..4 => DISRUPTIONS.to_vec(),
            4..6 => Vec::new(),
            6 => FAILURES.to_vec(),
            _ => [&FAILURES[..], &[SpecEdited, WorkloadReplaced]].concat(),
        };
        let chance = |(fault, limit)| {
            let is_on = rng.u8(..5) < 3 && !left_out.contains(&fault);
            (fault, if is_on { rng.u32(limit / 5..=limit) } else { 0 })
        };
        let chances = LIMITS.into_iter().map(chance).collect();
        Faults {
            chances,
            longest_lag: [1, 4, 20][rng.usize(..3)] * SECOND,
            end: rng.u64(10..=45) * SECOND,
        }
    }

    /// Only these faults, at twice their usual maximum probability.
    pub fn only(faults: &[CoveragePoint]) -> Faults {
        let chances = LIMITS.into_iter().filter(|(fault, _)| faults.contains(fault));
        let chances = chances.map(|(fault, limit)| (fault, 2 * limit)).collect();
        Faults { chances, longest_lag: 20 * SECOND, end: 45 * SECOND }
    }

    pub fn strikes(&self, fault: CoveragePoint, now: Millis, rng: &mut Rng) -> bool {
        now < self.end && self.chances.get(&fault).is_some_and(|&chance| rng.u32(..1000) < chance)
    }
}
