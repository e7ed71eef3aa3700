//! Models of the programs that run in pods.

use super::is_head;
use crate::api::{Object, PODS, items, text};
use crate::clock::{Millis, SECOND};
use crate::invariants::{REPLICATED_JOB, Sender, role};
use crate::user::STAGE;
use crate::world::World;

/// How long a submitter waits for an unreachable Ray before it exits.
const TIMEOUT: Millis = 30 * SECOND;

pub enum Program {
    Endless,
    Until(Millis),
    /// Models `submitter.sh`. It submits on first contact, and `heard` is the time of Ray's last
    /// reply.
    Submitter {
        job_id: String,
        address: String,
        session: Option<String>,
        heard: Option<Millis>,
    },
}

#[derive(Clone, Copy)]
pub struct Exit {
    pub code: i32,
    pub reason: &'static str,
    pub message: &'static str,
}

impl Exit {
    pub fn with(code: i32) -> Exit {
        Exit { code, reason: if code == 0 { "Completed" } else { "Error" }, message: "" }
    }
}

impl World {
    pub(super) fn program_of(&mut self, pod: &Object) -> Program {
        let env = || {
            items(&pod.spec()["containers"]).iter().flat_map(|container| items(&container["env"]))
        };
        let variable = |name: &str| {
            env().find(|it| it["name"] == name).map(|it| text(&it["value"]).to_owned())
        };
        if let Some((job_id, address)) =
            variable("RAY_JOB_SUBMISSION_ID").zip(variable("RAY_DASHBOARD_ADDRESS"))
        {
            let session = variable("HELIOSTAT_RAY_SESSION");
            return Program::Submitter { job_id, address, session, heard: None };
        }
        let lasts = match role(pod) {
            _ if pod.label("ray.io/node-type") == "redis-cleanup" => Some(SECOND),
            _ if pod.label(REPLICATED_JOB) == STAGE => Some(2 * SECOND),
            _ if !pod.label(REPLICATED_JOB).is_empty() => self.scenario.training_time,
            "" | "ps" => None,
            "worker" if pod.json["metadata"]["ownerReferences"][0]["kind"] == "MPIJob" => None,
            _ => self.scenario.training_time,
        };
        lasts.map_or(Program::Endless, |time| Program::Until(self.now() + time))
    }

    /// Runs one step. Returns the program's exit, or as `Err` the time of its next step.
    pub(super) fn run_program(
        &mut self,
        pod: &Object,
        program: &mut Program,
    ) -> Result<Exit, Millis> {
        let now = self.now();
        let (job_id, address, session, heard) = match program {
            Program::Endless => return Err(Millis::MAX),
            Program::Until(end) if now < *end => return Err(*end),
            Program::Until(_) => return Ok(Exit::with(0)),
            Program::Submitter { job_id, address, session, heard } => {
                (job_id, address, session, heard)
            }
        };
        let Some(head) =
            (if is_head(pod) { Some(pod.uid.clone()) } else { self.head_at(pod, address) })
        else {
            let gives_up = heard.is_some_and(|heard| now > heard + TIMEOUT);
            return if gives_up {
                Ok(Exit { message: "UNANSWERED", ..Exit::with(0) })
            } else {
                Err(now + SECOND)
            };
        };
        let is_later_session =
            session.as_ref().is_some_and(|it| !self.ray.is_in_session(&head, it));
        if heard.replace(now).is_none() && !is_later_session {
            let job = pod.owner.clone().unwrap_or_default();
            self.submit(
                &head,
                job_id,
                if is_head(pod) { Sender::Sidecar } else { Sender::Job(job) },
            );
        }
        match self.job_status(&head, job_id) {
            Some("RUNNING") => Err(now + SECOND),
            state => Ok(Exit {
                message: state.unwrap_or_default(),
                ..Exit::with((is_head(pod) && state == Some("FAILED")).into())
            }),
        }
    }

    /// The UID of the running head behind a Service.
    fn head_at(&self, client: &Object, address: &str) -> Option<String> {
        let service = self.server.get(&client.namespace, "services", address.split('.').next()?)?;
        let head = self.head_of(text(&service.spec()["selector"]["ray.io/cluster"]));
        head.filter(|_| self.machines.is_reachable(client.node()))
    }

    pub fn head_of(&self, cluster: &str) -> Option<String> {
        let mut heads = self
            .server
            .list(PODS)
            .filter(|pod| self.ray.runs_in(pod) && self.machines.is_reachable(pod.node()));
        heads.find(|pod| pod.label("ray.io/cluster") == cluster).map(|pod| pod.uid.clone())
    }
}
