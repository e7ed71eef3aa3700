//! A submission, as a request body or as a script.

use model::ray::dashboard::job_path;
use model::ray::job::RayJobSpec;
use model::ray::job_status::ATTEMPT_KEY;
use model::ray::node::{AGENT_PORT, Node};
use model::template::{Container, EnvVar};
use serde_json::{Value, json};

use crate::ray::scripts;
use crate::shell::{self, quote};

pub const ADDRESS_VARIABLE: &str = "RAY_DASHBOARD_ADDRESS";
pub const SESSION_VARIABLE: &str = "HELIOSTAT_RAY_SESSION";
pub const ID_VARIABLE: &str = "RAY_JOB_SUBMISSION_ID";

/// The body for Ray's HTTP API, whose fields are also the arguments of its Python client.
pub fn request(spec: &RayJobSpec, job_id: &str, attempt: &str) -> Value {
    let mut metadata = spec.metadata.clone();
    // A user-chosen id may collide with another job's, so record which attempt submitted the job.
    metadata
        .extend((!spec.job_id.is_empty()).then(|| (ATTEMPT_KEY.to_owned(), attempt.to_owned())));
    let fields = [
        ("entrypoint", json!(spec.entrypoint.trim())),
        ("submission_id", json!(job_id)),
        ("runtime_env", json!(spec.runtime_env().unwrap_or_default())),
        ("metadata", json!(metadata)),
        ("entrypoint_num_cpus", json!(spec.entrypoint_num_cpus.filter(|&cpus| cpus > 0.0))),
        ("entrypoint_num_gpus", json!(spec.entrypoint_num_gpus.filter(|&gpus| gpus > 0.0))),
        ("entrypoint_resources", json!(spec.entrypoint_resources().unwrap_or_default())),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null() && *value != json!({})).collect()
}

/// The input of `submit.py`: the request, and the variables of `template` that the request may
/// refer to. Passed as a variable, so that tools that redact variables also redact the runtime
/// environment.
pub fn submission(request: Value, template: &Container, quotes_logs: bool) -> EnvVar {
    let own = template.env.iter().map(|variable| &*variable.name);
    let sources = template.rest.get("envFrom").and_then(Value::as_array).into_iter().flatten();
    let submission = json!({
        "request": request,
        "variables": Value::from_iter(own.chain([ADDRESS_VARIABLE, ID_VARIABLE])),
        "prefixes": Value::from_iter(sources.map(|source| source["prefix"].as_str().unwrap_or_default())),
        "quotes_logs": quotes_logs,
    });
    // The kubelet would expand `$(NAME)` and halve `$$`.
    EnvVar::new("HELIOSTAT_SUBMISSION", submission.to_string().replace('$', r"\u0024"))
}

/// The script of the submitter Job. A retried pod finds the job in Ray and only follows its log.
pub fn for_job(job_id: &str, address: &str, head_may_return: bool) -> String {
    let patience = if head_may_return { 600 } else { 30 };
    let submit_once = "if [[ $state == MISSING ]] && is_first_session; then submit; fi";
    let functions = functions(job_id, address);
    format!(
        "{functions}patience={patience}\nwait_for_network\nwait_for_dashboard\n{submit_once}\nfollow_job"
    )
}

/// The script of the sidecar. It waits for the agent too, since the dashboard answers before the
/// agent can accept a job. Unless the sidecar `restarts`, it exits with 1 if the job failed.
pub fn for_sidecar(job_id: &str, address: &str, head: &Node, restarts: bool) -> String {
    let exit = if restarts { "" } else { "\n[[ $state != FAILED ]]" };
    let functions = functions(job_id, address);
    let agent_is_up =
        format!("is_healthy 127.0.0.1 {} /api/local_raylet_healthz", head.port(AGENT_PORT));
    format!(
        "{functions}wait_for_dashboard\nuntil {agent_is_up}; do sleep 1; done\nsubmit\npatience=30\nfollow_job{exit}"
    )
}

fn functions(job_id: &str, address: &str) -> String {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    let [program, follower] =
        [include_str!("../../scripts/submit.py"), include_str!("../../scripts/follow.py")].map(
            |file| {
                let code = file
                    .lines()
                    .filter(|line| !line.is_empty() && !line.trim_start().starts_with('#'));
                quote(&Vec::from_iter(code).join("\n"))
            },
        );
    let [host, port, id, path] = [host, port, job_id, &job_path(job_id)].map(quote);
    format!(
        "host={host} port={port} job_id={id} job_path={path}\nprogram={program}\nfollower={follower}\n"
    ) + &shell::script(&[scripts::HTTP, scripts::WAIT_FOR_HEAD, scripts::SUBMITTER])
}
