use std::str::FromStr;

use model::kind::{Key, Kind};
use serde::{Deserialize, Serialize};

/// A workload as kubectl names it: `rayjob/train`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkloadRef {
    #[serde(deserialize_with = "crate::doctor::stored_kinds::one")]
    pub kind: Kind,
    pub name: String,
}

impl WorkloadRef {
    pub fn key(&self, namespace: &str) -> Key {
        Key::new(self.kind, namespace, &self.name)
    }
}

impl FromStr for WorkloadRef {
    type Err = String;

    fn from_str(text: &str) -> Result<WorkloadRef, String> {
        let (kind, name) = text.split_once('/').ok_or("write KIND/NAME, such as rayjob/train")?;
        let known = || workloads::kinds().map(Kind::name).collect::<Vec<_>>().join(", ");
        let kind = workloads::kinds()
            .find(|it| it.is_called(kind))
            .ok_or_else(|| format!("the kinds are {}", known()))?;
        let name = Some(name.to_owned()).filter(|name| model::names::is_subdomain(name));
        Ok(WorkloadRef { kind, name: name.ok_or("that is not a valid name")? })
    }
}
