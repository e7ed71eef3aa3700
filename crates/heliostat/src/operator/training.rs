//! Which kinds to serve, and the Training Operator's flags.

use anyhow::{bail, ensure};
use clap::ArgAction::Set;
use jiff::SignedDuration;
use model::annotations::Timeout;
use model::kind::Family;
use model::training::spec::RestartScope;
use plan::gang::Scheduler;
use plan::trainer::StatusServer;
use tracing::info;

use super::flags::{Address, address};
use crate::cluster::namespace;
use crate::kinds::{Kinds, check_requirements, is_among};

#[derive(clap::Args)]
#[group(id = "training")]
pub struct Args {
    /// Do not serve these kinds, separated by commas; `ray` and `training` each stand for a family
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    disable: Vec<Kinds>,
    /// Of the training kinds, serve only these
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    enable_scheme: Vec<Kinds>,
    /// What restarts when a rank dies, unless the annotation heliostat.dev/restart-scope says
    /// otherwise: Pod or Job
    #[arg(long, value_name = "SCOPE", default_value = "Pod")]
    default_restart_scope: RestartScope,
    /// How long a job waits for its other ranks once the leader has succeeded, unless the
    /// annotation heliostat.dev/finish-timeout says otherwise [default: 2m, and 30m for an
    /// evaluator]
    #[arg(long, value_name = "DURATION", value_parser = model::annotations::duration)]
    default_finish_timeout: Option<SignedDuration>,
    /// Restart a stalled job whose ranks have been silent for this long, unless the annotation
    /// heliostat.dev/stall-timeout says otherwise
    #[arg(long, value_name = "DURATION|off", default_value = "off")]
    default_stall_timeout: Timeout,
    /// Take the stacks of a job that stalls, and name the odd rank in its diagnosis
    #[arg(long, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    take_stacks: bool,
    /// Give each training job a PodGroup: volcano, or the name under which scheduler-plugins is
    /// installed
    #[arg(long, value_name = "NAME")]
    gang_scheduler_name: Option<String>,
    /// This program's image, which takes stacks and gives MPI launchers their exec client [env:
    /// HELIOSTAT_OWN_IMAGE]
    #[arg(long, value_name = "IMAGE")]
    own_image: Option<String>,
    /// Give MPI launchers kubectl from the Training Operator's image instead
    #[arg(long, value_name = "IMAGE")]
    mpi_kubectl_delivery_image: Option<String>,
    /// An image with a shell, in which PyTorch workers wait for the master [default: the job's own]
    #[arg(long, value_name = "IMAGE")]
    pytorch_init_container_image: Option<String>,
    /// Let TrainJobs report their progress to the operator, which their pods reach by this name
    #[arg(long, value_name = "HOST", value_parser = host)]
    status_server: Option<String>,
    /// Where the status server listens. Pods use the same port
    #[arg(long, value_name = "ADDRESS", default_value = ":10443", value_parser = address)]
    status_server_bind_address: Address,
    #[command(flatten)]
    upstream: UpstreamArgs,
}

/// The Training Operator's spellings of our flags, and those that Heliostat has no use for.
#[derive(clap::Args)]
struct UpstreamArgs {
    #[arg(long, hide = true, value_parser = namespace)]
    namespace: Option<String>,
    #[arg(long, hide = true, value_parser = address)]
    metrics_bind_address: Option<Address>,
    #[arg(long, hide = true, action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: Option<bool>,
    #[arg(long, hide = true)]
    pytorch_init_container_template_file: Option<String>,
    #[arg(long = "controller-threads", hide = true, aliases = IGNORED)]
    ignored: Vec<String>,
}

const IGNORED: [&str; 7] = [
    "kube-api-qps",
    "kube-api-burst",
    "leader-election-id",
    "pytorch-init-container-max-tries",
    "webhook-server-port",
    "webhook-service-name",
    "webhook-secret-name",
];

impl Args {
    /// Applies these flags to `options`. `variable` reads the operator's environment.
    pub fn apply(
        self,
        options: &mut operator::Options,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> anyhow::Result<()> {
        options.kinds.retain(|&kind| {
            let is_chosen = self.enable_scheme.is_empty() || is_among(&self.enable_scheme, kind);
            !is_among(&self.disable, kind) && (is_chosen || kind.family() != Some(Family::TRAINING))
        });
        ensure!(!options.kinds.is_empty(), "every kind is disabled. Take one out of --disable");
        check_requirements(&options.kinds)?;

        let settings = &mut options.settings.training;
        settings.restart_scope = self.default_restart_scope;
        settings.finish_timeout = self.default_finish_timeout;
        settings.stall_timeout = self.default_stall_timeout.0;
        settings.takes_stacks = self.take_stacks;
        settings.domain = domain(variable("CUSTOM_CLUSTER_DOMAIN"))?;
        settings.wait_image = given(self.pytorch_init_container_image);
        settings.kubectl_delivery_image = given(self.mpi_kubectl_delivery_image);
        if let Some(image) = given(self.own_image.or_else(|| variable("HELIOSTAT_OWN_IMAGE"))) {
            settings.own_image = image;
        }
        if let Some((host, address)) = self.status_server.zip(self.status_server_bind_address.0) {
            let (port, certificate) = (address.port(), String::new());
            settings.status_server = Some(StatusServer { host, port, certificate });
            options.status_address = Some(address);
        }
        settings.scheduler.clone_from(&options.settings.ray.scheduler);
        if let Some(name) = given(self.gang_scheduler_name) {
            let is_volcano = name.eq_ignore_ascii_case("volcano");
            settings.scheduler =
                Some(if is_volcano { Scheduler::Volcano } else { Scheduler::Plugins(name) });
        }
        self.upstream.apply(options, variable)
    }
}

impl UpstreamArgs {
    fn apply(
        self,
        options: &mut operator::Options,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> anyhow::Result<()> {
        ensure!(
            given(self.pytorch_init_container_template_file).is_none(),
            "Heliostat does not implement --pytorch-init-container-template-file. Remove it, or choose an image with \
             --pytorch-init-container-image"
        );
        if !self.ignored.is_empty() {
            info!("--controller-threads and --{} have no effect", IGNORED.join(", --"));
        }
        if options.namespaces.is_empty() {
            options
                .namespaces
                .extend(given(self.namespace.or_else(|| variable("KUBEFLOW_NAMESPACE"))));
        }
        if let Some(Address(address)) = self.metrics_bind_address {
            options.metrics_address = address;
        }
        if self.leader_elect == Some(false) {
            options.lease_namespace = None;
        }
        Ok(())
    }
}

fn domain(value: Option<String>) -> anyhow::Result<Option<String>> {
    match given(value) {
        Some(domain) if !model::names::is_subdomain(domain.trim_end_matches('.')) => {
            bail!(
                "CUSTOM_CLUSTER_DOMAIN is {domain:?}. Set it to a DNS name such as cluster.local, or unset it"
            )
        }
        domain => Ok(domain),
    }
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_valid = model::names::is_subdomain(text);
    is_valid
        .then(|| text.to_owned())
        .ok_or("expected a DNS name, such as heliostat.heliostat-system.svc")
}

fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.is_empty())
}
