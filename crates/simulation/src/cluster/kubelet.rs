//! A model of the kubelets. They start, restart and stop pods after random delays. A kubelet that is
//! cut off keeps its pods running, and neither reports nor learns anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::is_head;
use super::pod_status::PodStatus;
use super::programs::{Exit, Program};
use crate::api::{Object, PODS, items};
use crate::clock::{Millis, SECOND};
use crate::coverage::CoveragePoint;
use crate::invariants::End;
use crate::world::World;

const LONGEST_STEP: Millis = 2 * SECOND;
/// What the runtime reports of a container that was running when the power went.
const INTERRUPTED: Exit = Exit { code: 255, reason: "Unknown", message: "" };
const NEVER_STARTED: Exit = Exit { code: 137, reason: "ContainerStatusUnknown", message: "" };

/// By UID.
#[derive(Default)]
pub struct Kubelet(BTreeMap<String, Sandbox>);

pub(super) struct Sandbox {
    /// As the kubelet last saw it.
    pod: Arc<Object>,
    state: State,
    status: PodStatus,
    next_step: Millis,
}

enum State {
    Starting,
    Running(Program),
    /// The program's container has exited, and the pod's other containers still run.
    Lingering,
    /// The power went while the pod ran.
    Interrupted,
    Ended,
    /// Holds the exit that the containers will have.
    Stopping(Exit),
}

impl Kubelet {
    pub(super) fn report_all_on(&mut self, node: &str) {
        let sandboxes = self.0.values_mut().filter(|it| it.pod.node() == node);
        sandboxes.for_each(|it| it.status.is_unreported = true);
    }

    pub(super) fn runs(&self, pod: &Object) -> bool {
        self.0
            .get(&pod.uid)
            .is_some_and(|it| matches!(it.state, State::Running(_) | State::Lingering))
    }
}

impl World {
    pub fn run_pods(&mut self) {
        let mut sandboxes = std::mem::take(&mut self.kubelet.0);
        sandboxes.retain(|_, sandbox| self.sync(sandbox));
        let new = self.server.list(PODS).filter(|pod| {
            !sandboxes.contains_key(&pod.uid)
                && !pod.node().is_empty()
                && self.machines.is_reachable(pod.node())
        });
        for pod in new.cloned().collect::<Vec<_>>() {
            sandboxes.insert(pod.uid.clone(), self.admit(pod));
        }
        self.kubelet.0 = sandboxes;
    }

    fn admit(&mut self, pod: Arc<Object>) -> Sandbox {
        let (mut state, mut status) = (State::Starting, PodStatus::default());
        if !pod.is_terminating && self.strikes(CoveragePoint::PodRefused) {
            self.note_fault(CoveragePoint::PodRefused, || &pod);
            self.checker.note_refusal(&pod);
            status.fail("UnexpectedAdmissionError", "Pod was rejected: no healthy devices");
            state = State::Ended;
        }
        Sandbox { pod, state, status, next_step: self.soon() }
    }

    fn soon(&mut self) -> Millis {
        self.now() + self.rng.u64(..LONGEST_STEP)
    }

    /// Returns whether the sandbox still exists.
    fn sync(&mut self, sandbox: &mut Sandbox) -> bool {
        if self.machines.is_off(sandbox.pod.node()) {
            return true;
        }
        if self.machines.is_reachable(sandbox.pod.node()) {
            self.report(sandbox);
            let Some(pod) = self.server.current(&sandbox.pod).cloned() else {
                self.halt(sandbox, End::Stopped);
                return false;
            };
            if pod.is_terminating && !matches!(sandbox.state, State::Stopping(_)) {
                sandbox.state = State::Stopping(self.exit_on_sigterm(sandbox));
                sandbox.next_step = self.soon();
            }
            sandbox.pod = pod;
        }
        if sandbox.next_step <= self.now() {
            self.step(sandbox);
            self.report(sandbox);
        }
        true
    }

    fn report(&mut self, sandbox: &mut Sandbox) {
        if self.machines.is_reachable(sandbox.pod.node()) {
            sandbox.status.report(&sandbox.pod, &mut self.server);
        }
    }

    fn exit_on_sigterm(&mut self, sandbox: &Sandbox) -> Exit {
        match sandbox.state {
            State::Starting => NEVER_STARTED,
            State::Interrupted => INTERRUPTED,
            State::Running(_) if self.scenario.exits_cleanly => {
                self.checker.coverage.reach(CoveragePoint::CleanExitOnSigterm);
                Exit::with(0)
            }
            _ => Exit::with(143),
        }
    }

    fn step(&mut self, sandbox: &mut Sandbox) {
        let pod = sandbox.pod.clone();
        match &mut sandbox.state {
            State::Starting => {
                sandbox.status.set(&pod, "Running", self.now(), |_| None);
                sandbox.state = State::Running(self.program_of(&pod));
                self.checker.review_start(&pod, &self.server);
                if is_head(&pod) {
                    self.ray.start(&pod, self.server.now);
                }
            }
            State::Running(program) => match self.run_program(&pod, program) {
                Ok(exit) => self.exit(sandbox, &exit),
                Err(next_step) => sandbox.next_step = next_step,
            },
            State::Interrupted => self.crash(sandbox, &INTERRUPTED, End::Stopped),
            State::Lingering | State::Ended => sandbox.next_step = Millis::MAX,
            State::Stopping(_) if sandbox.status.has_ended() => {
                if self.machines.is_reachable(pod.node()) {
                    self.server.remove(&pod, Some(0));
                }
            }
            &mut State::Stopping(exit) => self.end(sandbox, &exit, End::Stopped),
        }
    }

    /// Handles the exit of the pod's program. In a head pod that is the submitter sidecar, so only
    /// the last container ends.
    fn exit(&mut self, sandbox: &mut Sandbox, exit: &Exit) {
        if is_head(&sandbox.pod) {
            let last = items(&sandbox.pod.spec()["containers"]).len() - 1;
            let exit_of = |index| (index == last).then_some(exit);
            sandbox.status.set(&sandbox.pod, "Running", self.now(), exit_of);
            sandbox.state = State::Lingering;
        } else {
            self.end(sandbox, exit, End::Finished);
        }
    }

    /// Stops the pod's processes.
    fn halt(&mut self, sandbox: &Sandbox, end: End) {
        if end == End::Stopped && self.checker.is_being_disrupted(&sandbox.pod) {
            self.alarm_peers(&sandbox.pod);
        }
        self.ray.stop(&sandbox.pod);
        self.checker.note_end(&sandbox.pod, end);
    }

    pub(super) fn end(&mut self, sandbox: &mut Sandbox, exit: &Exit, end: End) {
        self.halt(sandbox, end);
        let phase = if exit.code == 0 { "Succeeded" } else { "Failed" };
        sandbox.status.set(&sandbox.pod, phase, self.now(), |_| Some(exit));
        if !matches!(sandbox.state, State::Stopping(_)) {
            sandbox.state = State::Ended;
        }
    }

    /// Ends the pod, or restarts its containers, as its restart policy says.
    pub(super) fn crash(&mut self, sandbox: &mut Sandbox, exit: &Exit, end: End) {
        if sandbox.pod.spec()["restartPolicy"] == "Never" {
            return self.end(sandbox, exit, end);
        }
        self.halt(sandbox, end);
        sandbox.status.set(&sandbox.pod, "Running", self.now(), |_| Some(exit));
        sandbox.status.restarts += 1;
        (sandbox.state, sandbox.next_step) = (State::Starting, self.soon());
    }

    pub(super) fn with_sandbox(
        &mut self,
        pod: &Object,
        act: impl FnOnce(&mut World, &mut Sandbox),
    ) {
        if let Some((uid, mut sandbox)) = self.kubelet.0.remove_entry(&pod.uid) {
            act(self, &mut sandbox);
            self.report(&mut sandbox);
            self.kubelet.0.insert(uid, sandbox);
        }
    }

    /// A graceful node shutdown. The kubelet stops the pods, and does not delete them.
    pub(super) fn shut_down_pods(&mut self, node: &str) {
        for pod in self.pods_on(node).iter().filter(|pod| !pod.has_ended()) {
            self.target(pod, "TerminationByKubelet");
            self.with_sandbox(pod, |world, sandbox| {
                let exit = world.exit_on_sigterm(sandbox);
                world.end(sandbox, &exit, End::Stopped);
                let message = "Pod was terminated in response to imminent node shutdown.";
                sandbox.status.fail("Terminated", message);
            });
        }
    }

    pub(super) fn cut_power(&mut self, node: &str) {
        for pod in self.pods_on(node) {
            self.checker.note_disruption(&pod);
        }
        let mut sandboxes = std::mem::take(&mut self.kubelet.0);
        for sandbox in sandboxes.values_mut().filter(|it| it.pod.node() == node) {
            self.halt(sandbox, End::Stopped);
            if !sandbox.status.has_ended() && !matches!(sandbox.state, State::Starting) {
                (sandbox.state, sandbox.next_step) = (State::Interrupted, 0);
            }
        }
        self.kubelet.0 = sandboxes;
    }
}
