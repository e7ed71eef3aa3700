//! How many workloads have each diagnosis.

use std::collections::BTreeMap;
use std::fmt;

use workloads::{Workload, for_workload};
use model::kind::Kind;
use model::names::is_label_value;
use model::workload::Status;
use prometheus_client::encoding::DescriptorEncoder;

use super::{Labels, gauge};
use crate::cache::Cache;

pub fn encode(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    let mut counts = BTreeMap::new();
    let of_kind = |kind: Kind| for_workload!(kind, W => diagnosed::<W>(cache).collect::<Vec<_>>());
    for labels in Kind::ALL.into_iter().filter_map(of_kind).flatten() {
        *counts.entry(labels).or_insert(0.0) += 1.0;
    }
    gauge(out, "heliostat_diagnoses", "Workloads whose status.diagnosis has this code", counts)
}

fn diagnosed<S: Workload>(cache: &Cache) -> impl Iterator<Item = Labels> {
    cache.workloads(S::KIND).into_iter().filter_map(|workload| {
        let status = workload.status::<S::Status>();
        // Label values are not escaped, and others can write a status too.
        let diagnosis = status.diagnosis().filter(|diagnosis| is_label_value(&diagnosis.code))?;
        let mut labels = vec![
            ("kind", S::KIND.name().to_owned()),
            ("namespace", workload.meta.namespace.clone()),
            ("code", diagnosis.code.clone()),
            ("severity", format!("{:?}", diagnosis.severity).to_lowercase()),
        ];
        // A job keeps the cause of its failure for as long as it exists, and an alert must be able to leave that out.
        if matches!(&*S::state(&status), "Failed" | "Succeeded" | "Complete") {
            labels.push(("ended", "true".to_owned()));
        }
        Some(labels)
    })
}
