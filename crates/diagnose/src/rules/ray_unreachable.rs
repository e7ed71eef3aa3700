//! `ray-unreachable`: the operator cannot ask the head about a job.

use model::diagnosis::Severity;

use crate::{Evidence, Finding};

/// A busy head misses a call now and then.
const PATIENCE_SECONDS: i64 = 15;

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    let outage = evidence.ray_outage.filter(|(since, ..)| evidence.now >= since.plus_seconds(PATIENCE_SECONDS));
    let finding = outage.map(|(_, dashboard, error)| {
        let (pod, port) = (&dashboard.pod, dashboard.port);
        let summary = format!("the operator cannot reach the dashboard of head pod {pod} on port {port}: {error}");
        let fix = format!(
            "Allow traffic from the operator's pod to port {port}, or run the operator with --use-kubernetes-proxy. \
             If the head itself is failing, see `kubectl logs {pod}`."
        );
        Finding::new("ray-unreachable", Severity::Error, summary, fix)
    });
    finding.into_iter().collect()
}
