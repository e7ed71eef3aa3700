//! `heliostat operator`

mod config;
mod environment;
mod flags;
mod history;
mod training;

use std::ffi::OsString;
use std::fs::read_to_string;
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::{Args as _, FromArgMatches};
pub use flags::{Args, with_double_dashes};
use inspect::FlagParser;
use plan::Settings;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::environment::Environment;
use self::flags::{LogFormat, with_flags};

/// Reads a variable of the operator's environment.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    let variable = |name: &str| std::env::var(name).ok();
    let file = given_config(&args);
    let config = file.as_ref().map(|file| {
        read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
    });
    let environment = configure(&mut args, &variable, config.transpose()?.as_deref())?;
    start_logging(args.log_stdout_encoder, args.log_level);
    args.kuberay.note_ignored();
    environment
        .settings
        .ray
        .gates
        .without_effect()
        .for_each(|gate| info!("switching off the gate {gate:?} has no effect"));
    let shutdown = on_termination()?;

    let api = args.cluster.connect().await?;
    let history = args.history.options()?;
    let options = options(args, environment, &variable, api.default_namespace())?;
    Ok(operator::run(api, operator::Options { history, ..options }, shutdown).await?)
}

/// Lets other commands work out the settings of an operator that is installed.
pub struct Flags;

impl FlagParser for Flags {
    fn settings(
        &self,
        args: &[String],
        variable: Variables,
        config: Option<&str>,
    ) -> anyhow::Result<Settings> {
        let mut args = parse(args)?;
        let environment = configure(&mut args, variable, config)?;
        let operator::Options { mut settings, cluster_domain, .. } =
            options(args, environment, variable, "")?;
        settings.cluster_domain = cluster_domain.unwrap_or(settings.cluster_domain);
        Ok(settings)
    }

    fn config_file(&self, args: &[String]) -> Option<PathBuf> {
        given_config(&parse(args).ok()?)
    }
}

fn given_config(args: &Args) -> Option<PathBuf> {
    args.config.clone().filter(|file| !file.as_os_str().is_empty())
}

fn parse(args: &[String]) -> anyhow::Result<Args> {
    let line = ["heliostat", "operator"]
        .into_iter()
        .chain(args.iter().map(String::as_str))
        .map(OsString::from);
    let command = Args::augment_args(clap::Command::new("operator"));
    let parsed = command
        .try_get_matches_from(&with_double_dashes(line)[1..])
        .and_then(|it| Args::from_arg_matches(&it));
    parsed.map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))
}

/// The configuration file overrides the flags, so it changes `args` too.
fn configure(
    args: &mut Args,
    variable: Variables,
    config: Option<&str>,
) -> anyhow::Result<Environment> {
    let mut environment = environment::read(variable)?;
    if let Some((text, file)) = config.zip(given_config(args)) {
        config::apply(text, args, &mut environment.settings)
            .with_context(|| format!("cannot use {}", file.display()))?;
    }
    let mut settings = with_flags(environment.settings, args)?;
    settings.ray.use_routes = !environment.prefers_ingress;
    Ok(Environment { settings, ..environment })
}

fn options(
    args: Args,
    environment: Environment,
    variable: Variables,
    own_namespace: &str,
) -> anyhow::Result<operator::Options> {
    let Environment { cluster_domain, settings, .. } = environment;
    let mut namespaces = args.watch_namespace;
    namespaces.retain(|namespace| !namespace.is_empty());
    namespaces.sort();
    namespaces.dedup();
    let lease_namespace = args.leader_election_namespace.filter(|namespace| !namespace.is_empty());
    let lease_namespace = lease_namespace.unwrap_or_else(|| own_namespace.to_owned());
    let mut options = operator::Options {
        kinds: workloads::all()
            .filter(|workload| workload.is_enabled(&settings))
            .map(|it| it.kind())
            .collect(),
        namespaces,
        health_address: args.health_probe_bind_address.0,
        metrics_address: args.metrics_addr.0,
        status_address: None,
        workload_metrics: args.enable_metrics,
        lease_namespace: args.enable_leader_election.then_some(lease_namespace),
        catch_up_from: 200,
        ignore_upstream_operators: args.ignore_upstream_operators,
        use_kubernetes_proxy: args.use_kubernetes_proxy,
        history: None,
        cluster_domain,
        settings,
        clock: jiff::Timestamp::now,
    };
    args.training.apply(&mut options, variable)?;
    Ok(options)
}

/// Logs only Heliostat's own crates. Libraries return their failures as errors, which we log once.
fn start_logging(format: LogFormat, level: LevelFilter) {
    let layer = tracing_subscriber::fmt::layer().with_target(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Console => layer.with_ansi(std::io::stdout().is_terminal()).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("heliostat", level))
        .init();
}

fn on_termination() -> std::io::Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, shutdown) = (signal(kind)?, shutdown.clone());
        tokio::spawn(async move {
            signals.recv().await;
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}
