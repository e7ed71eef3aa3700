use std::str::FromStr;

use client::Api;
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
    /// Chooses between two kinds of one name. If discovery fails, listing the kind reports why.
    pub async fn resolve(&self, api: &Api) -> WorkloadRef {
        let served = client::crds::served_namesake(api, self.kind).await.ok().flatten();
        WorkloadRef { kind: served.unwrap_or(self.kind), name: self.name.clone() }
    }

    pub fn key(&self, namespace: &str) -> Key {
        Key::new(self.kind, namespace, &self.name)
    }
}

impl FromStr for WorkloadRef {
    type Err = String;

    fn from_str(text: &str) -> Result<WorkloadRef, String> {
        let (kind, name) = text.split_once('/').ok_or("write KIND/NAME, such as rayjob/train")?;
        let known = || workloads::names(workloads::kinds());
        let kind = workloads::kinds()
            .find(|it| it.is_called(kind))
            .ok_or_else(|| format!("the kinds are {}", known()))?;
        let name = Some(name.to_owned()).filter(|name| model::names::is_subdomain(name));
        Ok(WorkloadRef { kind, name: name.ok_or("that is not a valid name")? })
    }
}
