//! Open MPI over SSH: the launcher starts the ranks on the pods of the replicated job `node`.

use model::kind::Kind;
use model::template::TemplateMeta;
use model::trainer::TRAINER_CONTAINER;
use model::trainer::runtime::Mpi;
use model::training::launch::Implementation::OpenMpi;
use model::training::launch::MOST_HOSTS;
use model::workload::Violation;
use serde_json::json;

use super::Blueprint;
use super::blueprint::share_trainers_settings;
use super::frameworks::{gpus, set_reserved};
use crate::{Child, Settings, ssh};

const LAUNCHER: &str = "launcher";
const NODE: &str = "node";

fn policy<'a>(blueprint: &Blueprint<'a>) -> Option<&'a Mpi> {
    blueprint.runtime.ml_policy.as_ref()?.mpi.as_ref()
}

pub fn apply(blueprint: &mut Blueprint, settings: &Settings) -> Result<(), Violation> {
    let Some(policy) = policy(blueprint) else { return Ok(()) };
    let (job, nodes) = (blueprint.job, blueprint.nodes().unwrap_or(1));
    let domain = settings.service_host(blueprint.subdomain(), &job.meta.namespace);
    let workers = blueprint.job_mut(NODE)?;
    if policy.run_launcher_as_node {
        ssh::search_in(domain, &mut workers.pod.spec);
    }
    workers.count = nodes - i32::from(policy.run_launcher_as_node);
    if i64::from(workers.count) * i64::from(workers.replicas) > MOST_HOSTS {
        let fix = format!("Use at most {MOST_HOSTS} hosts.");
        return Err(Violation::new("spec.trainer.numNodes", "is too large for MPI", fix));
    }
    let is_trainer = !workers.step.is_empty();
    let container = workers.container_mut(TRAINER_CONTAINER)?;
    if policy.run_launcher_as_node && !is_trainer {
        share_trainers_settings(container, job);
    } else if let Some(image) = &job.spec.trainer.image {
        container.image.clone_from(image);
    }
    let folder = &policy.ssh_auth_mount_path;
    // A user other than root reads the key through the pod's fsGroup.
    let key = ssh::key_volume(&secret_name(blueprint), folder, 0o640);
    for name in [LAUNCHER, NODE] {
        let it = blueprint.job_mut(name)?;
        it.pod.spec.add_volume("mpi-ssh-auth", key.clone());
        it.container_mut(TRAINER_CONTAINER)?.mount("mpi-ssh-auth", folder, json!({}));
    }
    let (hostfile, slots) = (hostfile_name(blueprint), slots(blueprint, policy));
    let launcher = blueprint.job_mut(LAUNCHER)?;
    launcher.count = 1;
    launcher.pod.spec.add_volume("mpi-hostfile", json!({"configMap": {"name": hostfile}}));
    let container = launcher.container_mut(TRAINER_CONTAINER)?;
    container.mount("mpi-hostfile", ssh::CONFIG_FOLDER, json!({}));
    set_reserved(container, &ssh::launcher_env(OpenMpi, slots), job)
}

fn slots(blueprint: &Blueprint, policy: &Mpi) -> i64 {
    let pods = blueprint.jobs.iter().filter(|job| job.name == NODE).map(|job| &job.pod.spec);
    let node = pods.flat_map(|pod| &pod.containers).find(|it| it.name == TRAINER_CONTAINER);
    match (blueprint.job.spec.trainer.num_proc_per_node, policy.num_proc_per_node) {
        (None, 1) => node.map_or(1, |node| gpus(&node.resources).max(1)),
        (own, runtimes) => own.unwrap_or(runtimes).into(),
    }
}

/// The Secret and the ConfigMap.
pub fn children(blueprint: &Blueprint) -> Vec<Child> {
    let Some(policy) = policy(blueprint) else { return Vec::new() };
    let (job, slots) = (blueprint.job, slots(blueprint, policy));
    // The launcher comes first, so that it runs rank 0 and prints what that rank prints.
    let launcher =
        blueprint.jobs.iter().find(|it| it.name == LAUNCHER && policy.run_launcher_as_node);
    let launcher = launcher.map(|it| ssh::own_name(blueprint.host(LAUNCHER, 0, 0), &it.pod.spec));
    let nodes = blueprint.jobs.iter().filter(|it| it.name == NODE).flat_map(|it| {
        (0..it.replicas)
            .flat_map(|job| (0..it.count).map(move |pod| blueprint.host(NODE, job, pod)))
    });
    let hostfile = ssh::hostfile(OpenMpi, launcher.into_iter().chain(nodes), slots);
    let metadata = TemplateMeta { name: hostfile_name(blueprint), ..TemplateMeta::default() };
    let data = json!({"data": {"hostfile": hostfile}});
    vec![
        ssh::key_secret(job, secret_name(blueprint)),
        Child::without_spec(job, Kind::CONFIG_MAP, "Hostfile", metadata, data),
    ]
}

fn secret_name(blueprint: &Blueprint) -> String {
    format!("{}-mpi-ssh-auth", blueprint.job.meta.name)
}

fn hostfile_name(blueprint: &Blueprint) -> String {
    format!("{}-mpi-hostfile", blueprint.job.meta.name)
}
