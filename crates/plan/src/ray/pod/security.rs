//! Token authentication and mutual TLS, for every container that talks to Ray.

use model::ray::cluster::RayClusterSpec;
use model::ray::keys::NodeType;
use model::ray::names;
use model::template::{Container, EnvVar, PodSpec, Resources};
use serde_json::json;

use super::PodBuilder;
use crate::shell;

pub const TOKEN_KEY: &str = "auth_token";
const TOKEN_VOLUME: &str = "ray-token";
const TLS_VOLUME: &str = "ray-tls";
const TLS_PATH: &str = "/etc/ray/tls";

/// What the user has set stays.
pub fn authenticate(container: &mut Container, cluster: &str, spec: &RayClusterSpec) {
    if spec.auth().is_none() {
        return;
    }
    container.default_env(EnvVar::new("RAY_AUTH_MODE", "token"));
    if let Some(secret) = spec.token_secret(cluster) {
        let source = json!({"secretKeyRef": {"name": secret, "key": TOKEN_KEY}});
        container.default_env(EnvVar::from_source("RAY_AUTH_TOKEN", source));
    } else {
        container.default_env(EnvVar::new("RAY_ENABLE_K8S_TOKEN_AUTH", "true"));
        container.mount(TOKEN_VOLUME, "/var/run/secrets/ray.io/serviceaccount", json!({"readOnly": true}));
    }
}

/// The volume that [`authenticate`] mounts, if it does.
pub fn add_token_volume(pod: &mut PodSpec, spec: &RayClusterSpec) {
    if spec.auth().is_some_and(|auth| auth.enable_k8s_token_auth) {
        pod.add_volume(TOKEN_VOLUME, json!({"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}));
    }
}

pub fn tls_secret(cluster: &str, node: NodeType) -> String {
    names::around(&format!("ray-{}-secret-", node.as_str()), cluster, "")
}

impl PodBuilder<'_> {
    pub(super) fn secure(&self, container: &mut Container) {
        authenticate(container, &self.cluster.meta.name, &self.cluster.spec);
        if self.cluster.spec.uses_tls() {
            encrypt(container);
        }
    }

    pub(super) fn add_credentials(&self, pod: &mut PodSpec, node: NodeType) {
        self.secure(pod.main_mut());
        add_token_volume(pod, &self.cluster.spec);
        if !self.cluster.spec.uses_tls() {
            return;
        }
        pod.add_volume(TLS_VOLUME, json!({"secret": {"secretName": tls_secret(&self.cluster.meta.name, node)}}));
        let mut wait = Container {
            command: shell::bash("c", self.settings),
            args: vec![shell::python(include_str!("../scripts/wait_for_certificate.py"))],
            env: vec![EnvVar::from_field("POD_IP", "status.podIP")],
            ..pod.main().companion("wait-for-tls-ip-san", Resources::of((50, 64), (50, 64)))
        };
        encrypt(&mut wait);
        pod.init_containers.insert(0, wait);
    }
}

fn encrypt(container: &mut Container) {
    container.mount(TLS_VOLUME, TLS_PATH, json!({"readOnly": true}));
    container.set_env(EnvVar::new("RAY_USE_TLS", "1"));
    for (name, file) in
        [("RAY_TLS_SERVER_CERT", "tls.crt"), ("RAY_TLS_SERVER_KEY", "tls.key"), ("RAY_TLS_CA_CERT", "ca.crt")]
    {
        container.set_env(EnvVar::new(name, format!("{TLS_PATH}/{file}")));
    }
}
