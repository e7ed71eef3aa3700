//! `heliostat operator`

mod config;
mod environment;
mod flags;
mod training;

use std::io::IsTerminal;

pub use flags::{Args, with_double_dashes};
use model::kind::Kind;
use plan::Settings;
use plan::ray::Gate;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::flags::{LogFormat, with_flags};

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    let mut environment = environment::read(|name| std::env::var(name).ok())?;
    if let Some(file) = args.config.clone().filter(|file| !file.as_os_str().is_empty()) {
        config::apply(&file, &mut args, &mut environment.settings)?;
    }
    let settings = Settings { use_routes: !environment.prefers_ingress, ..with_flags(environment.settings, &args)? };
    start_logging(args.log_stdout_encoder, args.log_level);
    args.kuberay.note_ignored();
    settings.gates.without_effect().for_each(|gate| info!("switching off the gate {gate:?} has no effect"));
    let shutdown = on_termination()?;

    let api = args.cluster.connect().await?;
    let mut namespaces = args.watch_namespace;
    namespaces.retain(|namespace| !namespace.is_empty());
    namespaces.sort();
    namespaces.dedup();
    let lease_namespace = args.leader_election_namespace.filter(|namespace| !namespace.is_empty());
    let lease_namespace = lease_namespace.unwrap_or_else(|| api.default_namespace().to_owned());
    let mut options = operator::Options {
        kinds: decide::served_kinds()
            .filter(|&kind| kind != Kind::RayCronJob || settings.gates.is_on(Gate::RayCronJob))
            .collect(),
        namespaces,
        health_address: args.health_probe_bind_address.0,
        metrics_address: args.metrics_addr.0,
        workload_metrics: args.enable_metrics,
        lease_namespace: args.enable_leader_election.then_some(lease_namespace),
        ignore_rivals: args.ignore_upstream_operators,
        use_kubernetes_proxy: args.use_kubernetes_proxy,
        cluster_domain: environment.cluster_domain,
        settings,
        clock: jiff::Timestamp::now,
    };
    args.training.apply(&mut options)?;
    Ok(operator::run(api, options, shutdown).await?)
}

/// For the commands that predict what an operator with this environment would do.
pub fn settings_from_environment() -> anyhow::Result<Settings> {
    let environment::Environment { cluster_domain, mut settings, .. } =
        environment::read(|name| std::env::var(name).ok())?;
    settings.cluster_domain = cluster_domain.unwrap_or(settings.cluster_domain);
    Ok(settings)
}

/// Libraries stay silent: whatever goes wrong in them comes back as an error, which is logged once.
fn start_logging(format: LogFormat, level: LevelFilter) {
    let layer = tracing_subscriber::fmt::layer().with_target(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Console => layer.with_ansi(std::io::stdout().is_terminal()).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("heliostat", level)).init();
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
