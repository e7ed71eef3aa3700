//! The garbage collector, the Job controller, and a Gateway controller that accepts everything.

use serde_json::{Value, json};

use crate::api::{Object, PODS};
use crate::clock;
use crate::world::World;

impl World {
    pub fn run_controllers(&mut self) {
        self.server.collect_garbage();
        let resources = ["jobs", "gateways", "httproutes"];
        for object in
            resources.iter().flat_map(|it| self.server.list(it)).cloned().collect::<Vec<_>>()
        {
            let holding = |name| json!({"type": name, "status": "True", "observedGeneration": object.generation()});
            let status = match &*object.resource {
                "gateways" => {
                    Some(json!({"conditions": [holding("Accepted"), holding("Programmed")]}))
                }
                "httproutes" => Some(json!({"parents": [{
                    "parentRef": object.spec()["parentRefs"][0],
                    "conditions": [holding("Accepted"), holding("ResolvedRefs")],
                }]})),
                _ if object.is_terminating => None,
                _ if object.spec()["completionMode"] == "Indexed" => self.run_indexed_job(&object),
                _ => self.run_job(&object),
            };
            if let Some(status) = status.filter(|status| status != object.status()) {
                self.server.edit(&object, |json| json["status"] = status);
            }
        }
    }

    /// Starts a pod if the Job needs one, and returns its new status.
    fn run_job(&mut self, job: &Object) -> Option<Value> {
        let pods = || self.server.list(PODS).filter(|pod| pod.is_controlled_by(&job.uid));
        if job.status()["conditions"].is_array() || pods().any(|pod| !pod.has_ended()) {
            return None;
        }
        let end = |name| json!({"conditions": [{"type": name, "status": "True", "lastTransitionTime": clock::text(self.now())}]});
        let last = self.server.states_since(0).filter(|pod| pod.is_controlled_by(&job.uid)).last();
        let is_ignored = job.spec()["podFailurePolicy"].is_object()
            && last.is_some_and(|pod| pod.holds("DisruptionTarget"));
        let failed = job.status()["failed"].as_u64().unwrap_or(0)
            + job.status()["active"].as_u64().filter(|_| !is_ignored).unwrap_or(0);
        if pods().any(|pod| pod.status()["phase"] == "Succeeded") {
            return Some(end("Complete"));
        }
        if job.spec()["backoffLimit"].as_u64().is_some_and(|limit| failed > limit) {
            return Some(end("Failed"));
        }
        self.create_pod_of(job, job.spec()["template"].clone());
        Some(json!({"active": 1, "failed": failed}))
    }

    pub(super) fn create_pod_of(&mut self, job: &Object, mut pod: Value) {
        pod["metadata"]["name"] = json!(format!("{}-{}", job.name, self.server.version()));
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": job.name, "uid": job.uid, "controller": true}]);
        // No other pod has this version in its name.
        let _ = self.server.create(&job.namespace, PODS, pod);
    }
}
