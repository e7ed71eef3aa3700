//! KubeRay's configuration file.

use anyhow::{anyhow, ensure};
use plan::Settings;
use plan::ray::PodDefaults;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::flags::{Args, LogFormat, address};
use crate::cluster::namespace;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    api_version: String,
    kind: String,
    metrics_addr: Option<String>,
    probe_addr: Option<String>,
    enable_leader_election: Option<bool>,
    leader_election_namespace: Option<String>,
    watch_namespace: Option<String>,
    log_stdout_encoder: Option<String>,
    batch_scheduler: Option<String>,
    enable_batch_scheduler: Option<bool>,
    use_kubernetes_proxy: Option<bool>,
    enable_metrics: Option<bool>,
    delete_ray_job_after_job_finishes: Option<bool>,
    #[serde(flatten)]
    pod_defaults: PodDefaults,
    #[serde(flatten)]
    others: std::collections::BTreeMap<String, IgnoredAny>,
}

/// Accepted and ignored: they configure limits and a log file that Heliostat does not have.
const IGNORED: [&str; 5] = ["reconcileConcurrency", "qps", "burst", "logFile", "logFileEncoder"];

pub fn apply(text: &str, args: &mut Args, settings: &mut Settings) -> anyhow::Result<()> {
    let invalid = |cause: String| anyhow!(cause);
    let config: Config =
        serde_path_to_error::deserialize(text::yaml::mapping(text).map_err(invalid)?)?;
    let is_one =
        (&*config.api_version, &*config.kind) == ("config.ray.io/v1alpha1", "Configuration");
    ensure!(
        is_one,
        "it must start with `apiVersion: config.ray.io/v1alpha1` and `kind: Configuration`"
    );
    let unknown: Vec<_> =
        config.others.keys().filter(|key| !IGNORED.contains(&key.as_str())).collect();
    ensure!(unknown.is_empty(), "it has unknown keys {unknown:?}; correct or remove them");

    for (written, flag) in [
        (config.metrics_addr, &mut args.metrics_addr),
        (config.probe_addr, &mut args.health_probe_bind_address),
    ] {
        if let Some(written) = written.filter(|written| !written.is_empty()) {
            *flag = address(&written).map_err(invalid)?;
        }
    }
    let switches = [
        (config.enable_leader_election, &mut args.enable_leader_election),
        (config.enable_batch_scheduler, &mut args.enable_batch_scheduler),
        (config.use_kubernetes_proxy, &mut args.use_kubernetes_proxy),
        (config.enable_metrics, &mut args.enable_metrics),
        (config.delete_ray_job_after_job_finishes, &mut settings.ray.delete_finished_jobs),
    ];
    for (written, switch) in switches {
        *switch = written.unwrap_or(*switch);
    }
    if let Some(list) = config.watch_namespace {
        args.watch_namespace =
            list.split(',').map(namespace).collect::<Result<_, _>>().map_err(invalid)?;
    }
    if let Some(name) = config.leader_election_namespace {
        args.leader_election_namespace = Some(namespace(&name).map_err(invalid)?);
    }
    if let Some(encoder) = config.log_stdout_encoder.filter(|encoder| !encoder.is_empty()) {
        args.log_stdout_encoder =
            <LogFormat as clap::ValueEnum>::from_str(&encoder, true).map_err(invalid)?;
    }
    args.batch_scheduler = config.batch_scheduler.unwrap_or_else(|| args.batch_scheduler.clone());
    settings.ray.pod_defaults = config.pod_defaults;
    Ok(())
}
