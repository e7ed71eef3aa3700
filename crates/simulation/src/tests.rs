//! Checks that each invariant can fail. The tests act as a misbehaving operator.

mod disruptions;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::api::{CLUSTERS, NAMESPACE, PODS, Request};
use crate::clock::{Millis, SECOND};
use crate::faults::Faults;
use crate::process::Process;
use crate::trace::Trace;
use crate::user::{Fleet, NAME, Scenario};
use crate::world::{Author, World};
use crate::{CoveragePoint, Invariant};

struct Rogue(World);

impl Rogue {
    /// A world with no faults, and the workload's spec changed by `edit`.
    fn facing(mark: CoveragePoint, edit: impl FnOnce(&mut Value)) -> Rogue {
        let mut rng = Rng::with_seed(0);
        let mut scenario = Scenario::of(mark, &mut rng);
        scenario.manifest["metadata"]["annotations"] = json!({});
        scenario.fleet = Fleet {
            nodes: 3,
            notice: 5 * SECOND,
            toleration: 300 * SECOND,
            may_read_nodes: true,
            has_neighbour: false,
            has_volume: false,
        };
        edit(&mut scenario.manifest["spec"]);
        let mut world = World::new(scenario, Faults::default(), rng, Trace(None));
        world.tick();
        world.processes.push(Process::new(&world.server));
        Rogue(world)
    }

    fn facing_cluster(workers: u8) -> Rogue {
        let group = json!({"groupName": "a", "replicas": workers, "maxReplicas": 9});
        Rogue::facing(CoveragePoint::RayCluster, |spec| {
            *spec = json!({"workerGroupSpecs": [group]})
        })
    }

    fn send(&mut self, method: &str, path: &str, body: Value) {
        let reply = self.0.serve(
            0,
            &Request::new(method, &format!("/api/v1/namespaces/{NAMESPACE}/{path}"), body),
            true,
        );
        assert!(reply.code < 300, "{reply:?}");
    }

    fn create(&mut self, resource: &str, name: &str, owner: (&str, &str), labels: Value) {
        let owner = json!([{"uid": self.0.server.get(NAMESPACE, owner.0, owner.1).unwrap().uid}]);
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": owner});
        self.send(
            "POST",
            resource,
            json!({"metadata": metadata, "spec": {"containers": [{"name": "main"}]}}),
        );
    }

    fn create_node(&mut self, name: &str, r#type: &str) {
        let group = if r#type == "head" { "headgroup" } else { "a" };
        let labels =
            json!({"ray.io/cluster": NAME, "ray.io/node-type": r#type, "ray.io/group": group});
        self.create(PODS, name, (CLUSTERS, NAME), labels);
    }

    fn create_rank(&mut self, name: &str, index: &str) {
        let labels = json!({"training.kubeflow.org/replica-type": "worker", "training.kubeflow.org/replica-index": index});
        self.create(PODS, name, ("jaxjobs", NAME), labels);
    }

    fn set_status(&mut self, resource: &str, status: Value) {
        self.send("PATCH", &format!("{resource}/{NAME}/status"), json!({"status": status}));
    }

    fn wait(&mut self, time: Millis) {
        for _ in 0..time / SECOND {
            self.0.server.now += SECOND;
            self.0.tick();
        }
    }

    /// Asserts that there is no violation yet, and that `misdeed` violates `invariant`.
    #[track_caller]
    fn violates(mut self, invariant: Invariant, misdeed: impl FnOnce(&mut Rogue)) {
        assert_eq!(self.0.checker.violation, None);
        misdeed(&mut self);
        assert_eq!(self.0.checker.violation.map(|it| it.invariant), Some(invariant));
    }
}

fn jax_job() -> Rogue {
    let mut rogue = Rogue::facing(CoveragePoint::JaxJob, |spec| {
        spec["jaxReplicaSpecs"]["Worker"]["replicas"] = json!(1)
    });
    rogue.0.scenario.training_time = None;
    rogue.create_rank("rank", "0");
    rogue.wait(10 * SECOND);
    rogue
}

/// A RayJob whose cluster has a running head.
fn ray_job() -> Rogue {
    let mut rogue = Rogue::facing(CoveragePoint::HttpMode, |_| ());
    rogue.set_status(
        "rayjobs",
        json!({"jobDeploymentStatus": "Initializing", "rayClusterName": NAME, "jobId": "one"}),
    );
    rogue.create(CLUSTERS, NAME, ("rayjobs", NAME), json!({}));
    rogue.create_node("head", "head");
    rogue.wait(10 * SECOND);
    rogue
}

fn holding(condition: &str) -> Value {
    json!({"conditions": [{"type": condition, "status": "True"}]})
}

fn submit(rogue: &mut Rogue, id: &str) {
    rogue.send("POST", "pods/head:8265/proxy/api/jobs/", json!({"submission_id": id}));
}

#[test]
fn a_second_head_is_caught_even_while_the_first_terminates() {
    let mut rogue = Rogue::facing_cluster(0);
    rogue.create_node("first", "head");
    rogue.wait(10 * SECOND);
    rogue.0.server.delete(NAMESPACE, PODS, "first", &Value::Null).unwrap();
    rogue.0.review(Author::User);
    rogue.violates(Invariant::OneHead, |rogue| rogue.create_node("second", "head"));
}

#[test]
fn a_pod_too_many_is_caught() {
    let mut rogue = Rogue::facing_cluster(1);
    rogue.create_node("first", "worker");
    rogue.violates(Invariant::NoSurplus, |rogue| rogue.create_node("second", "worker"));
    jax_job().violates(Invariant::NoSurplus, |rogue| rogue.create_rank("twin", "0"));
    jax_job().violates(Invariant::NoSurplus, |rogue| rogue.create_rank("extra", "1"));
}

#[test]
fn scaling_down_excuses_only_the_surplus() {
    let mut rogue = Rogue::facing_cluster(2);
    ["first", "second"].into_iter().for_each(|name| rogue.create_node(name, "worker"));
    rogue.wait(10 * SECOND);
    let cluster = rogue.0.server.get(NAMESPACE, CLUSTERS, NAME).unwrap().clone();
    rogue
        .0
        .server
        .edit(&cluster, |json| json["spec"]["workerGroupSpecs"][0]["replicas"] = json!(1));
    rogue.0.review(Author::User);
    rogue.send("DELETE", "pods/second", Value::Null);
    rogue.violates(Invariant::NoNeedlessDeletion, |rogue| {
        rogue.send("DELETE", "pods/first", Value::Null)
    });
}

#[test]
fn the_deletion_of_a_healthy_rank_or_of_a_working_cluster_is_caught() {
    jax_job().violates(Invariant::NoNeedlessDeletion, |rogue| {
        rogue.send("DELETE", "pods/rank", Value::Null)
    });
    ray_job().violates(Invariant::NoNeedlessDeletion, |rogue| {
        rogue.send("DELETE", "rayclusters/demo", Value::Null)
    });
}

#[test]
fn any_write_to_a_foreign_object_is_caught() {
    let label = json!({"metadata": {"labels": {"mine": "now"}}});
    for (method, path) in [
        ("PATCH", "pods/lookalike"),
        ("PATCH", "rayclusters/theirs"),
        ("DELETE", "rayclusters/demo"),
    ] {
        Rogue::facing_cluster(0)
            .violates(Invariant::NothingForeign, |rogue| rogue.send(method, path, label.clone()));
    }
}

#[test]
fn a_second_submission_is_caught_under_another_id_or_on_another_head() {
    let submitted = || {
        let mut rogue = ray_job();
        submit(&mut rogue, "one");
        rogue
    };
    submitted().violates(Invariant::OneSubmission, |rogue| submit(rogue, "two"));

    let mut rogue = submitted();
    rogue.0.server.delete(NAMESPACE, PODS, "head", &json!({"gracePeriodSeconds": 0})).unwrap();
    rogue.0.review(Author::User);
    rogue.create_node("head", "head");
    rogue.wait(10 * SECOND);
    rogue.violates(Invariant::OneSubmission, |rogue| submit(rogue, "one"));
}

#[test]
fn leaving_a_terminal_state_is_caught() {
    let stage = |stage| json!({"jobDeploymentStatus": stage});
    let mut rogue = ray_job();
    rogue.set_status("rayjobs", stage("Failed"));
    rogue.violates(Invariant::EndsAreFinal, |rogue| rogue.set_status("rayjobs", stage("Complete")));

    let mut rogue = jax_job();
    let rank = rogue.0.server.get(NAMESPACE, PODS, "rank").unwrap().clone();
    rogue.0.kill(&rank, CoveragePoint::PodEvicted);
    rogue.set_status("jaxjobs", holding("Failed"));
    rogue
        .violates(Invariant::EndsAreFinal, |rogue| rogue.set_status("jaxjobs", holding("Running")));
}

#[test]
fn an_operator_that_does_nothing_does_not_converge() {
    for mark in [
        CoveragePoint::RayCluster,
        CoveragePoint::HttpMode,
        CoveragePoint::RayCronJob,
        CoveragePoint::RayService,
        CoveragePoint::PyTorchJob,
    ] {
        Rogue::facing(mark, |_| ()).violates(Invariant::Converges, |rogue| {
            while !rogue.0.is_over() {
                rogue.wait(SECOND);
            }
        });
    }
}

#[test]
fn a_write_that_recurs_is_caught_even_if_it_changes_nothing() {
    let mut rogue = Rogue::facing(CoveragePoint::RayCronJob, |spec| spec["suspend"] = json!(true));
    rogue.wait(60 * SECOND);
    assert!(rogue.0.is_over());
    rogue.violates(Invariant::FallsSilent, |rogue| {
        rogue.set_status("raycronjobs", json!({}));
        while !rogue.0.is_over() {
            rogue.wait(30 * SECOND);
            rogue.set_status("raycronjobs", json!({}));
        }
    });
}

#[test]
fn a_panic_that_the_operator_survives_is_caught() {
    jax_job().violates(Invariant::NoPanic, |rogue| {
        rogue.send("POST", "events", json!({"reason": "InternalError"}))
    });
}
