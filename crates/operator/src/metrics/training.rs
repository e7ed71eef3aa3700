//! The Training Operator's counters, and the jobs in each stage.

use std::collections::BTreeMap;
use std::fmt;

use model::kind::Kind;
use model::training::status::{Stage, TrainingStatus};
use model::training::{facts, frameworks};
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::{Labels, gauge};
use crate::cache::Cache;

/// Each counter's name suffix, and the reason of the Event that it counts, without the kind prefix.
const COUNTED: [(&str, &str); 5] = [
    ("created", "Created"),
    ("successful", "Succeeded"),
    ("failed", "Failed"),
    ("restarted", "Restarting"),
    ("deleted", "SuccessfulDeleteJob"),
];

#[derive(Default)]
pub struct Counters([Family<Labels, Counter>; COUNTED.len()]);

impl Counters {
    pub fn register(&self, registry: &mut Registry) {
        for ((word, _), family) in COUNTED.iter().zip(&self.0) {
            registry.register(
                format!("training_operator_jobs_{word}"),
                format!("Training jobs {word}"),
                family.clone(),
            );
        }
    }

    /// Counts an Event. Events are emitted only when the status changes, so an operator restart
    /// counts nothing twice.
    pub fn note_event(&self, kind: Kind, namespace: &str, reason: &str) {
        let Some(facts) = facts(kind) else { return };
        let reason = reason.strip_prefix(kind.name()).unwrap_or(reason);
        if let Some((_, family)) =
            COUNTED.iter().zip(&self.0).find(|((_, counted), _)| *counted == reason)
        {
            family.get_or_create(&labels(namespace, facts.framework)).inc();
        }
    }
}

fn labels(namespace: &str, framework: &str) -> Labels {
    vec![("job_namespace", namespace.to_owned()), ("framework", framework.to_owned())]
}

pub fn encode(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    use Stage::*;
    let mut counts = BTreeMap::<Labels, f64>::new();
    for facts in frameworks::ALL {
        for job in cache.workloads(facts.kind) {
            let status: TrainingStatus = job.status();
            let stage = [Failed, Succeeded, Suspended, Restarting, Running]
                .into_iter()
                .find(|it| status.is(*it));
            let mut labels = labels(&job.meta.namespace, facts.framework);
            labels.push(("stage", stage.unwrap_or(Created).name().to_owned()));
            *counts.entry(labels).or_default() += 1.0;
        }
    }
    gauge(out, "heliostat_training_jobs", "Training jobs, by their current condition", counts)
}
