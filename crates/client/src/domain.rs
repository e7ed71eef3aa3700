//! Detects the cluster's DNS domain, which no Kubernetes API exposes.

use std::time::Duration;

use model::names::is_subdomain;
use serde::Deserialize;

use crate::api::{Api, get_path, within};

#[derive(Deserialize)]
struct OpenIdConfiguration {
    issuer: String,
}

/// Reads the domain from the resolver's search list when running in a pod. Falls back to the issuer
/// URL of service account tokens, which often contains the domain.
pub async fn detect(api: &Api) -> Option<String> {
    let resolver = std::fs::read_to_string("/etc/resolv.conf").ok().filter(|_| api.is_in_cluster());
    if let Some(domain) = resolver.as_deref().and_then(in_search_list) {
        return Some(domain);
    }
    let call = api.json::<OpenIdConfiguration>(get_path("/.well-known/openid-configuration").ok()?);
    in_issuer(&within(Duration::from_secs(5), call).await.ok()?.issuer)
}

fn in_search_list(resolv_conf: &str) -> Option<String> {
    let searched: Vec<&str> = resolv_conf
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("search"))?
        .split_whitespace()
        .collect();
    // The kubelet writes `NAMESPACE.svc.DOMAIN svc.DOMAIN DOMAIN`, and a namespace may be called
    // `svc`.
    let domain = searched.windows(3).find_map(|run| {
        let parent = |name: usize| run[name].split_once('.').map(|(_, parent)| parent);
        (parent(0) == Some(run[1]) && run[1].strip_prefix("svc.") == Some(run[2])).then_some(run[2])
    });
    valid(domain?)
}

fn in_issuer(issuer: &str) -> Option<String> {
    valid(issuer.strip_prefix("https://kubernetes.default.svc.")?.split([':', '/']).next()?)
}

fn valid(domain: &str) -> Option<String> {
    Some(domain.trim_end_matches('.').to_lowercase()).filter(|domain| is_subdomain(domain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_list_gives_the_domain() {
        let found = |search: &str| {
            in_search_list(&format!("nameserver 10.96.0.10\nsearch {search}\noptions ndots:5\n"))
        };
        assert_eq!(
            found("ml.svc.corp.example svc.corp.example corp.example lan").as_deref(),
            Some("corp.example")
        );
        assert_eq!(found("svc.svc.k8s svc.k8s k8s").as_deref(), Some("k8s"));
        assert_eq!(found("svc.office.example lan"), None);
    }

    #[test]
    fn only_the_usual_issuer_gives_the_domain() {
        assert_eq!(
            in_issuer("https://kubernetes.default.svc.corp.example:443").as_deref(),
            Some("corp.example")
        );
        assert_eq!(in_issuer("https://kubernetes.default.svc"), None);
        assert_eq!(in_issuer("https://oidc.example/id/1"), None);
    }
}
