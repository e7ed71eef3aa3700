//! The simulated users: one who keeps editing the workload, and a stranger whose unrelated objects
//! look like the operator's.

mod edits;
mod fleet;
mod job_sets;
mod scenario;

#[cfg(test)]
pub use fleet::Fleet;
pub use fleet::{BAD_NODE, NEIGHBOUR};
pub use job_sets::STAGE;
use model::kind::Kind;
pub use scenario::{LAST_RUN, NAME, Scenario, pick};
use serde_json::{Value, json};

use self::scenario::{SHARED, cluster, manifest};
use crate::api::{CLUSTERS, NAMESPACE, Object, PODS, text};
use crate::clock::SECOND;
use crate::coverage::CoveragePoint;
use crate::invariants::Sender;
use crate::world::{Author, World};

/// The name of the stranger's pod that exists for the whole run.
const LOOKALIKE: &str = "lookalike";

impl World {
    pub fn set_the_scene(&mut self) {
        let Scenario { mark, kind, .. } = self.scenario;
        self.checker.coverage.reach(mark);
        self.trace.note(0, "scenario", || self.scenario.manifest.to_string());
        self.build_fleet();
        if mark == CoveragePoint::SelectedCluster {
            self.create_as(
                Author::User,
                NAMESPACE,
                CLUSTERS,
                manifest(Kind::RAY_CLUSTER, SHARED, cluster(0)),
            );
        }
        if kind == Kind::TRAIN_JOB {
            self.create_as(Author::Stranger, NAMESPACE, "trainingruntimes", job_sets::runtime());
        }
        if kind != Kind::RAY_CRON_JOB {
            let mut spec = self.scenario.manifest["spec"].clone();
            let policy =
                if spec["runPolicy"].is_object() { &mut spec["runPolicy"] } else { &mut spec };
            policy["managedBy"] = json!("kueue.x-k8s.io/multikueue");
            self.create_as(
                Author::Stranger,
                NAMESPACE,
                kind.plural(),
                manifest(kind, "theirs", spec),
            );
        }
        let labels = json!({
            "ray.io/cluster": NAME,
            "ray.io/node-type": if self.rng.bool() { "head" } else { "worker" },
            "ray.io/group": "a",
            "training.kubeflow.org/job-name": NAME,
            "training.kubeflow.org/replica-type": "worker",
            "training.kubeflow.org/replica-index": "0",
        });
        self.imitate(NAMESPACE, LOOKALIKE, labels);
    }

    fn build_fleet(&mut self) {
        self.trace.note(0, "scenario", || format!("{:?}", self.scenario.fleet));
        self.server.toleration_seconds = Some(self.scenario.fleet.toleration / SECOND);
        (0..self.scenario.fleet.nodes).for_each(|_| self.add_node());
        self.review(Author::Cluster);
        if !self.scenario.fleet.may_read_nodes {
            self.checker.is_blind_to_nodes = true;
            self.checker.coverage.reach(CoveragePoint::NodesForbidden);
        }
        if self.scenario.fleet.has_volume {
            self.create_as(Author::Stranger, NAMESPACE, "persistentvolumeclaims", fleet::claim());
        }
        if self.scenario.fleet.has_neighbour {
            self.create_as(Author::User, NEIGHBOUR, "jaxjobs", fleet::neighbours_job());
        }
    }

    /// Creates a pod that has an operator pod's labels but no owner.
    pub fn imitate(&mut self, namespace: &str, name: &str, labels: Value) {
        let pod = json!({"metadata": {"name": name, "labels": labels}, "spec": {"containers": [{"name": "main"}]}});
        self.create_as(Author::Stranger, namespace, PODS, pod);
    }

    pub fn act_as_user(&mut self) {
        let resource = self.scenario.kind.plural();
        let Some(workload) = self.server.get(NAMESPACE, resource, NAME).cloned() else {
            // The deletion of a replaced workload can outlast the faults.
            self.machines.settles_at = self.machines.settles_at.max(self.now());
            return self.create_as(
                Author::User,
                NAMESPACE,
                resource,
                self.scenario.manifest.clone(),
            );
        };
        if self.strikes(CoveragePoint::WorkloadReplaced) {
            self.note_fault(CoveragePoint::WorkloadReplaced, || &workload);
            self.server.remove(&workload, None);
        } else if self.strikes(CoveragePoint::SpecEdited) || self.is_tempted_by(&workload) {
            self.checker.coverage.reach(CoveragePoint::SpecEdited);
            let pods: Vec<_> = self.server.list(PODS).map(|pod| pod.name.clone()).collect();
            self.server.edit(&workload, |json| {
                edits::edit(self.scenario.kind, &mut json["spec"], &pods, &mut self.rng)
            });
        } else if self.scenario.mark == CoveragePoint::InteractiveMode {
            self.submit_by_hand(&workload);
        }
        self.review(Author::User);
        if self.is_calm() {
            self.give_names_back();
        }
    }

    /// Decides on an extra edit of a running workload. Such edits test the most, and under heavy
    /// faults a workload is seldom running.
    fn is_tempted_by(&mut self, workload: &Object) -> bool {
        let percent = match workload.status()["state"].as_str() {
            _ if workload.holds("UpgradeInProgress") => 30,
            _ if workload.holds("Ready") => 15,
            Some("ready") => 8,
            _ => return false,
        };
        !self.is_calm() && self.rng.u8(..100) < percent
    }

    fn submit_by_hand(&mut self, job: &Object) {
        const ID: &str = "by-hand";
        let status = job.status();
        match (text(&status["jobDeploymentStatus"]), self.head_of(text(&status["rayClusterName"])))
        {
            ("Waiting", _) => self.server.edit(job, |json| json["spec"]["jobId"] = json!(ID)),
            ("Running", Some(head)) if text(&status["jobStatus"]).is_empty() => {
                self.submit(&head, ID, Sender::User);
            }
            _ => {}
        }
    }

    fn give_names_back(&mut self) {
        let usurper = self
            .server
            .list(PODS)
            .find(|pod| pod.owner.is_none() && pod.name != LOOKALIKE)
            .cloned();
        usurper.into_iter().for_each(|pod| self.server.remove(&pod, None));
        self.review(Author::Stranger);
    }

    fn create_as(&mut self, author: Author, namespace: &str, resource: &str, manifest: Value) {
        // Each caller knows that the name is free.
        let _ = self.server.create(namespace, resource, manifest);
        self.review(author);
    }
}
