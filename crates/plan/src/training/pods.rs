//! The pod and the Service of a rank.

use model::kind::Kind;
use model::stacks::OPERATOR_IMAGE;
use model::template::{
    Container, ContainerPort, PodSpec, Resources, ServicePort, ServiceSpec, TemplateMeta,
};
use model::training::spec::{RestartPolicy, RestartScope};
use model::training::{Framework, Rank, Role, keys};
use model::{StringMap, string_map};

use super::Planner;
use crate::{Child, NewPod, PodBatch, shell};

/// The upstream operator's name for the container. Policies and log filters match on it.
pub const WAIT_CONTAINER: &str = "init-pytorch";

impl<F: Framework> Planner<'_, F> {
    pub(super) fn pods(&self, role: &Role, ranks: &[Rank]) -> PodBatch {
        let mut template = role.template.clone();
        template.metadata.labels.extend(self.role_labels(role));
        template.metadata.labels.remove(keys::STOPPED);
        template
            .metadata
            .annotations
            .insert(keys::REVISION.to_owned(), self.edit.revision_of_new_pods());
        let own_image = self.cx.settings.training.own_image.clone();
        template.metadata.annotations.insert(OPERATOR_IMAGE.to_owned(), own_image);
        template.metadata.annotations.remove(keys::ATTEMPT);
        if self.history.attempt > 0 {
            template
                .metadata
                .annotations
                .insert(keys::ATTEMPT.to_owned(), self.history.attempt.to_string());
        }
        template.spec.restart_policy = format!("{:?}", self.restart_policy(role));
        if let Some(main) = template.spec.containers.get_mut(role.main) {
            main.ports = ports::<F>(role);
        }
        // The master may finish before an independent rank comes back.
        let is_returning = ranks.iter().any(|rank| self.history.replaced.contains(*rank));
        if let Some(peer) = F::awaited(self.layout, role).filter(|_| !is_returning) {
            template
                .spec
                .init_containers
                .extend(role.container().map(|main| self.wait_for(peer, main)));
        }
        if let Some(launch) = self.spec.launch() {
            self.adapt_to_mpi(launch, role, &mut template.spec);
        }
        if let Some((scheduler, gang)) = self.gang() {
            scheduler.add_to_gang(&gang, &role.label, &mut template);
        }

        let own_specs = ranks
            .iter()
            .map(|&rank| (self.layout.host(rank), self.spec_of_rank(&template.spec, rank)))
            .collect();
        let pods = ranks.iter().map(|&rank| {
            let mut labels = self.rank_labels(rank);
            labels.extend(
                F::is_master(self.layout, rank)
                    .then(|| (keys::JOB_ROLE.to_owned(), "master".to_owned())),
            );
            NewPod { slot: self.layout.host(rank), name: self.layout.host(rank), labels }
        });
        let mut batch = PodBatch::new(self.job, "Pod", role.name, template, pods.collect());
        batch.own_specs = own_specs;
        batch
    }

    pub(super) fn service(&self, rank: Rank) -> Child {
        let (labels, mut taken) = (self.rank_labels(rank), Vec::new());
        let ports = ports::<F>(rank.role).into_iter().filter_map(
            |ContainerPort { name, container_port, protocol, .. }| {
                // A Service cannot have an unnamed port among several, or the same number twice.
                let name = if name.is_empty() { format!("port-{container_port}") } else { name };
                let is_new = !taken.contains(&container_port);
                taken.push(container_port);
                is_new.then(|| ServicePort {
                    name,
                    port: container_port,
                    protocol,
                    ..ServicePort::default()
                })
            },
        );
        let (cluster_ip, selector) = ("None".to_owned(), labels.clone());
        let spec =
            ServiceSpec { cluster_ip, selector, ports: ports.collect(), ..ServiceSpec::default() };
        let metadata =
            TemplateMeta { name: self.layout.host(rank), labels, ..TemplateMeta::default() };
        Child::new(self.job, Kind::SERVICE, "Service", metadata, spec)
    }

    pub(super) fn role_labels(&self, role: &Role) -> StringMap {
        let role_key = if self.ssh().is_some() { keys::JOB_ROLE } else { keys::REPLICA_TYPE };
        string_map([
            (keys::OPERATOR_NAME, &F::operator_name()),
            (keys::JOB_NAME, &self.job.meta.name),
            (role_key, &role.label),
        ])
    }

    pub(super) fn warn_of_overrides(&mut self) {
        for role in &self.layout.roles {
            let (written, actual) =
                (&role.template.spec.restart_policy, format!("{:?}", self.restart_policy(role)));
            if !written.is_empty() && *written != actual {
                let note = format!(
                    "The pods of {} get restartPolicy {actual}, not their template's",
                    role.name
                );
                self.plan.warn("SetPodTemplateRestartPolicy", note);
            }
            let written = role.template.spec.rest.get("schedulerName").filter(|name| *name != "");
            let ours =
                self.cx.settings.training.scheduler.as_ref().map(|scheduler| scheduler.name());
            if let Some((written, ours)) =
                written.zip(ours).filter(|(written, ours)| written != ours)
            {
                let note = format!(
                    "The pods of {} keep the scheduler {written}, so {ours} cannot place them",
                    role.name
                );
                self.plan.warn("SetPodTemplateSchedulerName", note);
            }
        }
    }

    fn rank_labels(&self, rank: Rank) -> StringMap {
        let mut labels = self.role_labels(rank.role);
        let has_launcher_first = self.ssh().is_some_and(|ssh| ssh.is_launcher_a_worker);
        let index = match self.layout.is_launcher(rank.role) {
            true => has_launcher_first.then_some(0),
            false => Some(rank.index + i32::from(has_launcher_first)),
        };
        labels.extend(index.map(|index| (keys::REPLICA_INDEX.to_owned(), index.to_string())));
        labels
    }

    /// The pod's `restartPolicy`. The kubelet must not restart one rank of a job that restarts as a
    /// whole, nor a launcher whose Job would then delete the pod and its log.
    pub(super) fn restart_policy(&self, role: &Role) -> RestartPolicy {
        match (self.recovery.scope, role.restart_policy) {
            _ if self.has_own_job(role) => RestartPolicy::Never,
            (RestartScope::Pod, policy @ (RestartPolicy::Always | RestartPolicy::OnFailure)) => {
                policy
            }
            _ => RestartPolicy::Never,
        }
    }

    /// Whether a Job creates the role's pod.
    pub(super) fn has_own_job(&self, role: &Role) -> bool {
        self.ssh().is_some() && self.layout.is_launcher(role)
    }

    pub(super) fn size_of_spec(&self, rank: Rank) -> usize {
        serde_json::json!(self.spec_of_rank(&rank.role.template.spec, rank)).to_string().len()
    }

    /// Appends the framework's variables, so that they override the user's.
    fn spec_of_rank(&self, spec: &PodSpec, rank: Rank) -> PodSpec {
        let mut spec = spec.clone();
        if self.ssh().is_some() {
            spec.rest.insert("hostname".to_owned(), self.layout.host(rank).into());
        }
        for container in &mut spec.containers {
            container.env.extend(self.spec.env(self.layout, rank, &container.name));
        }
        spec
    }

    fn wait_for(&self, peer: Rank, main: &Container) -> Container {
        let script = shell::script(&[include_str!("wait_for_peer.sh")]);
        let mut container = Container {
            command: vec!["/bin/sh".to_owned(), "-c".to_owned()],
            args: vec![format!(
                "{script}wait_for_peer {} {}",
                shell::quote(&self.layout.host(peer)),
                peer.role.port
            )],
            ..main.companion(WAIT_CONTAINER, Resources::of((50, 10), (100, 20)))
        };
        if let Some(image) = &self.cx.settings.training.wait_image {
            container.image.clone_from(image);
            container.rest.insert("imagePullPolicy".to_owned(), "IfNotPresent".into());
        }
        container
    }
}

/// The main container's ports, plus the framework's port if it is not declared.
fn ports<F: Framework>(role: &Role) -> Vec<ContainerPort> {
    let mut ports = role.container().map(|main| main.ports.clone()).unwrap_or_default();
    let Some(name) = F::FACTS.endpoint.map(|endpoint| endpoint.port_name) else { return ports };
    if !ports.iter().any(|port| port.name == name) {
        ports.push(ContainerPort {
            name: name.to_owned(),
            container_port: role.port,
            ..ContainerPort::default()
        });
    }
    ports
}
