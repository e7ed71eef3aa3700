//! A model of the kubelet. It starts, restarts and stops pods after random delays, and injects pod
//! faults.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::is_head;
use super::programs::{Exit, Program};
use crate::api::{Object, PODS, items};
use crate::clock::{self, Millis, SECOND};
use crate::coverage::CoveragePoint;
use crate::world::{Author, World};

const LONGEST_STEP: Millis = 2 * SECOND;

/// By UID.
#[derive(Default)]
pub struct Kubelet(BTreeMap<String, Sandbox>);

struct Sandbox {
    state: State,
    restarts: u32,
    next_step: Millis,
}

enum State {
    Starting,
    Running(Program),
    /// The program's container has exited, and the pod's other containers still run.
    Lingering,
    Ended,
    Stopping,
}

impl World {
    pub fn run_pods(&mut self) {
        let now = self.now();
        let mut due = Vec::new();
        for pod in self.server.list(PODS).filter(|pod| pod.owner.is_some()) {
            let Some(sandbox) = self.kubelet.0.get_mut(&pod.uid) else {
                let next_step = now + self.rng.u64(..LONGEST_STEP);
                self.kubelet.0.insert(
                    pod.uid.clone(),
                    Sandbox { state: State::Starting, restarts: 0, next_step },
                );
                continue;
            };
            if pod.is_terminating && !matches!(sandbox.state, State::Stopping) {
                (sandbox.state, sandbox.next_step) =
                    (State::Stopping, now + self.rng.u64(..LONGEST_STEP));
            }
            due.extend((sandbox.next_step <= now).then(|| pod.clone()));
        }
        due.iter()
            .for_each(|pod| self.with_sandbox(pod, |world, sandbox| world.step(pod, sandbox)));
    }

    fn with_sandbox(&mut self, pod: &Object, act: impl FnOnce(&mut World, &mut Sandbox)) {
        if let Some((uid, mut sandbox)) = self.kubelet.0.remove_entry(&pod.uid) {
            act(self, &mut sandbox);
            self.kubelet.0.insert(uid, sandbox);
        }
    }

    fn step(&mut self, pod: &Object, sandbox: &mut Sandbox) {
        match &mut sandbox.state {
            State::Starting => {
                self.report(pod, sandbox, "Running", |_| None);
                sandbox.state = State::Running(self.program_of(pod));
                if is_head(pod) {
                    self.ray.start(pod);
                }
            }
            State::Running(program) => match self.run_program(pod, program) {
                Ok(exit) => self.exit(pod, sandbox, &exit),
                Err(next_step) => sandbox.next_step = next_step,
            },
            State::Lingering | State::Ended => sandbox.next_step = Millis::MAX,
            State::Stopping if pod.has_ended() => self.server.remove(pod, Some(0)),
            State::Stopping => self.end(pod, sandbox, &Exit::with(143)),
        }
    }

    /// Handles the exit of the pod's program. In a head pod that is the submitter sidecar, so only
    /// the last container ends.
    fn exit(&mut self, pod: &Object, sandbox: &mut Sandbox, exit: &Exit) {
        if is_head(pod) {
            let last = items(&pod.spec()["containers"]).len() - 1;
            self.report(pod, sandbox, "Running", |index| (index == last).then_some(exit));
            sandbox.state = State::Lingering;
        } else {
            self.end(pod, sandbox, exit);
        }
    }

    fn end(&mut self, pod: &Object, sandbox: &mut Sandbox, exit: &Exit) {
        self.ray.stop(pod);
        self.report(pod, sandbox, if exit.code == 0 { "Succeeded" } else { "Failed" }, |_| {
            Some(exit)
        });
        if !pod.is_terminating {
            sandbox.state = State::Ended;
        }
    }

    /// Writes the pod's status. `exit_of` gives the exit of the container at an index, if any.
    fn report<'a>(
        &mut self,
        pod: &Object,
        sandbox: &Sandbox,
        phase: &str,
        exit_of: impl Fn(usize) -> Option<&'a Exit>,
    ) {
        let now = clock::text(self.now());
        let container = |(index, container): (usize, &Value)| {
            let earlier = &pod.status()["containerStatuses"][index]["state"];
            let state = match exit_of(index) {
                None => json!({"running": {"startedAt": now}}),
                Some(_) if earlier["terminated"].is_object() && sandbox.restarts == 0 => {
                    earlier.clone()
                }
                Some(exit) => {
                    json!({"terminated": {"exitCode": exit.code, "message": exit.message, "finishedAt": now}})
                }
            };
            let ready = exit_of(index).is_none();
            json!({"name": container["name"], "ready": ready, "restartCount": sandbox.restarts, "state": state})
        };
        let containers: Vec<_> =
            items(&pod.spec()["containers"]).iter().enumerate().map(container).collect();
        let ready = if containers.iter().all(|it| it["ready"] == true) { "True" } else { "False" };
        let address = format!("10.0.{}.{}", pod.version / 256, pod.version % 256);
        let address = pod.status()["podIP"].as_str().unwrap_or(&address);
        self.server.edit(pod, |json| {
            json["spec"]["nodeName"] = json!("node");
            let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": now}]);
            json["status"] = json!({"phase": phase, "podIP": address, "conditions": conditions});
            json["status"]["containerStatuses"] = containers.into();
        });
    }

    pub fn kill_pods(&mut self) {
        if self.is_calm() {
            return;
        }
        for fault in [
            CoveragePoint::PodEvicted,
            CoveragePoint::ContainerCrashed,
            CoveragePoint::PodDeleted,
            CoveragePoint::PodVanished,
        ] {
            let Some(pod) = self.strikes(fault).then(|| self.victim(fault)).flatten() else {
                continue;
            };
            self.note_fault(fault, || &pod);
            match fault {
                CoveragePoint::PodEvicted => {
                    self.with_sandbox(&pod, |world, it| world.end(&pod, it, &Exit::with(137)))
                }
                CoveragePoint::ContainerCrashed => {
                    self.with_sandbox(&pod, |world, it| world.crash(&pod, it))
                }
                _ => self.server.remove(&pod, (fault == CoveragePoint::PodVanished).then_some(0)),
            }
            self.review(Author::Cluster);
        }
    }

    /// Replaces a pod with an unrelated pod of the same name, just before a write reaches it.
    pub fn usurp(&mut self, namespace: &str, name: &str) {
        let Some(pod) =
            self.server.get(namespace, PODS, name).filter(|pod| pod.owner.is_some()).cloned()
        else {
            return;
        };
        self.note_fault(CoveragePoint::PodUsurped, || &pod);
        self.server.remove(&pod, Some(0));
        self.review(Author::Cluster);
        self.imitate(namespace, name, pod.json["metadata"]["labels"].clone());
    }

    fn victim(&mut self, fault: CoveragePoint) -> Option<Arc<Object>> {
        let must_run = matches!(fault, CoveragePoint::PodEvicted | CoveragePoint::ContainerCrashed);
        let runs = |pod: &Object| pod.status()["phase"] == "Running" && !pod.is_terminating;
        let pods =
            self.server.list(PODS).filter(|pod| pod.owner.is_some() && (runs(pod) || !must_run));
        self.rng.choice(pods.collect::<Vec<_>>()).cloned()
    }

    fn crash(&mut self, pod: &Object, sandbox: &mut Sandbox) {
        let exit = Exit::with(if self.rng.bool() { 1 } else { 137 });
        if pod.spec()["restartPolicy"] == "Never" {
            return self.end(pod, sandbox, &exit);
        }
        self.ray.stop(pod);
        self.report(pod, sandbox, "Running", |_| Some(&exit));
        let next_step = self.now() + self.rng.u64(..LONGEST_STEP);
        *sandbox = Sandbox { state: State::Starting, restarts: sandbox.restarts + 1, next_step };
    }
}
