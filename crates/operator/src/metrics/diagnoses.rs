//! How many workloads have each diagnosis.

use std::collections::BTreeMap;
use std::fmt;

use decide::for_workload;
use model::kind::Kind;
use model::names::is_label_value;
use model::workload::{Spec, Status};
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

fn diagnosed<S: Spec>(cache: &Cache) -> impl Iterator<Item = Labels> {
    cache.workloads(S::KIND).into_iter().filter_map(|workload| {
        let status = workload.status::<S::Status>();
        // Label values are not escaped, and others can write a status too.
        let diagnosis = status.diagnosis().filter(|diagnosis| is_label_value(&diagnosis.code))?;
        Some(vec![
            ("kind", S::KIND.name().to_owned()),
            ("namespace", workload.meta.namespace.clone()),
            ("code", diagnosis.code.clone()),
            ("severity", format!("{:?}", diagnosis.severity).to_lowercase()),
        ])
    })
}
