//! The CRDs of Run and RunLog.

use serde_json::{Value, json};

use super::{RunSpec, RunStatus, SavedLog};
use crate::crd::{self, Column, schema_of};
use crate::kind::Kind;

const COLUMNS: [Column; 6] = [
    Column::new("kind", "string", ".spec.kind"),
    Column::new("workload", "string", ".spec.name"),
    Column::new("result", "string", ".status.result"),
    Column::new("attempts", "integer", ".status.attemptCount"),
    Column::new("ended", "date", ".status.endedAt"),
    crd::WHY,
];

/// Neither has a status subresource, so that one write stores a whole record.
pub fn crds() -> [(Kind, Value); 2] {
    let mut run = json!({"spec": schema_of::<RunSpec>(), "status": schema_of::<RunStatus>()});
    // A record has one writer, so the API server need not track who owns each field.
    for part in ["spec", "status"] {
        run[part]["x-kubernetes-map-type"] = json!("atomic");
    }
    let about = "The saved logs, by attempt. Within an attempt, the likely cause is first.";
    let logs =
        json!({"logs": {"type": "array", "description": about, "items": schema_of::<SavedLog>()}});
    [
        (Kind::RUN, "The record of a job or a RayCluster, which outlives it.", run, &COLUMNS[..]),
        (Kind::RUN_LOG, "The last lines of a Run's logs.", logs, &[crd::AGE]),
    ]
    .map(|(kind, about, fields, columns)| {
        (kind, crd::with_fields(kind, about.into(), fields, columns))
    })
}
