//! Connects to a cluster as kubectl would.

use std::path::PathBuf;
use std::time::Duration;

use http::{HeaderValue, Uri, header};
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::api::Api;
use crate::error::{ConnectError, with_causes};

/// Which cluster to talk to. With nothing set: `KUBECONFIG`, `~/.kube/config`, or the pod's
/// account.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Api {
    /// Reads configuration only: no request is made.
    pub async fn connect(target: &Target) -> Result<Api, ConnectError> {
        crate::tls::choose_cryptography();
        let mut config = load(target).await.map_err(|error| ConnectError(with_causes(&*error)))?;
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        let agent = HeaderValue::from_static(concat!("heliostat/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        let is_in_cluster =
            is_own_cluster(&config.cluster_url, std::env::var("KUBERNETES_SERVICE_HOST").ok());
        let client =
            kube::Client::try_from(config).map_err(|error| ConnectError(with_causes(&error)))?;
        let mut api = Api::from_client(client);
        api.is_in_cluster = is_in_cluster;
        Ok(api)
    }
}

async fn load(target: &Target) -> Result<kube::Config, Box<dyn std::error::Error>> {
    let options =
        KubeConfigOptions { context: target.context.clone(), ..KubeConfigOptions::default() };
    Ok(match target {
        Target { kubeconfig: Some(path), .. } => {
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
        }
        Target { context: Some(_), .. } => kube::Config::from_kubeconfig(&options).await?,
        _ => kube::Config::infer().await?,
    })
}

/// Whether `server` is the API server of the cluster that this pod runs in. A pod may hold another
/// cluster's kubeconfig, and that cluster's pod IPs and DNS domain are unusable from here.
fn is_own_cluster(server: &Uri, service_host: Option<String>) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_service_name =
        host == "kubernetes" || format!("{host}.").starts_with("kubernetes.default.");
    service_host.is_some_and(|own| is_service_name || own == host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_in_the_cluster_only_if_the_server_is_its_own() {
        let is_own = |server: &str, own: &str| {
            is_own_cluster(&server.parse().unwrap(), Some(own.to_owned()))
        };
        assert!(
            is_own("https://10.96.0.1:443", "10.96.0.1") && is_own("https://[fd00::1]", "fd00::1")
        );
        assert!(is_own("https://kubernetes.default.svc", "10.96.0.1"));
        assert!(!is_own("https://kubernetes.example.com:6443", "10.96.0.1"));
        assert!(!is_own_cluster(&"https://kubernetes.default.svc".parse().unwrap(), None));
    }
}
