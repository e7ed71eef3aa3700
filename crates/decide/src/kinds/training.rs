use std::sync::Arc;

use diagnose::{Evidence, Ranks};
use model::kind::Kind;
use model::training::status::{Stage, TrainingStatus};
use model::training::{Framework, Layout, TrainingJob, TrainingSpec};
use model::view::Pod;
use plan::training::{self, Observed, WAIT_CONTAINER};
use plan::{Context, Plan};

use crate::{Blind, Decision, Feed, Input, Objects, Workload};

#[macro_export]
#[doc(hidden)]
macro_rules! for_training_job {
    ($kind:expr, $W:ident => $body:expr) => {
        $crate::model::for_framework!($kind, TheFramework => {
            type $W = $crate::model::training::TrainingSpec<TheFramework>;
            $body
        })
    };
}

type JobInput<'a, F> = Input<'a, TrainingSpec<F>>;

impl<F: Framework> Workload for TrainingSpec<F> {
    fn decide(input: &JobInput<F>, objects: &dyn Objects) -> Option<Decision<Self>> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return Some(input.hold(input.evidence()));
        }
        let job = match input.stored.validate::<Self>() {
            Ok(job) => job,
            Err(violations) => {
                let evidence = Evidence { violations: &violations, ..input.evidence() };
                return Some(input.decide(evidence, |cx| training::reject(F::FACTS.kind, meta, input.status, cx)));
            }
        };
        match observe(&job, input, objects) {
            Ok(seen) => Some(advance(&job, seen, input)),
            Err(Blind::NotYet) => None,
            Err(Blind::Unwatchable(kind)) => {
                Some(input.hold(Evidence { unwatchable: Some(&kind), ..input.evidence() }))
            }
        }
    }

    fn hold(status: &TrainingStatus, cx: &Context) -> Plan<TrainingStatus> {
        training::hold(F::FACTS.kind, status, cx)
    }

    fn describe<'a>(_: &'a TrainingJob<F>, _: &'a TrainingStatus, evidence: Evidence<'a>) -> Evidence<'a> {
        Evidence { ranks: Some(Ranks::default()), ..evidence }
    }

    fn state(status: &TrainingStatus) -> String {
        status.current().map(|condition| condition.r#type.clone()).unwrap_or_default()
    }
}

fn observe<F: Framework>(job: &TrainingJob<F>, input: &JobInput<F>, objects: &dyn Objects) -> Result<Observed, Blind> {
    let own = F::FACTS.kind;
    let mut seen = Observed {
        pods: objects.children(Feed::below(own, Kind::Pod), own, &job.meta)?,
        services: objects.children(Feed::below(own, Kind::Service), own, &job.meta)?,
        ..Observed::default()
    };
    for kind in training::other_kinds(job, &input.situation.settings.training) {
        let children = objects.children(Feed::below(own, kind), own, &job.meta)?;
        seen.others.extend(children.into_iter().map(|child| (kind, child)));
    }
    Ok(seen)
}

fn advance<F: Framework>(job: &TrainingJob<F>, seen: Observed, input: &JobInput<F>) -> Decision<TrainingSpec<F>> {
    let pods = pods_to_examine(job, &seen, input.status);
    let layout = Layout::of(&job.meta, &job.spec.0);
    let awaited = layout.roles.iter().find_map(|role| F::awaited(&layout, role));
    let ranks = awaited.map_or_else(Ranks::default, |rank| {
        let name = layout.host(rank);
        let peer = pods.iter().map(Arc::as_ref).find(|pod| pod.meta.name == name);
        Ranks { peer, wait_container: WAIT_CONTAINER, port: rank.role.port }
    });
    let evidence = Evidence { pods: &pods, ranks: Some(ranks), ..input.evidence() };
    let decide = |seen: &Observed| input.decide(evidence, |cx| training::plan(job, input.status, seen, cx));
    match decide(&seen) {
        decision if decision.report.is_partial => decide(&Observed { is_inquiry_open: true, ..seen }),
        decision => decision,
    }
}

/// Once an attempt is over, what went wrong with it is a result and no longer a fault.
fn pods_to_examine<F: Framework>(job: &TrainingJob<F>, seen: &Observed, status: &TrainingStatus) -> Vec<Arc<Pod>> {
    let attempt = training::history(&job.meta, &seen.pods).attempt;
    let is_unexplained = status.is(Stage::Failed) && status.diagnosis.is_none();
    // A pod that ended after the job did was a victim.
    let ended_first = |pod: &Pod| {
        let mut ends = pod.containers.iter().filter_map(|it| it.state.terminated.as_ref()?.finished_at).peekable();
        pod.is_dead() && (ends.peek().is_none() || ends.any(|end| status.completion_time.is_none_or(|it| end <= it)))
    };
    let is_wanted = |pod: &&Arc<Pod>| {
        pod.place.as_ref().is_some_and(|place| place.attempt == attempt)
            && (status.end().is_none() || (is_unexplained && ended_first(pod)))
    };
    seen.pods.iter().filter(is_wanted).cloned().collect()
}
