//! MPI: a launcher starts the ranks inside idle workers.

mod exec;
mod false_start;
mod launcher_job;
mod ssh;

pub use false_start::false_start;
use model::kind::Kind;
use model::string_map;
use model::template::{Container, EnvVar, PodSpec, TemplateMeta};
use model::training::launch::{Launch, RemoteShell};
use model::training::{Framework, Role, WORKER};
use serde_json::Value;

use super::Planner;
use super::replica_index::Member;
use crate::Child;

const CONFIG_VOLUME: &str = "mpi-job-config";

/// The kinds of the objects that a launcher needs, besides pods, Services and Jobs.
pub fn launcher_kinds(shell: Option<RemoteShell>) -> &'static [Kind] {
    match shell {
        Some(RemoteShell::Exec) => {
            &[Kind::SERVICE_ACCOUNT, Kind::CONFIG_MAP, Kind::ROLE, Kind::ROLE_BINDING]
        }
        Some(RemoteShell::Ssh) => &[Kind::CONFIG_MAP, Kind::SECRET],
        None => &[],
    }
}

impl<'a, F: Framework> Planner<'a, F> {
    pub(super) fn equip_launcher(&mut self, launch: Launch) {
        match launch.ssh {
            Some(ssh) => self.equip_for_ssh(ssh, launch.slots),
            None => self.equip_for_exec(launch),
        }
    }

    pub(super) fn adapt_to_mpi(&self, launch: Launch, role: &Role, pod: &mut PodSpec) {
        match launch.ssh {
            Some(ssh) => self.adapt_to_ssh(ssh, launch.slots, role, pod),
            None => self.adapt_to_exec(role, pod),
        }
    }

    /// The launcher finds workers by name, so it is created only once the job owns a pod of each
    /// name.
    pub(super) fn is_early_launcher(&self, role: &Role) -> bool {
        let mut workers = self.layout.role(WORKER).into_iter().flat_map(Role::ranks);
        self.layout.is_launcher(role)
            && (workers.any(|rank| self.replica_index.is_missing(rank))
                || self.is_early_for_launcher_job())
    }

    fn workers(&self) -> impl Iterator<Item = Member<'a>> + use<'a, F> {
        let index = self.replica_index;
        self.layout.role(WORKER).into_iter().flat_map(|role| index.of(role))
    }

    /// Whether as many workers are ready as the launcher needs. An elastic job starts with one. A
    /// worker that has exited never will be, and the launcher then says so.
    fn are_workers_ready(&self) -> bool {
        let Some(role) = self.layout.role(WORKER) else { return true };
        let is_ready = |it: &Member| it.pod.is_ready() && !it.pod.meta.is_terminating();
        let settled = self.workers().filter(is_ready).count() + self.replica_index.succeeded(role);
        let needed = if self.needs_all_workers() { role.replicas } else { role.replicas.min(1) };
        settled as i64 >= needed.into()
    }

    fn config_name(&self) -> String {
        format!("{}-config", self.job.meta.name)
    }

    fn equipment(&self, kind: Kind, name: &str, fields: Value) -> Child {
        let labels = string_map([("app", &self.job.meta.name)]);
        let metadata = TemplateMeta { name: name.to_owned(), labels, ..TemplateMeta::default() };
        Child::without_spec(self.job, kind, kind.name(), metadata, fields)
    }
}

/// For a launcher that runs no rank. CUDA images otherwise see every GPU of their node.
fn hide_gpus(main: &mut Container) {
    let names = ["NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"];
    main.env.extend(names.map(|name| EnvVar::new(name, "")));
}
