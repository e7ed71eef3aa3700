//! Everything except the operator. This code is synchronous, and `network` and `run` drive it.

use std::fmt;

use fastrand::Rng;

use crate::api::{NODES, PODS, Refusal, Reply, Request, Route, Server, Version, text};
use crate::clock::Millis;
use crate::cluster::{Kubelet, Machines, Peers, Ray};
use crate::coverage::CoveragePoint;
use crate::faults::Faults;
use crate::invariants::Checker;
use crate::process::{Process, ProcessId};
use crate::trace::{self, Trace};
use crate::user::Scenario;

const LEASES: &str = "leases";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Operator {
        process: ProcessId,
        /// The process has seen every change up to this version, and may have seen later ones.
        knows: Version,
        /// Whether the process will receive the reply.
        hears_back: bool,
    },
    /// The kubelet and the built-in controllers.
    Cluster,
    User,
    /// The owner of unrelated objects, which the operator must not touch.
    Stranger,
}

pub struct World {
    pub server: Server,
    pub machines: Machines,
    pub kubelet: Kubelet,
    pub peers: Peers,
    pub ray: Ray,
    pub scenario: Scenario,
    pub faults: Faults,
    pub processes: Vec<Process>,
    /// The last to have written the lease.
    pub leader: Option<ProcessId>,
    pub checker: Checker,
    pub trace: Trace,
    pub rng: Rng,
    /// When the operator last tried a write other than the lease's, or anyone else made one.
    pub last_write: Millis,
    /// Whether the controllers have changes to look at.
    pub is_dirty: bool,
    reviewed: Version,
}

impl World {
    pub fn new(scenario: Scenario, faults: Faults, rng: Rng, trace: Trace) -> World {
        let mut world = World {
            server: Server::default(),
            machines: Machines::default(),
            kubelet: Kubelet::default(),
            peers: Peers::default(),
            ray: Ray::default(),
            scenario,
            faults,
            processes: Vec::new(),
            leader: None,
            checker: Checker::default(),
            trace,
            rng,
            last_write: 0,
            is_dirty: false,
            reviewed: 0,
        };
        world.set_the_scene();
        world
    }

    pub fn now(&self) -> Millis {
        self.server.now
    }

    pub fn is_calm(&self) -> bool {
        self.now() >= self.faults.end
    }

    /// Decides at random whether to inject the fault now.
    pub fn strikes(&mut self, fault: CoveragePoint) -> bool {
        self.faults.strikes(fault, self.server.now, &mut self.rng)
    }

    pub fn note_fault<T: fmt::Display>(
        &mut self,
        fault: CoveragePoint,
        victim: impl FnOnce() -> T,
    ) {
        self.checker.coverage.reach(fault);
        self.trace.note(self.server.now, "FAULT", || format!("{fault:?}: {}", victim()));
    }

    /// Runs one step of the user, the kubelets and the built-in controllers.
    pub fn tick(&mut self) {
        self.act_as_user();
        self.kill_pods();
        self.crash_peers();
        self.harm_nodes();
        self.control_nodes();
        self.schedule_pods();
        self.run_pods();
        if std::mem::take(&mut self.is_dirty) {
            self.run_controllers();
        }
        self.review(Author::Cluster);
        self.processes.iter_mut().for_each(|process| process.take_stock(&self.server));
    }

    /// Carries out an operator's request.
    pub fn serve(&mut self, process: ProcessId, request: &Request, hears_back: bool) -> Reply {
        let (now, Route { namespace, resource, name, rest }) = (self.now(), request.route());
        let author =
            Author::Operator { process, knows: self.processes[process].knows(), hears_back };
        self.checker.review_request(request);
        if (namespace, resource, name) == ("", PODS, "") {
            self.checker.note_list_of_pods(process, self.server.version());
        }
        let reply = match (resource, rest.strip_prefix("proxy")) {
            (PODS, Some(path)) => self.call_ray(namespace, name, path, request, author),
            (PODS, _) if rest == "log" => self.log_of(namespace, name),
            (NODES, _) if !self.scenario.fleet.may_read_nodes => Refusal(403, "forbidden").into(),
            // The operator asks for a table of one row, to learn whose the CRD is.
            _ if request.parameter("limit") == "1" => {
                Reply::plain(200, r#"{"columnDefinitions": [{"name": "why"}]}"#)
            }
            ("events", _) if request.is_write() => {
                self.trace.note(now, author, || format!("says: {}", text(&request.body["note"])));
                if request.body["reason"] == "InternalError" {
                    self.checker.note_panic(process);
                }
                Reply::plain(201, "{}")
            }
            _ => self.server.serve(request),
        };
        self.review(author);
        if request.is_write() && resource != LEASES {
            self.last_write = now;
            self.note_refusal(request, &reply, author);
        } else if request.is_write()
            && reply.code < 300
            && self.leader.replace(process).is_some_and(|it| it != process)
        {
            self.checker.coverage.reach(CoveragePoint::LeaderChanged);
            self.trace.note(now, author, || "leads");
        }
        reply
    }

    fn note_refusal(&mut self, request: &Request, reply: &Reply, author: Author) {
        let mark = match (&*request.method, reply.code) {
            (_, ..300) => return,
            ("POST", 409) => Some(CoveragePoint::NameWasTaken),
            ("PATCH", 409) => Some(CoveragePoint::WriteFromStaleCache),
            ("DELETE", 409) | ("PATCH", 422) => Some(CoveragePoint::PreconditionFailed),
            _ => None,
        };
        mark.into_iter().for_each(|mark| self.checker.coverage.reach(mark));
        self.trace.note(self.server.now, author, || format!("gets {} for {request}", reply.code));
    }

    /// Passes the changes that `author` has just made to the checker, and wakes the watches.
    pub fn review(&mut self, author: Author) {
        let from = std::mem::replace(&mut self.reviewed, self.server.version());
        for change in
            self.server.changes_after(from).iter().filter(|it| it.after.resource != LEASES)
        {
            self.trace.note(self.server.now, author, || trace::describe(change));
            self.checker.review(change, author, &self.server);
            self.processes.iter().for_each(|process| process.wake_watches(&change.after.resource));
            (self.last_write, self.is_dirty) = (self.server.now, true);
        }
    }
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Author::Operator { process, .. } => write!(f, "operator {process}"),
            Author::Cluster => f.write_str("cluster"),
            Author::User => f.write_str("user"),
            Author::Stranger => f.write_str("stranger"),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Route { resource, name, rest, .. } = self.route();
        let name = if name.is_empty() { text(&self.body["metadata"]["name"]) } else { name };
        write!(f, "{} {resource}/{name} {rest}", self.method)
    }
}
