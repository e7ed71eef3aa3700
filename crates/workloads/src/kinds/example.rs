//! A complete kind in one module, to copy from. Only tests build it.
//!
//! A Greeting keeps its message in a ConfigMap.

use std::sync::Arc;

use diagnose::Evidence;
use model::crd::{self, AGE, WHY};
use model::diagnosis::Diagnosis;
use model::kind::{EventStyle, Family, Kind, KindInfo};
use model::meta::Meta;
use model::template::TemplateMeta;
use model::workload::{Spec, Status, Stored, Valid, Violations};
use plan::{Child, Context, Plan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    CacheError, ChildKind, Controller, Decision, Input, Objects, Phase, Selector, Summary, Workload,
};

const FAMILY: Family =
    Family { name: "examples", description: "examples", event_style: EventStyle::Kubernetes };
const KIND: Kind = Kind(&KindInfo::new("example.com/v1", "Greeting", "greetings").workload(FAMILY));

/// Keeps a message in a ConfigMap.
#[derive(Deserialize, JsonSchema)]
pub struct GreetingSpec {
    /// The text to keep.
    message: String,
}

/// Whether the message has been stored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GreetingStatus {
    /// True once the ConfigMap exists.
    ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    diagnosis: Option<Diagnosis>,
}

impl Spec for GreetingSpec {
    const KIND: Kind = KIND;
    /// A workload whose `spec.managedBy` names anything else is left alone.
    const MANAGER: &'static str = "example.com/heliostat";
    type Status = GreetingStatus;

    fn crd() -> Value {
        crd::of::<GreetingSpec>(&[AGE, WHY])
    }

    fn check(&self, _: &Meta, violations: &mut Violations) {
        if self.message.is_empty() {
            violations.add("spec.message", "is empty", "Write a message.");
        }
    }
}

impl Status for GreetingStatus {
    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }
}

pub struct Greeting;

impl Workload for Greeting {
    fn children(&self) -> Vec<ChildKind> {
        vec![ChildKind::never_deleted(Kind::CONFIG_MAP)]
    }

    fn summary(&self, stored: &Stored) -> Summary {
        let state = Greeting::state(&stored.status());
        Summary { state, phase: Phase::Active, message: String::new() }
    }
}

impl Controller for Greeting {
    type Spec = GreetingSpec;

    fn decide(
        input: &Input<Self>,
        objects: &dyn Objects,
    ) -> Result<Decision<GreetingStatus>, CacheError> {
        // The garbage collector removes the children.
        if input.stored.meta.is_terminating() {
            return Ok(input.hold(input.evidence()));
        }
        let greeting = match input.stored.validate() {
            Ok(greeting) => greeting,
            Err(violations) => {
                return Ok(input.hold(Evidence { violations: &violations, ..input.evidence() }));
            }
        };
        let maps = objects.children(Selector::of(Kind::CONFIG_MAP), KIND, &greeting.meta)?;
        Ok(input.decide(input.evidence(), |cx| plan(&greeting, maps.first(), cx)))
    }

    /// The plan for a workload that cannot be reconciled, such as an invalid one.
    fn hold(status: &GreetingStatus, cx: &Context) -> Plan<GreetingStatus> {
        Plan::new(GreetingStatus { diagnosis: cx.diagnosis.clone(), ..status.clone() })
    }

    fn state(status: &GreetingStatus) -> String {
        if status.ready { "Ready" } else { "Pending" }.to_owned()
    }
}

fn plan(
    greeting: &Valid<GreetingSpec>,
    live: Option<&Arc<Stored>>,
    cx: &Context,
) -> Plan<GreetingStatus> {
    let status = GreetingStatus { ready: live.is_some(), diagnosis: cx.diagnosis.clone() };
    let metadata = TemplateMeta { name: greeting.meta.name.clone(), ..TemplateMeta::default() };
    let data = json!({"data": {"message": greeting.spec.message}});
    // The third argument names the child in Event reasons, as in `SuccessfulCreateConfigMap`.
    let wanted = Child::without_spec(greeting, Kind::CONFIG_MAP, "ConfigMap", metadata, data);
    let mut plan = Plan::new(status);
    plan.create_or_update(wanted, live.map(|map| &map.meta));
    plan
}

#[cfg(test)]
mod tests {
    use plan::Settings;

    use super::*;
    use crate::render;
    use crate::testing::snapshot;

    fn rendered(message: &str) -> Vec<Value> {
        let snapshot = snapshot([(KIND, "a", "", json!({"spec": {"message": message}}))]);
        let children = render::missing(snapshot, &Settings::default());
        children.iter().map(|planned| planned.child.manifest["data"].clone()).collect()
    }

    #[test]
    fn a_listed_kind_is_validated_and_planned() {
        assert_eq!(rendered("hello"), [json!({"message": "hello"})]);
        assert!(rendered("").is_empty());
    }

    #[test]
    fn its_permissions_follow_from_its_children() {
        let permissions = crate::of(KIND).unwrap().all_permissions();
        let resources: Vec<_> = permissions.iter().map(|it| &*it.resource).collect();
        let own = ["greetings", "greetings/status", "greetings/finalizers", "greetings"];
        assert_eq!(resources, [&own[..], &["configmaps"]].concat());
    }
}
