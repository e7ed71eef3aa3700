//! Submits the job to Ray: from a Job, from a sidecar of the head, or from the operator.

pub(super) mod command;
mod state;

use model::diagnosis::quotes_logs;
use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayClusterSpec;
use model::ray::job::{RayJob, SUBMITTER_CONTAINER};
use model::ray::job_status::RayJobStatus;
use model::ray::keys;
use model::string_map;
use model::template::{
    Container, EnvVar, PodSpec, PodTemplate, Resources, Rest, TemplateMeta, pick,
};
use model::view::Pod;
use serde_json::{Value, json};
pub use state::{Submitter, how_it_ended, job_is_about_to_end, sidecar_end, sidecar_in};

use super::children::origin_labels;
use super::{clearance, gang};
use crate::ray::Gate;
use crate::ray::pod::auth::Auth;
use crate::{Child, Settings, shell};

pub const ROLE: &str = "RayJobSubmitter";
/// The default `terminationMessagePath`. The kubelet copies this file into the pod's status.
const RESULT_FILE: &str = "/dev/termination-log";

pub fn request(job: &RayJob, status: &RayJobStatus) -> Value {
    command::request(&job.spec, &status.job_id, &clearance::attempt(job, status))
}

pub fn job(
    job: &RayJob,
    status: &RayJobStatus,
    cluster: &RayClusterSpec,
    head: Option<&Pod>,
    session: Option<&str>,
    settings: &Settings,
) -> Child {
    let mut labels = origin_labels(job);
    labels.extend(string_map([(keys::CREATED_BY, keys::OPERATOR)]));

    let mut pod = pod(job, cluster);
    pod.metadata.labels.extend(labels.clone());
    if pod.spec.restart_policy.is_empty() {
        pod.spec.restart_policy = "Never".to_owned();
    }
    let script = command::for_job(
        &status.job_id,
        &status.dashboard_url,
        cluster.is_fault_tolerant(&job.meta),
    );
    configure(pod.spec.main_mut(), script, &status.dashboard_url, job, status, settings);
    if let Some(session) = session {
        pod.spec.main_mut().set_env(EnvVar::new(command::SESSION_VARIABLE, session));
    }
    let auth = Auth::of(&status.ray_cluster_name, cluster, head, settings);
    auth.apply(pod.spec.main_mut());
    auth.add_volume(&mut pod.spec);
    if let Some(scheduler) = &settings.ray.scheduler {
        scheduler.add_to_gang(&gang::of(scheduler, job, cluster), gang::SUBMITTERS, &mut pod);
    }

    let retries = job.spec.submitter_config.as_ref().and_then(|config| config.backoff_limit);
    let metadata =
        TemplateMeta { name: label_value(&job.meta.name), labels, ..TemplateMeta::default() };
    let mut spec = json!({"backoffLimit": retries.unwrap_or(2), "template": pod});
    // The API server accepts a failure policy only for pods that never restart.
    if pod.spec.restart_policy == "Never" {
        let disrupted = json!([{"type": "DisruptionTarget", "status": "True"}]);
        spec["podFailurePolicy"] =
            json!({"rules": [{"action": "Ignore", "onPodConditions": disrupted}]});
    }
    Child::new(job, Kind::JOB, ROLE, metadata, spec)
}

pub fn sidecar(
    job: &RayJob,
    status: &RayJobStatus,
    cluster: &RayClusterSpec,
    settings: &Settings,
) -> Container {
    let address = format!("127.0.0.1:{}", cluster.head().dashboard_port());
    let mut container = default_container(cluster);
    let restarts = settings.ray.gates.is_on(Gate::SidecarSubmitterRestart);
    let script = command::for_sidecar(&status.job_id, &address, &cluster.head(), restarts);
    configure(&mut container, script, &address, job, status, settings);
    Auth::of(&status.ray_cluster_name, cluster, None, settings).apply(&mut container);
    container
}

/// The submitter's pod, without its command. The default container runs the head's image, so it
/// gets the head's pull secrets and security context. So does the copy of the default that Kueue
/// writes into the template.
pub fn pod(job: &RayJob, cluster: &RayClusterSpec) -> PodTemplate {
    let default = default_container(cluster);
    let mut pod = job.spec.submitter_pod_template.clone().unwrap_or_else(|| PodTemplate {
        spec: PodSpec { containers: vec![default.clone()], ..PodSpec::default() },
        ..PodTemplate::default()
    });
    if let [only] = &mut pod.spec.containers[..]
        && (&only.name, &only.image, &only.command)
            == (&default.name, &default.image, &default.command)
    {
        fill_in(&mut only.rest, default.rest);
        fill_in(
            &mut pod.spec.rest,
            pick(&cluster.head().template.spec.rest, &["imagePullSecrets", "securityContext"]),
        );
    }
    pod
}

fn fill_in(fields: &mut Rest, defaults: Rest) {
    for (name, value) in defaults {
        fields.entry(name).or_insert(value);
    }
}

/// Kueue assumes exactly these resources.
fn default_container(cluster: &RayClusterSpec) -> Container {
    cluster
        .head()
        .container()
        .companion(SUBMITTER_CONTAINER, Resources::of((500, 200), (1000, 1024)))
}

fn configure(
    container: &mut Container,
    script: String,
    address: &str,
    job: &RayJob,
    status: &RayJobStatus,
    settings: &Settings,
) {
    // `args` without a `command` are replaced. Flyte puts its task's command line there, and the
    // task must run in Ray.
    if container.command.is_empty() {
        container.command = shell::bash("ce", settings);
        let result_file = container.rest.get("terminationMessagePath").and_then(Value::as_str);
        container.args = vec![format!(
            "result_file={}\n{script}",
            shell::quote(result_file.unwrap_or(RESULT_FILE))
        )];
        let quotes_logs = quotes_logs(&job.meta, settings.logs_in_status);
        container.set_env(command::submission(request(job, status), container, quotes_logs));
    }
    container.set_env(EnvVar::new("PYTHONUNBUFFERED", "1"));
    container.set_env(EnvVar::new(command::ADDRESS_VARIABLE, address));
    container.set_env(EnvVar::new(command::ID_VARIABLE, &status.job_id));
}
