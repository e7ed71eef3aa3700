//! Status conditions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Time;

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect.
    pub r#type: String,
    /// Whether it holds.
    #[schemars(with = "String", extend("enum" = ["True", "False", "Unknown"]))]
    pub status: Truth,
    /// Why, in one CamelCase word.
    pub reason: String,
    /// Why, for people.
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Time,
    /// The generation of the spec that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Truth {
        if holds { Truth::True } else { Truth::False }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn holds(&self, r#type: &str) -> bool {
        self.holding(r#type).is_some()
    }

    pub fn holding(&self, r#type: &str) -> Option<&Condition> {
        self.get(r#type).filter(|condition| condition.status == Truth::True)
    }

    /// Updates `lastTransitionTime` only if the status changes.
    pub fn set(
        &mut self,
        r#type: &str,
        status: impl Into<Truth>,
        reason: &str,
        message: &str,
        now: Time,
    ) {
        let status = status.into();
        let since = self
            .get(r#type)
            .filter(|old| old.status == status)
            .map_or(now, |old| old.last_transition_time);
        let new = Condition {
            r#type: r#type.to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: since,
            observed_generation: None,
        };
        match self.0.iter_mut().find(|old| old.r#type == r#type) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    /// Sets `observedGeneration` on every condition.
    pub fn observe(&mut self, generation: i64) {
        self.0.iter_mut().for_each(|condition| condition.observed_generation = Some(generation));
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}
