//! kubectl's flags for choosing a cluster, a namespace and a workload.

use std::path::PathBuf;

use anyhow::Context;
use client::{Api, ConnectError, Target};
use inspect::{LiveSnapshot, WorkloadRef};
use model::kind::Key;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub async fn connect(&self) -> Result<Api, ConnectError> {
        Api::connect(&Target { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() })
            .await
    }

    /// Connects and checks that the API server answers, for `--server`.
    pub async fn reach(&self) -> anyhow::Result<Api> {
        let api = self.connect().await?;
        api.ping()
            .await
            .context("cannot reach the API server; without --server, none is needed")?;
        Ok(api)
    }
}

/// kubectl's `-n`.
#[derive(clap::Args)]
pub struct NamespaceArgs {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
}

impl NamespaceArgs {
    /// The namespace for a manifest that may name its `own`.
    pub fn reconcile(&self, own: Option<&str>, api: &Api) -> anyhow::Result<String> {
        let own = own.filter(|own| !own.is_empty());
        if let Some((own, given)) =
            own.zip(self.namespace.as_deref()).filter(|(own, given)| own != given)
        {
            anyhow::bail!(
                "the manifest names the namespace {own}, and -n names {given}. Remove one"
            );
        }
        Ok(own.unwrap_or(self.resolve(api)).to_owned())
    }

    pub fn resolve<'a>(&'a self, api: &'a Api) -> &'a str {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(api.default_namespace())
    }
}

/// kubectl's `-n` and `-A`.
#[derive(clap::Args)]
pub struct ScopeArgs {
    #[command(flatten)]
    pub one: NamespaceArgs,
    /// All namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl ScopeArgs {
    pub fn is_given(&self) -> bool {
        self.all_namespaces || self.one.namespace.is_some()
    }

    /// `None` means all.
    pub fn resolve(&self, api: &Api) -> Option<String> {
        (!self.all_namespaces).then(|| self.one.resolve(api).to_owned())
    }
}

/// One workload, and where to find it.
#[derive(clap::Args)]
pub struct WorkloadArgs {
    /// The workload, such as rayjob/train
    #[arg(value_name = "KIND/NAME")]
    workload: WorkloadRef,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl WorkloadArgs {
    pub async fn connect(&self) -> anyhow::Result<(Api, Key)> {
        let api = self.cluster.connect().await?;
        let key = self.workload.resolve(&api).await.key(self.namespace.resolve(&api));
        Ok((api, key))
    }

    /// Fails unless the workload exists.
    pub async fn find(&self) -> anyhow::Result<(Api, Key, LiveSnapshot)> {
        let (api, key) = self.connect().await?;
        let live = LiveSnapshot::of_one(&api, &key).await?;
        Ok((api, key, live))
    }
}

pub fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty()
        || (model::names::is_subdomain(name) && name.len() <= 63 && !name.contains('.'))
    {
        return Ok(name.to_owned());
    }
    Err("a namespace's name has at most 63 lower-case letters, digits and hyphens".to_owned())
}
