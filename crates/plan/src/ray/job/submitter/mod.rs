//! Whatever hands the job to Ray: a Job, a container beside the head, or the operator itself.

pub(super) mod command;
mod state;

pub use command::http_body;
use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayClusterSpec;
use model::ray::job::RayJob;
use model::ray::job_status::RayJobStatus;
use model::ray::keys;
use model::string_map;
use model::template::{Container, EnvVar, PodSpec, PodTemplate, Resources, TemplateMeta, pick};
use serde_json::{Value, json};
pub use state::{Submitter, job_is_about_to_end, sidecar_end};

use super::children::origin_labels;
use super::gang;
use crate::ray::Gate;
use crate::ray::pod::security;
use crate::{Child, Settings, shell};

pub const ROLE: &str = "RayJobSubmitter";
const CONTAINER: &str = "ray-job-submitter";
/// The kubelet copies this file into the pod's status, unless the container names another.
const RESULT_FILE: &str = "/dev/termination-log";

pub fn job(job: &RayJob, status: &RayJobStatus, cluster: &RayClusterSpec, settings: &Settings) -> Child {
    let mut labels = origin_labels(job);
    labels.extend(string_map([(keys::CREATED_BY, keys::OPERATOR)]));

    let mut pod = pod(job, cluster);
    pod.metadata.labels.extend(labels.clone());
    if pod.spec.restart_policy.is_empty() {
        pod.spec.restart_policy = "Never".to_owned();
    }
    let script =
        command::for_job(&job.spec, &status.job_id, &status.dashboard_url, cluster.is_fault_tolerant(&job.meta));
    configure(pod.spec.main_mut(), script, &status.dashboard_url, &status.job_id, settings);
    security::authenticate(pod.spec.main_mut(), &status.ray_cluster_name, cluster);
    security::add_token_volume(&mut pod.spec, cluster);
    if let Some(scheduler) = &settings.scheduler {
        scheduler.enlist(&gang::of(scheduler, job, cluster), gang::SUBMITTERS, &mut pod);
    }

    let retries = job.spec.submitter_config.as_ref().and_then(|config| config.backoff_limit);
    let metadata = TemplateMeta { name: label_value(&job.meta.name), labels, ..TemplateMeta::default() };
    Child::new(job, Kind::Job, ROLE, metadata, json!({"backoffLimit": retries.unwrap_or(2), "template": pod}))
}

pub fn sidecar(job: &RayJob, status: &RayJobStatus, cluster: &RayClusterSpec, settings: &Settings) -> Container {
    let address = format!("127.0.0.1:{}", cluster.head().dashboard_port());
    let mut container = default_container(cluster);
    let reattaches = settings.gates.is_on(Gate::SidecarSubmitterRestart);
    let script = command::for_sidecar(&job.spec, &status.job_id, &address, &cluster.head(), reattaches);
    configure(&mut container, script, &address, &status.job_id, settings);
    security::authenticate(&mut container, &status.ray_cluster_name, cluster);
    container
}

/// Before its command is set.
pub fn pod(job: &RayJob, cluster: &RayClusterSpec) -> PodTemplate {
    job.spec.submitter_pod_template.clone().unwrap_or_else(|| default_pod(cluster))
}

/// It runs the head's image, so it needs the same means to pull it and to pass Pod Security.
fn default_pod(cluster: &RayClusterSpec) -> PodTemplate {
    let rest = pick(&cluster.head().template.spec.rest, &["imagePullSecrets", "securityContext"]);
    let spec = PodSpec { containers: vec![default_container(cluster)], rest, ..PodSpec::default() };
    PodTemplate { spec, ..PodTemplate::default() }
}

/// Kueue counts on exactly these resources.
fn default_container(cluster: &RayClusterSpec) -> Container {
    cluster.head().container().companion(CONTAINER, Resources::of((500, 200), (1000, 1024)))
}

fn configure(container: &mut Container, script: String, address: &str, job_id: &str, settings: &Settings) {
    // `args` alone is replaced too: Flyte leaves its task's command line there, which must run in Ray.
    if container.command.is_empty() {
        container.command = shell::bash("ce", settings);
        let result_file = container.rest.get("terminationMessagePath").and_then(Value::as_str);
        container.args = vec![format!("result_file={}\n{script}", shell::quote(result_file.unwrap_or(RESULT_FILE)))];
        container.rest.entry("terminationMessagePolicy").or_insert(json!("FallbackToLogsOnError"));
    }
    container.set_env(EnvVar::new("PYTHONUNBUFFERED", "1"));
    container.set_env(EnvVar::new("RAY_DASHBOARD_ADDRESS", address));
    container.set_env(EnvVar::new("RAY_JOB_SUBMISSION_ID", job_id));
}
