//! Counts the workloads, faults and states that the runs reached. A simulation proves nothing about
//! a state that it never reaches.

use std::fmt;
use std::str::FromStr;

macro_rules! marks {
    ($($mark:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum CoveragePoint { $($mark),* }

        impl CoveragePoint {
            pub const ALL: &[CoveragePoint] = &[$(CoveragePoint::$mark),*];
        }
    };
}

marks! {
    // Workloads
    RayCluster, K8sJobMode, HttpMode, SidecarMode, InteractiveMode, SelectedCluster, RayCronJob, RayService,
    IncrementalRayService, PyTorchJob, TfJob, MpiJob, XgBoostJob, PaddleJob, JaxJob, MxJob, MpiJobV2, JobSet, TrainJob,
    // Faults
    CrashBeforeWrite, CrashAfterWrite, Handover, StaleWatch, BrokenWatch, HalfOpenWatch, MissedEvents, LostReply, Conflict,
    TooManyRequests, ServerError, PodEvicted, ContainerCrashed, PodDeleted, PodVanished, PodUsurped, SpecEdited,
    WorkloadReplaced, PowerCut, Partition, NodeShutdown, Drain, Preemption, PodRefused, HardwareFault, NeighbourCrashed,
    PeerCrashed, HeadLostAtSubmission,
    // What becomes of nodes and their pods
    NodesForbidden, NodeSilent, NodeRebooted, PartitionHealed, NodeDeleted, OutOfService, TaintEviction, PodCollected, CleanExitOnSigterm,
    // States
    LeaderChanged, EventsReordered, WatchExpired, WriteFromStaleCache, NameWasTaken, PreconditionFailed, HeadReplaced,
    WorkerReplaced, ScaledDown, WorkerNamed, Outdated, ReplicaBroken, Suspended, WholeJobRestarted, CleanedUp,
    AttemptOver, JobSubmitted, JobRetried, JobComplete, JobFailed, TrainingSucceeded, TrainingFailed, ServiceUpgraded,
    UpgradeGivenUp, BlindRepeat, JobSetRestarted, JobSetCompleted, JobSetFailed,
    // What the operator does about disruptions
    ReleasedOnProof, ReleasedAfterWait, ReleasedEarly, HeldInOutage, HeldForVolume, SecondCopyAfterWait,
    SecondCopyOfBlockedRank, RankReplaced, CameBackWhole, FreeRetry, FailedRatherThanRerun, SucceededAfterDisruption,
    FinishedPodRemoved, NodeAvoided, NeighbourIgnored, UnrecordedRun, BlamedVictim, FailedAfterLeader,
}

impl FromStr for CoveragePoint {
    type Err = String;

    fn from_str(name: &str) -> Result<CoveragePoint, String> {
        let mark = CoveragePoint::ALL.iter().find(|mark| format!("{mark:?}") == name);
        mark.copied().ok_or(format!("{name:?} is no coverage point"))
    }
}

/// How often each mark was reached.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage(Vec<u64>);

impl Default for Coverage {
    fn default() -> Coverage {
        Coverage(vec![0; CoveragePoint::ALL.len()])
    }
}

impl Coverage {
    pub fn reach(&mut self, mark: CoveragePoint) {
        self.0[mark as usize] += 1;
    }

    /// For a state that lasts, and is seen at every tick.
    pub fn reach_once(&mut self, mark: CoveragePoint) {
        self.0[mark as usize] = 1;
    }

    pub fn count(&self, mark: CoveragePoint) -> u64 {
        self.0[mark as usize]
    }

    pub fn add(&mut self, other: &Coverage) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own += other);
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        CoveragePoint::ALL
            .iter()
            .try_for_each(|&mark| writeln!(f, "{:>10} {mark:?}", self.count(mark)))
    }
}
