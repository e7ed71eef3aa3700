//! TrainingRuntime and ClusterTrainingRuntime. The operator only reads them.

use model::trainer::runtime::{self, Empty};
use model::workload::Stored;
use plan::{Context, Plan};

use crate::{
    CacheError, ChildKind, Controller, Decision, Input, Objects, Permission, Summary, Workload,
};

pub struct Runtime<const IS_CLUSTER_WIDE: bool>;

impl<const IS_CLUSTER_WIDE: bool> Workload for Runtime<IS_CLUSTER_WIDE> {
    fn children(&self) -> Vec<ChildKind> {
        Vec::new()
    }

    fn summary(&self, _: &Stored) -> Summary {
        Summary::default()
    }

    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }
}

impl<const IS_CLUSTER_WIDE: bool> Controller for Runtime<IS_CLUSTER_WIDE> {
    type Spec = runtime::Runtime<IS_CLUSTER_WIDE>;

    fn decide(input: &Input<Self>, _: &dyn Objects) -> Result<Decision<Empty>, CacheError> {
        Ok(input.hold(input.evidence()))
    }

    fn hold(_: &Empty, _: &Context) -> Plan<Empty> {
        Plan::new(Empty {})
    }

    fn state(_: &Empty) -> String {
        String::new()
    }
}
