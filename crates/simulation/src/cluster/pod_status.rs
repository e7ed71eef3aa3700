//! The status that a kubelet holds for a pod, and how it reaches the API server.

use serde_json::{Value, json};

use super::programs::Exit;
use crate::api::{Object, Server, items, set_condition};
use crate::clock::{self, Millis};

#[derive(Default)]
pub struct PodStatus {
    /// Null until there is something to report.
    fields: Value,
    pub restarts: u32,
    pub is_unreported: bool,
}

impl PodStatus {
    pub fn has_ended(&self) -> bool {
        self.fields["phase"] == "Succeeded" || self.fields["phase"] == "Failed"
    }

    /// `exit_of` gives the exit of the container at an index, if any.
    pub fn set<'a>(
        &mut self,
        pod: &Object,
        phase: &str,
        now: Millis,
        exit_of: impl Fn(usize) -> Option<&'a Exit>,
    ) {
        let now = clock::text(now);
        let container = |(index, container): (usize, &Value)| {
            let earlier = &self.fields["containerStatuses"][index];
            let has_exited = earlier["state"]["terminated"].is_object();
            let state = match exit_of(index) {
                None => json!({"running": {"startedAt": now}}),
                Some(_) if has_exited => earlier["state"].clone(),
                Some(Exit { code, reason, message }) => {
                    json!({"terminated": {"exitCode": code, "reason": reason, "message": message, "finishedAt": now}})
                }
            };
            let ready = exit_of(index).is_none();
            let mut status = json!({"name": container["name"], "ready": ready, "restartCount": self.restarts, "state": state});
            let last = &earlier[if has_exited && ready { "state" } else { "lastState" }];
            if last.is_object() {
                status["lastState"] = last.clone();
            }
            status
        };
        let containers: Vec<_> =
            items(&pod.spec()["containers"]).iter().enumerate().map(container).collect();
        self.fields["phase"] = json!(phase);
        self.fields["containerStatuses"] = containers.into();
        self.is_unreported = true;
    }

    /// Says why the kubelet itself failed the pod.
    pub fn fail(&mut self, reason: &str, message: &str) {
        for (field, value) in [("phase", "Failed"), ("reason", reason), ("message", message)] {
            self.fields[field] = json!(value);
        }
        self.is_unreported = true;
    }

    /// Writes the status if it has changed. Keeps the conditions that others have set.
    pub fn report(&mut self, pod: &Object, server: &mut Server) {
        let is_due = std::mem::take(&mut self.is_unreported);
        let Some(fields) = self.fields.as_object().filter(|_| is_due) else { return };
        let Some(pod) = server.current(pod).cloned() else { return };
        let containers = items(&self.fields["containerStatuses"]);
        let is_ready = !self.has_ended() && containers.iter().all(|it| it["ready"] == true);
        let now = clock::text(server.now);
        server.edit(&pod, |json| {
            fields.iter().for_each(|(field, value)| json["status"][field] = value.clone());
            if pod.status()["podIP"].is_null() {
                json["status"]["podIP"] =
                    json!(format!("10.0.{}.{}", pod.version / 256, pod.version % 256));
            }
            for name in ["Ready", "ContainersReady"] {
                let mut condition =
                    json!({"type": name, "status": "True", "lastTransitionTime": now});
                if !is_ready {
                    condition["status"] = json!("False");
                    condition["reason"] = json!("ContainersNotReady");
                }
                set_condition(json, condition);
            }
        });
    }
}
