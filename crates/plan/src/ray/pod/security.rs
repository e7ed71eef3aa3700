//! Credentials for every container that talks to Ray: its token, and mutual TLS.

use model::ray::keys::NodeType;
use model::ray::names;
use model::template::{Container, EnvVar, PodSpec, Resources};
use serde_json::json;

use super::PodBuilder;
use crate::shell;

const TLS_VOLUME: &str = "ray-tls";
const TLS_PATH: &str = "/etc/ray/tls";

pub fn tls_secret(cluster: &str, node: NodeType) -> String {
    names::around(&format!("ray-{}-secret-", node.as_str()), cluster, "")
}

impl PodBuilder<'_> {
    pub(super) fn secure(&self, container: &mut Container) {
        self.auth.apply(container);
        if self.cluster.spec.uses_tls() {
            encrypt(container);
        }
    }

    pub(super) fn add_credentials(&self, pod: &mut PodSpec, node: NodeType) {
        self.secure(pod.main_mut());
        self.auth.add_volume(pod);
        if !self.cluster.spec.uses_tls() {
            return;
        }
        pod.add_volume(
            TLS_VOLUME,
            json!({"secret": {"secretName": tls_secret(&self.cluster.meta.name, node)}}),
        );
        // Any Python will do, so source the image's BASH_ENV only if Python is not on the path.
        let find_python = r#"type -P python >/dev/null || . "${BASH_ENV:-/dev/null}""#;
        let program = shell::python(include_str!("../scripts/wait_for_certificate.py"));
        let mut wait = Container {
            command: shell::bash(shell::WITHOUT_BASH_ENV, self.settings),
            args: vec![format!("{find_python}\n{program}")],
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
    for (name, file) in [
        ("RAY_TLS_SERVER_CERT", "tls.crt"),
        ("RAY_TLS_SERVER_KEY", "tls.key"),
        ("RAY_TLS_CA_CERT", "ca.crt"),
    ] {
        container.set_env(EnvVar::new(name, format!("{TLS_PATH}/{file}")));
    }
}
