//! How many workloads have each diagnosis.

use std::collections::BTreeMap;
use std::fmt;

use model::kind::Kind;
use model::names::is_label_value;
use model::workload::Stored;
use prometheus_client::encoding::DescriptorEncoder;
use workloads::{Phase, Summary};

use super::{Labels, gauge};
use crate::cache::Cache;

pub fn encode(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    let mut counts = BTreeMap::new();
    let of_kind = |kind| {
        cache.workloads(kind).into_iter().filter_map(move |workload| labels(kind, &workload))
    };
    for labels in workloads::kinds().flat_map(of_kind) {
        *counts.entry(labels).or_insert(0.0) += 1.0;
    }
    gauge(out, "heliostat_diagnoses", "Workloads whose status.diagnosis has this code", counts)
}

fn labels(kind: Kind, workload: &Stored) -> Option<Labels> {
    // The encoder does not escape label values, and other clients can write the status.
    let diagnosis =
        workload.diagnosis().filter(|diagnosis| is_label_value(diagnosis.code.as_str()))?;
    let mut labels = vec![
        ("kind", kind.name().to_owned()),
        ("namespace", workload.meta.namespace.to_string()),
        ("code", diagnosis.code.to_string()),
        ("severity", format!("{:?}", diagnosis.severity).to_lowercase()),
    ];
    // A failed job keeps its diagnosis until it is deleted. This label lets alerts exclude jobs
    // that have ended.
    if matches!(
        Summary::of(kind, workload).phase,
        Phase::Succeeded | Phase::Failed | Phase::Cancelled
    ) {
        labels.push(("ended", "true".to_owned()));
    }
    Some(labels)
}
