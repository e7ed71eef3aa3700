//! A submission, as a request body or as a shell script.

use model::ray::dashboard::job_path;
use model::ray::job::RayJobSpec;
use model::ray::node::{AGENT_PORT, Node};
use serde_json::{Value, json};

use crate::ray::scripts;
use crate::shell::{self, quote};

/// The optional parts that are set, each with its field in the API and its flag in the CLI.
fn options(spec: &RayJobSpec) -> impl Iterator<Item = (&'static str, &'static str, Value)> {
    let options = [
        ("runtime_env", "--runtime-env-json", json!(spec.runtime_env().unwrap_or_default())),
        ("metadata", "--metadata-json", json!(spec.metadata)),
        ("entrypoint_num_cpus", "--entrypoint-num-cpus", json!(spec.entrypoint_num_cpus.filter(|&cpus| cpus > 0.0))),
        ("entrypoint_num_gpus", "--entrypoint-num-gpus", json!(spec.entrypoint_num_gpus.filter(|&gpus| gpus > 0.0))),
        ("entrypoint_resources", "--entrypoint-resources", json!(spec.entrypoint_resources().unwrap_or_default())),
    ];
    options.into_iter().filter(|(.., value)| !value.is_null() && *value != json!({}))
}

pub fn http_body(spec: &RayJobSpec, job_id: &str) -> Value {
    let required = [("entrypoint", json!(spec.entrypoint)), ("submission_id", json!(job_id))];
    required.into_iter().chain(options(spec).map(|(field, _, value)| (field, value))).collect()
}

/// A retry of the pod finds the job already there, and only follows its log.
pub fn for_job(spec: &RayJobSpec, job_id: &str, address: &str, head_may_return: bool) -> String {
    let patience = if head_may_return { 600 } else { 30 };
    let (functions, submit) = (functions(job_id, address), submit(spec, job_id, address, " --no-wait"));
    let submit_once = format!("if [[ $state == MISSING ]]; then\n{submit}\nfi");
    format!("{functions}patience={patience}\nwait_for_network\nwait_for_dashboard\n{submit_once}\nfollow_job")
}

/// The sidecar starts with the head, whose dashboard answers before its agent can take a job.
/// One that `reattaches` takes up the log again when its stream breaks.
pub fn for_sidecar(spec: &RayJobSpec, job_id: &str, address: &str, head: &Node, reattaches: bool) -> String {
    let submit = match reattaches {
        true => format!("patience=30\n{}\nfollow_job", submit(spec, job_id, address, " --no-wait")),
        false => submit(spec, job_id, address, ""),
    };
    let functions = functions(job_id, address);
    let agent_is_up = format!("is_healthy 127.0.0.1 {} /api/local_raylet_healthz", head.port(AGENT_PORT));
    format!("{functions}wait_for_dashboard\nuntil {agent_is_up}; do sleep 1; done\n{submit}")
}

fn functions(job_id: &str, address: &str) -> String {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    let [host, port, id, path] = [host, port, job_id, &job_path(job_id)].map(quote);
    format!("host={host} port={port} job_id={id} job_path={path}\n")
        + &shell::script(&[scripts::HTTP, scripts::WAIT_FOR_HEAD, scripts::SUBMITTER])
}

/// The entrypoint is the one part that is not quoted: the submitter's shell reads it, as under KubeRay.
fn submit(spec: &RayJobSpec, job_id: &str, address: &str, no_wait: &str) -> String {
    let flags: String =
        options(spec).map(|(_, flag, value)| format!(" {flag} {}", quote(&value.to_string()))).collect();
    let (address, id) = (quote(&format!("http://{address}")), quote(job_id));
    format!("ray job submit --address {address}{no_wait}{flags} --submission-id {id} -- {}", spec.entrypoint.trim())
}
