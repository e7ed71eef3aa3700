//! The variables with which the ranks of PyTorch, JAX and XGBoost find each other.

use model::template::{Container, ContainerPort, EnvVar, Resources};
use model::trainer::{TRAINER_CONTAINER, TRAINER_STEP, TrainJob};
use model::workload::Violation;

use super::{Blueprint, torchtune};

pub const PORT: i32 = 29500;
const INDEX: &str = "metadata.annotations['batch.kubernetes.io/job-completion-index']";

pub fn apply(blueprint: &mut Blueprint) -> Result<(), Violation> {
    let (job, nodes) = (blueprint.job, blueprint.nodes().unwrap_or(1));
    let Some(policy) = &blueprint.runtime.ml_policy else { return Ok(()) };
    let trainer = blueprint.step_mut(TRAINER_STEP)?.name.clone();
    let leader = blueprint.host(&trainer, 0, 0);
    let container = blueprint.step_mut(TRAINER_STEP)?.container_mut(TRAINER_CONTAINER)?;
    let gpus = gpus(&container.resources);
    let text = |name, value: &dyn ToString| EnvVar::new(name, value.to_string());
    let env = if policy.torch.is_some() {
        vec![
            text("PET_NNODES", &nodes),
            text("PET_NPROC_PER_NODE", &torch_processes(job, &container.resources)),
            EnvVar::from_field("PET_NODE_RANK", INDEX),
            text("PET_MASTER_ADDR", &leader),
            text("PET_MASTER_PORT", &PORT),
        ]
    } else if policy.jax.is_some() {
        let env = [
            text("JAX_NUM_PROCESSES", &nodes),
            EnvVar::from_field("JAX_PROCESS_ID", INDEX),
            text("JAX_COORDINATOR_ADDRESS", &format!("{leader}:{PORT}")),
        ];
        // The job may set these itself.
        let is_own = |it: &EnvVar| job.spec.trainer.env.iter().any(|own| own.name == it.name);
        env.into_iter().filter(|it| !is_own(it)).collect()
    } else if policy.xgboost.is_some() {
        vec![
            text("DMLC_TRACKER_URI", &leader),
            text("DMLC_TRACKER_PORT", &PORT),
            EnvVar::from_field("DMLC_TASK_ID", INDEX),
            text("DMLC_NUM_WORKER", &gpus.max(1).saturating_mul(nodes.into())),
        ]
    } else {
        return Ok(());
    };
    set_reserved(container, &env, job)?;
    if container.ports.iter().all(|port| port.container_port != PORT) {
        container.ports.push(ContainerPort { container_port: PORT, ..ContainerPort::default() });
    }
    let Some(torch) = &policy.torch else { return Ok(()) };
    if torchtune::is_used(job) {
        container.env.retain(|it| !matches!(&*it.name, "PET_MASTER_ADDR" | "PET_MASTER_PORT"));
        let command = torchtune::command(blueprint, &leader, gpus)?;
        blueprint.step_mut(TRAINER_STEP)?.container_mut(TRAINER_CONTAINER)?.command = command;
    }
    for target in &torch.env_injection.targets {
        for name in &target.container_names {
            set_reserved(blueprint.job_mut(&target.job_name)?.container_mut(name)?, &env, job)?;
        }
    }
    Ok(())
}

/// Puts the variables first, so that the job's own can refer to them as `$(NAME)`.
pub fn set_reserved(
    container: &mut Container,
    env: &[EnvVar],
    job: &TrainJob,
) -> Result<(), Violation> {
    let is_reserved = |it: &EnvVar| env.iter().any(|reserved| reserved.name == it.name);
    if let Some(position) = job.spec.trainer.env.iter().position(is_reserved) {
        let path = format!("spec.trainer.env[{position}]");
        let problem = format!("is {}, which the runtime sets", job.spec.trainer.env[position].name);
        return Err(Violation::new(path, problem, "Remove it."));
    }
    container.env.retain(|it| !is_reserved(it));
    container.env.splice(..0, env.iter().cloned());
    Ok(())
}

fn torch_processes(job: &TrainJob, resources: &Resources) -> String {
    let cpus = resources.requests.get("cpu").or(resources.limits.get("cpu"));
    match job.spec.trainer.num_proc_per_node {
        Some(count) => count.to_string(),
        None if gpus(resources) > 0 => "auto".to_owned(),
        None => cpus.map_or(1, |cpus| cpus.rounded_up().max(1)).to_string(),
    }
}

/// Leaves out resources such as `nvidia.com/gpumem`, which count no devices.
pub fn gpus(resources: &Resources) -> i64 {
    let mut all = resources.requests.iter().chain(&resources.limits);
    let is_device =
        |name: &str| name.contains("gpu") && !name.contains("mem") && !name.contains("core");
    all.find(|(name, _)| is_device(name)).map_or(0, |(_, count)| count.rounded_up())
}
