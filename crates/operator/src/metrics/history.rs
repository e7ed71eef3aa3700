//! Where the time of finished attempts went, and how full the history is.

use std::fmt;
use std::sync::{OnceLock, Weak};

use model::run::{Activity, Attempt, Run};
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::{Labels, gauge};
use crate::history::History;

#[derive(Default)]
pub struct Counters {
    runs: Family<Labels, Counter>,
    seconds: Family<Labels, Counter>,
    accelerator_seconds: Family<Labels, Counter>,
    failures: Family<Labels, Counter>,
    pub source: OnceLock<Weak<History>>,
}

impl Counters {
    pub fn register(&self, registry: &mut Registry) {
        for (name, help, family) in [
            ("runs", "Runs that have ended, by result", &self.runs),
            ("run_seconds", "The time of attempts that have ended, by activity", &self.seconds),
            (
                "accelerator_seconds",
                "That time, multiplied by the accelerators held",
                &self.accelerator_seconds,
            ),
            ("history_failures", "Records and logs that were not saved, by step", &self.failures),
        ] {
            registry.register(format!("heliostat_{name}"), help, family.clone());
        }
    }

    pub fn note(&self, run: &Run, attempt: Option<&Attempt>, has_just_ended: bool) {
        let namespace = ("namespace", run.metadata.namespace.clone());
        if has_just_ended {
            let (kind, result) = (run.spec.kind.clone(), run.status.result.to_string());
            self.runs
                .get_or_create(&vec![namespace.clone(), ("kind", kind), ("result", result)])
                .inc();
        }
        let Some(attempt) = attempt else { return };
        let amounts = [
            (&self.seconds, &attempt.seconds()),
            (&self.accelerator_seconds, &attempt.accelerator_seconds),
        ];
        // Zeros too, because Prometheus' `increase` misses the first value of a series.
        for ((family, breakdown), activity) in
            amounts.iter().flat_map(|it| Activity::ALL.map(|activity| (it, activity)))
        {
            let labels = vec![namespace.clone(), ("activity", activity.name().to_owned())];
            family.get_or_create(&labels).inc_by(breakdown.get(activity).unsigned_abs());
        }
    }

    pub fn note_failure(&self, step: &'static str) {
        self.failures.get_or_create(&vec![("step", step.to_owned())]).inc();
    }

    pub fn encode_usage(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let usage = self
            .source
            .get()
            .and_then(Weak::upgrade)
            .map(|history| history.usage())
            .unwrap_or_default();
        let series = |value: fn(&(String, usize, usize)) -> usize| {
            usage.iter().map(move |it| (vec![("namespace", it.0.clone())], value(it) as f64))
        };
        gauge(out, "heliostat_history_runs", "Stored Runs", series(|it| it.1))?;
        gauge(
            out,
            "heliostat_history_bytes",
            "The size of stored Runs and RunLogs",
            series(|it| it.2),
        )
    }
}
