//! kubectl's flags for choosing a cluster.

use std::path::PathBuf;

use connect::{Api, ConnectError, Target};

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
        Api::connect(&Target { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }).await
    }
}
