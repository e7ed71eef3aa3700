//! Rejects variables, mounts and container names that clash with those that a feature adds.

use crate::ray::cluster::RayClusterSpec;
use crate::template::{EnvVar, VolumeMount};
use crate::workload::Violations;

struct Reserved {
    feature: &'static str,
    variables: &'static [&'static str],
    /// The volume's name and its mount path.
    mount: Option<(&'static str, &'static str)>,
}

const TLS: Reserved = Reserved {
    feature: "tlsOptions",
    variables: &["RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT"],
    mount: Some(("ray-tls", "/etc/ray/tls")),
};
const STORAGE: Reserved = Reserved {
    feature: "the rocksdb backend",
    variables: &["RAY_gcs_storage", "RAY_gcs_storage_path"],
    mount: Some(("gcs-storage", "/data/gcs")),
};
const AUTOSCALER: Reserved = Reserved {
    feature: "autoscaling",
    variables: &["KUBERAY_GEN_AUTOSCALER_START_CMD"],
    mount: None,
};
const COLLECTOR: Reserved = Reserved {
    feature: "the collector",
    variables: &[
        "POD_IP",
        "FQ_RAY_IP",
        "RAY_CLUSTER_NAME",
        "RAY_CLUSTER_NAMESPACE",
        "RAY_ROLE",
        "OWNER_KIND",
        "OWNER_NAME",
        "EVENTS_PORT",
    ],
    mount: None,
};

pub fn check(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    for (index, (path, node)) in spec.nodes(path).enumerate() {
        let (pod, ray, is_head) = (&node.template.spec, node.container(), index == 0);
        let features =
            [(&TLS, spec.uses_tls()), (&STORAGE, is_head && spec.embedded_storage().is_some())];
        for (reserved, _) in features.into_iter().filter(|(_, is_on)| *is_on) {
            reserved.check(
                &format!("{path}.template.spec.containers[0]"),
                &ray.env,
                &ray.volume_mounts,
                violations,
            );
            if let Some((name, _)) =
                reserved.mount.filter(|(name, _)| pod.volumes.iter().any(|it| it.name == *name))
            {
                reserved.refuse(format!("{path}.template.spec.volumes"), name, violations);
            }
        }
        let sidecars = [
            (&AUTOSCALER, "autoscaler", is_head && spec.enable_in_tree_autoscaling),
            (&COLLECTOR, "ray-history-collector", spec.collector().is_some()),
        ];
        for (reserved, name, is_on) in sidecars {
            if is_on && pod.containers.iter().any(|container| container.name == name) {
                reserved.refuse(format!("{path}.template.spec.containers"), name, violations);
            }
        }
    }
    if let Some(options) = &spec.autoscaler_options {
        for reserved in [&AUTOSCALER].into_iter().chain(spec.uses_tls().then_some(&TLS)) {
            reserved.check(
                &format!("{path}.autoscalerOptions"),
                &options.env,
                &options.volume_mounts,
                violations,
            );
        }
    }
    if let Some(collector) = spec.collector() {
        COLLECTOR.check(
            &format!("{path}.historyServerOptions.collectorOptions"),
            &collector.env,
            &[],
            violations,
        );
    }
}

impl Reserved {
    fn check(
        &self,
        path: &str,
        env: &[EnvVar],
        mounts: &[VolumeMount],
        violations: &mut Violations,
    ) {
        for variable in env.iter().filter(|variable| self.variables.contains(&&*variable.name)) {
            self.refuse(format!("{path}.env"), &variable.name, violations);
        }
        let clashes = |it: &&VolumeMount| {
            self.mount.is_some_and(|(name, at)| {
                it.name == name || it.mount_path.trim_end_matches('/') == at
            })
        };
        for mount in mounts.iter().filter(clashes) {
            self.refuse(
                format!("{path}.volumeMounts"),
                &format!("{} at {}", mount.name, mount.mount_path),
                violations,
            );
        }
    }

    fn refuse(&self, path: String, what: &str, violations: &mut Violations) {
        violations.add(
            path,
            format!("has {what}, which the operator adds for {}", self.feature),
            "Remove or rename yours.",
        );
    }
}
