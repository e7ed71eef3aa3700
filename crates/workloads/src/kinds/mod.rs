//! For each kind of workload: what to read, and which rules and planner to give it to.

mod ray_cluster;
mod ray_cron_job;
mod ray_job;
mod ray_service;
mod training;

use diagnose::{Evidence, Report, diagnose};
use model::kind::Kind;
use model::workload::{Spec, Stored, Valid, Violation};
use plan::{Context, Plan};

use crate::{Decision, Input, Objects};

pub trait Workload: Spec {
    /// Nothing, if the objects are not all there yet.
    fn decide(input: &Input<Self>, objects: &dyn Objects) -> Option<Decision<Self>>;

    /// A plan that changes nothing but the diagnosis.
    fn hold(status: &Self::Status, cx: &Context) -> Plan<Self::Status>;

    /// Adds what the manifest alone says.
    fn describe<'a>(valid: &'a Valid<Self>, status: &'a Self::Status, evidence: Evidence<'a>) -> Evidence<'a>;

    /// The word for where it stands, for people.
    fn state(status: &Self::Status) -> String;

    /// Makes the status what its parent waits for, although not every pod is there.
    fn assume_ready(_status: &mut Self::Status) {}
}

/// Evaluates `$body` with `$W` as the spec type of a kind. `None` if the kind is no workload.
#[macro_export]
macro_rules! for_workload {
    ($kind:expr, $W:ident => $body:expr) => {
        $crate::for_workload!(@arms $kind, $W, $body,
            RayCluster: $crate::model::ray::cluster::RayClusterSpec,
            RayJob: $crate::model::ray::job::RayJobSpec,
            RayCronJob: $crate::model::ray::cron_job::RayCronJobSpec
        )
    };
    (@arms $kind:expr, $W:ident, $body:expr, $($name:ident: $spec:ty),*) => {
        match $kind {
            $($crate::model::kind::Kind::$name => {
                type $W = $spec;
                Some($body)
            })*
            $crate::model::kind::Kind::RAY_SERVICE => $crate::for_ray_service!($W => $body),
            _other => $crate::for_training_job!(_other, $W => $body),
        }
    };
}

/// The kinds that have a planner.
pub fn served_kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|&kind| for_workload!(kind, W => W::KIND).is_some())
}

/// What the rules say of a workload that has yet to be applied. Violations that are `known` are left out.
pub fn foresee(stored: &Stored, evidence: Evidence, known: &dyn Fn(&Violation) -> bool) -> Report {
    let report = for_workload!(evidence.kind, W => match stored.validate::<W>() {
        Ok(valid) => diagnose(&W::describe(&valid, &Default::default(), evidence)),
        Err(mut violations) => {
            violations.retain(|violation| !known(violation));
            diagnose(&Evidence { violations: &violations, ..evidence })
        }
    });
    report.unwrap_or_default()
}
