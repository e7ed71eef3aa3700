//! Counts the workloads, faults and states that the runs reached. A simulation proves nothing about
//! a state that it never reaches.

use std::fmt;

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
    IncrementalRayService, PyTorchJob, TfJob, MpiJob, XgBoostJob, PaddleJob, JaxJob, MxJob,
    // Faults
    CrashBeforeWrite, CrashAfterWrite, Handover, StaleWatch, BrokenWatch, HalfOpenWatch, MissedEvents, LostReply, Conflict,
    TooManyRequests, ServerError, PodEvicted, ContainerCrashed, PodDeleted, PodVanished, PodUsurped, SpecEdited,
    WorkloadReplaced,
    // States
    LeaderChanged, EventsReordered, WatchExpired, WriteFromStaleCache, NameWasTaken, PreconditionFailed, HeadReplaced,
    WorkerReplaced, ScaledDown, WorkerNamed, Outdated, ReplicaBroken, Suspended, WholeJobRestarted, CleanedUp,
    AttemptOver, JobSubmitted, JobRetried, JobComplete, JobFailed, TrainingSucceeded, TrainingFailed, ServiceUpgraded,
    UpgradeGivenUp, BlindRepeat,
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
