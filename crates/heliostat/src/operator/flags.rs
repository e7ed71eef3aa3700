//! The operator's flags. They are KubeRay's, so that a Deployment's arguments carry over.

use std::ffi::OsString;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{anyhow, bail};
use clap::ArgAction::Set;
use clap::ValueEnum;
use jiff::SignedDuration;
use model::annotations::Timeout;
use model::ray::lifecycle::{DrainTimeout, LifecyclePolicy, Share, Strategy};
use model::ray::options::AuthMode;
use plan::Settings;
use plan::gang::Scheduler;
use plan::ray::{Gate, Gates};
use tracing::level_filters::LevelFilter;
use tracing::{info, warn};

use crate::cluster::{ClusterArgs, namespace};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// Serve only these namespaces, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = namespace)]
    pub watch_namespace: Vec<String>,
    /// Where to serve /healthz and /readyz; 0 for nowhere
    #[arg(long, value_name = "[HOST]:PORT", default_value = ":8082", value_parser = address)]
    pub health_probe_bind_address: Address,
    /// Where to serve /metrics; 0 for nowhere
    #[arg(long, value_name = "[HOST]:PORT", default_value = ":8080", value_parser = address)]
    pub metrics_addr: Address,
    /// Export the kuberay_* series for each workload
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true")]
    pub enable_metrics: bool,
    /// Act only while holding the Lease heliostat-leader
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true")]
    pub enable_leader_election: bool,
    /// Where that Lease is [default: the pod's namespace, or the context's]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    pub leader_election_namespace: Option<String>,
    /// Serve workloads even while an upstream operator, such as KubeRay, seems to
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    pub ignore_upstream_operators: bool,
    /// Reach Ray through the API server, as the operator always does from outside a pod
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    pub use_kubernetes_proxy: bool,
    /// Fail a job that takes longer to start, unless its annotation heliostat.dev/start-deadline
    /// says otherwise
    #[arg(long, value_name = "DURATION", value_parser = model::annotations::duration)]
    pub default_start_deadline: Option<SignedDuration>,
    /// For workloads without heliostat.dev/node-loss-timeout: how long a pod on a silent node keeps
    /// its place, if that is shorter than its toleration
    #[arg(long, value_name = "DURATION", value_parser = model::annotations::duration)]
    pub default_node_loss_timeout: Option<SignedDuration>,
    /// For clusters without heliostat.dev/upgrade-strategy: RollingUpdate or None
    #[arg(long, value_name = "STRATEGY", default_value = "None")]
    pub default_upgrade_strategy: Strategy,
    /// For clusters without heliostat.dev/max-unavailable
    #[arg(long, value_name = "COUNT|PERCENT", default_value = "1")]
    pub default_max_unavailable: Share,
    /// Workers' default for heliostat.dev/drain-timeout: `off` waits without a limit, and `0s` skips
    /// draining
    #[arg(long, value_name = "DURATION|off", default_value = "5m")]
    pub default_drain_timeout: DrainTimeout,
    /// For clusters without heliostat.dev/idle-timeout
    #[arg(long, value_name = "DURATION|off", default_value = "off")]
    pub default_idle_timeout: Timeout,
    /// For clusters without authOptions whose release of Ray cannot be told: token or disabled
    /// [default: left to Ray]
    #[arg(long, value_name = "MODE")]
    pub default_auth_mode: Option<AuthMode>,
    /// Quote pods' logs in status and Events, unless the annotation heliostat.dev/logs-in-status
    /// says otherwise
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    pub default_logs_in_status: bool,
    /// The gang scheduler of Ray's pods: volcano, yunikorn, scheduler-plugins or kai-scheduler
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    pub batch_scheduler: String,
    /// The same as --batch-scheduler=volcano
    #[arg(long, hide = true, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    pub enable_batch_scheduler: bool,
    /// KubeRay's feature gates
    #[arg(long, value_name = "NAME=BOOL,...", default_value = "", hide_default_value = true)]
    pub feature_gates: Gates,
    /// KubeRay's configuration file. What it sets overrides the flags
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The form of the log
    #[arg(long, value_name = "FORMAT", default_value = "json", alias = "zap-encoder")]
    pub log_stdout_encoder: LogFormat,
    /// The least that is logged: error, warn or info
    #[arg(long, value_name = "LEVEL", default_value = "info", alias = "zap-log-level")]
    pub log_level: LevelFilter,
    #[command(flatten)]
    pub kuberay: KubeRayArgs,
    #[command(flatten)]
    pub training: super::training::Args,
    #[command(flatten)]
    pub history: super::history::Args,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Console,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address(pub Option<SocketAddr>);

/// KubeRay's flags that Heliostat has no use for.
pub struct KubeRayArgs {
    given: Vec<(&'static str, String)>,
}

/// Accepted and ignored: they configure limits and logging that Heliostat does not have.
const IGNORED: [&str; 9] = [
    "reconcile-concurrency",
    "qps",
    "burst",
    "log-file-path",
    "log-file-encoder",
    "zap-stacktrace-level",
    "zap-time-encoding",
    "zap-devel",
    "forced-cluster-upgrade",
];
const SWITCHES: [&str; 2] = ["zap-devel", "forced-cluster-upgrade"];

impl KubeRayArgs {
    pub fn note_ignored(&self) {
        for (flag, value) in &self.given {
            if *flag == "forced-cluster-upgrade" {
                warn!(
                    "--{flag} has no effect; to replace outdated pods, use --default-upgrade-strategy=RollingUpdate"
                );
            } else {
                info!(value, "--{flag} has no effect");
            }
        }
    }
}

impl clap::Args for KubeRayArgs {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(IGNORED.into_iter().map(|flag| {
            let arg = clap::Arg::new(flag).long(flag).hide(true);
            if SWITCHES.contains(&flag) {
                arg.num_args(0..=1).require_equals(true).default_missing_value("true")
            } else {
                arg
            }
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for KubeRayArgs {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let flags = IGNORED.into_iter();
        let given = flags.filter_map(|flag| Some((flag, matches.get_one::<String>(flag)?.clone())));
        Ok(KubeRayArgs {
            given: given.filter(|(_, value)| !matches!(&**value, "" | "false")).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

pub fn with_flags(mut settings: Settings, args: &Args) -> anyhow::Result<Settings> {
    settings.ray.scheduler = match (&*args.batch_scheduler, args.enable_batch_scheduler) {
        ("", is_on) => is_on.then_some(Scheduler::Volcano),
        (name, false) => {
            Some(name.parse().map_err(|cause| anyhow!("--batch-scheduler is {name:?}; {cause}"))?)
        }
        (_, true) => {
            bail!("--batch-scheduler and --enable-batch-scheduler are both set. Remove the second")
        }
    };
    settings.ray.lifecycle = LifecyclePolicy {
        strategy: args.default_upgrade_strategy,
        max_unavailable: args.default_max_unavailable,
        drain_timeout: args.default_drain_timeout,
        head_timeout: None,
        idle_timeout: args.default_idle_timeout,
    };
    settings.ray.auth_mode = args.default_auth_mode;
    settings.ray.gates = args.feature_gates.clone();
    settings.ray.service.incremental_upgrade =
        args.feature_gates.is_on(Gate::RayServiceIncrementalUpgrade);
    Ok(Settings {
        start_deadline: args.default_start_deadline,
        node_loss_timeout: args.default_node_loss_timeout,
        logs_in_status: args.default_logs_in_status,
        ..settings
    })
}

/// Rewrites the operator's `-flag` as `--flag`, since Go programs accept both.
pub fn with_double_dashes(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut args: Vec<OsString> = args.collect();
    if args.get(1).is_some_and(|command| command == "operator") {
        for arg in &mut args {
            let name = arg.to_str().and_then(|arg| arg.strip_prefix('-'));
            if let Some(name) = name
                .filter(|name| name.len() > 1 && name.starts_with(|c: char| c.is_ascii_lowercase()))
            {
                *arg = format!("--{name}").into();
            }
        }
    }
    args
}

pub fn address(text: &str) -> Result<Address, String> {
    let address = match text.strip_prefix(':') {
        _ if text == "0" => return Ok(Address(None)),
        Some(port) => {
            port.parse().ok().map(|port| SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port))
        }
        None => text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next()),
    };
    address
        .map(|address| Address(Some(address)))
        .ok_or("expected an address such as :8080 or 127.0.0.1:8080, or 0".to_owned())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::{Cli, Command};

    fn parse(flags: &str) -> Result<Args, clap::Error> {
        let line = format!("heliostat operator {flags}");
        match Cli::try_parse_from(with_double_dashes(line.split_whitespace().map(OsString::from)))?
            .command
        {
            Command::Operator(args) => Ok(*args),
            _ => panic!("not the operator"),
        }
    }

    #[test]
    fn the_arguments_of_kuberays_chart_are_accepted() {
        let args = parse(
            "--feature-gates=RayClusterStatusConditions=true -watch-namespace a,b --log-stdout-encoder json \
             --log-file-encoder json --enable-leader-election=false --enable-metrics=true --use-kubernetes-proxy \
             --reconcile-concurrency=1 --qps=100 --burst=200 --enable-batch-scheduler=false -metrics-addr=0",
        )
        .unwrap();
        assert_eq!(args.watch_namespace, ["a", "b"]);
        assert!(!args.enable_leader_election && args.use_kubernetes_proxy);
        assert_eq!(args.metrics_addr, Address(None));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for gate in ["KubernetesWAS", "Unheard"] {
            let refusal = parse(&format!("--feature-gates {gate}=true")).err().unwrap();
            assert!(refusal.to_string().contains(gate), "{refusal}");
        }
        assert!(parse("--feature-gates KubernetesWAS=false").is_ok());
        assert!(parse("--watch-namespace a/b").is_err() && parse("--metrics-addr 8080").is_err());
        assert!(
            parse("--default-start-deadline soon").is_err()
                && parse("--default-start-deadline 10m").is_ok()
        );
    }
}
