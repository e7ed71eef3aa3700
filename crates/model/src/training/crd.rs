//! The training CRDs. Their CEL rules replace the upstream operator's validating webhook.

use serde_json::{Value, json};

use super::validate::MOST_ROLES;
use super::{Facts, Framework, TrainingSpec};
use crate::crd::{Column, WHY, require, without_categories};

const STATE: Column = Column::new("State", "string", ".status.conditions[-1:].type");
const AGE: Column = Column::new("Age", "date", ".metadata.creationTimestamp");

/// The API server rejects a CEL rule over an unbounded list.
const MOST_CONTAINERS: usize = 256;

pub fn crd<F: Framework>() -> Value {
    let facts = &F::FACTS;
    let columns = if facts.endpoint.is_some() { [STATE, AGE, WHY] } else { [AGE, STATE, WHY] };
    let mut crd = without_categories(crate::crd::of::<TrainingSpec<F>>(&columns));
    let version = &mut crd["spec"]["versions"][0];
    if facts.is_scalable {
        version["subresources"]["scale"] = json!({
            "specReplicasPath": format!(".spec.{}.Worker.replicas", facts.roles_field),
            "statusReplicasPath": ".status.replicaStatuses.Worker.active",
            "labelSelectorPath": ".status.replicaStatuses.Worker.selector",
        });
    }
    let root = &mut version["schema"]["openAPIV3Schema"];
    if facts.uses_dns() {
        let rule = "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')";
        require(
            root,
            rule,
            "the name must start with a letter, and have at most 63 letters, digits and hyphens",
        );
    }
    let spec = &mut root["properties"]["spec"];
    for (rule, message) in F::SCHEMA_RULES {
        require(spec, rule, message);
    }
    restrict_manager(spec, F::MANAGER);
    spec["properties"]["runPolicy"]["properties"]["suspend"]["default"] = json!(false);
    restrict_roles(&mut spec["properties"][facts.roles_field], facts);
    crd
}

fn restrict_manager(spec: &mut Value, own: &str) {
    let of = |spec| {
        format!(
            "(has({spec}.runPolicy) && has({spec}.runPolicy.managedBy) ? {spec}.runPolicy.managedBy : '')"
        )
    };
    require(
        spec,
        &format!("{} == {}", of("self"), of("oldSelf")),
        "runPolicy.managedBy is immutable",
    );
    let field = &mut spec["properties"]["runPolicy"]["properties"]["managedBy"];
    field["enum"] = json!([own, "kueue.x-k8s.io/multikueue"]);
}

fn restrict_roles(roles: &mut Value, facts: &Facts) {
    roles["minProperties"] = json!(1);
    roles["maxProperties"] = json!(MOST_ROLES);
    if !facts.takes_other_roles {
        let message = format!("the roles of a {} are {}", facts.kind, facts.roles.join(" and "));
        require(roles, &format!("self.all(role, role in {:?})", facts.roles), &message);
    }
    if let Some(role) = facts.required_role {
        require(roles, &format!("'{role}' in self"), &format!("the role {role} is required"));
    }
    if let Some(role) = facts.single_role {
        let rule = format!(
            "!('{role}' in self) || !has(self['{role}'].replicas) || self['{role}'].replicas == 1"
        );
        require(roles, &rule, &format!("{role}.replicas must be 1"));
    }
    let role = &mut roles["additionalProperties"];
    role["required"] = json!(["template"]);
    let template = &mut role["properties"]["template"];
    template["required"] = json!(["spec"]);
    let containers = &mut template["properties"]["spec"]["properties"]["containers"];
    containers["minItems"] = json!(1);
    containers["maxItems"] = json!(MOST_CONTAINERS);
    require(
        containers,
        "self.all(c, has(c.image) && c.image != '')",
        "every container needs an image",
    );
    if let Some(name) = facts.endpoint.map(|endpoint| endpoint.container) {
        require(
            containers,
            &format!("self.exists(c, c.name == '{name}')"),
            &format!("one must be named {name}"),
        );
    }
}
