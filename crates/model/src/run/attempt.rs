//! One attempt of a run.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Breakdown, Period, RunResult};
use crate::diagnosis::Diagnosis;
use crate::disruption::Cause;
use crate::is_default;
use crate::time::Time;

/// An attempt lasts until the workload ends, is suspended, or restarts a pod that it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    /// Counts from 1.
    pub number: i32,
    /// Names the attempt's folder in the bucket.
    pub id: String,
    /// The end of the previous attempt, or the workload's creation.
    pub started_at: Time,
    /// When the attempt ended.
    pub ended_at: Time,
    /// Succeeded, Failed, Disrupted, Suspended, Restarted, Cancelled or Deleted.
    #[schemars(with = "String")]
    pub result: RunResult,
    /// What the attempt did, in order. The periods add up to its length.
    pub timeline: Vec<Period>,
    /// The seconds of each activity, multiplied by the accelerators that the pods held.
    #[serde(skip_serializing_if = "is_default")]
    pub accelerator_seconds: Breakdown,
    /// How many pods took part.
    pub pods: i32,
    /// The first 32 nodes that they ran on, by name.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Vec<String>,
    /// How often a main container exited with each code.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_codes: BTreeMap<String, i32>,
    /// The first 8 failures and disruptions of pods, with the likely cause first.
    #[serde(skip_serializing_if = "is_default")]
    pub exits: Vec<Exit>,
    /// The latest 4 diagnoses, one for each code, with the latest last.
    #[serde(skip_serializing_if = "is_default")]
    pub diagnoses: Vec<Diagnosis>,
}

impl Attempt {
    pub const MAX_NODES: usize = 32;
    pub const MAX_EXITS: usize = 8;
    pub const MAX_DIAGNOSES: usize = 4;

    pub fn seconds(&self) -> Breakdown {
        self.timeline.iter().map(|period| (period.activity, period.seconds)).collect()
    }
}

/// The failure or disruption of one pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    /// The pod's name.
    pub pod: String,
    /// The pod's node.
    #[serde(skip_serializing_if = "is_default")]
    pub node: String,
    /// When the pod failed, or was asked to stop.
    pub at: Time,
    /// Absent if the container had not exited yet.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// Preempted, Evicted, Tainted, NodePressure, NodeShutdown, NodeRestarted, NodeLost, Refused
    /// or Vanished. Absent if the pod failed by itself, or was deleted.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub disruption: Option<Cause>,
    /// What happened, as the words that follow the pod's name. Never quotes its log.
    pub message: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::line(&format!("pod {} {}", self.pod, self.message), text::QUOTE_LIMIT))
    }
}
