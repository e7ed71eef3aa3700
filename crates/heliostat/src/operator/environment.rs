//! KubeRay's environment variables.

use anyhow::{bail, ensure};
use plan::Settings;

pub struct Environment {
    pub cluster_domain: Option<String>,
    /// Whether to create an Ingress instead of a Route on OpenShift.
    pub prefers_ingress: bool,
    pub settings: Settings,
}

/// An invalid value is an error, whereas KubeRay silently uses the default.
pub fn read(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Environment> {
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    let mut settings = Settings::default();
    let mut prefers_ingress = false;
    let switches = [
        ("ENABLE_INIT_CONTAINER_INJECTION", &mut settings.ray.inject_init_container),
        ("ENABLE_PROBES_INJECTION", &mut settings.ray.inject_probes),
        ("ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE", &mut settings.ray.head_cluster_ip),
        ("ENABLE_DETERMINISTIC_HEAD_POD_NAME", &mut settings.ray.deterministic_head_name),
        ("ENABLE_LOGIN_SHELL", &mut settings.ray.login_shell),
        ("ENABLE_RANDOM_POD_DELETE", &mut settings.ray.random_pod_delete),
        ("ENABLE_GCS_FT_REDIS_CLEANUP", &mut settings.ray.clean_up_redis),
        ("USE_INGRESS_ON_OPENSHIFT", &mut prefers_ingress),
        ("ENABLE_ZERO_DOWNTIME", &mut settings.ray.service.zero_downtime),
        ("DELETE_RAYJOB_CR_AFTER_JOB_FINISHES", &mut settings.ray.delete_finished_jobs),
    ];
    for (name, setting) in switches {
        let Some(value) = variable(name) else { continue };
        let Ok(is_on) = value.to_lowercase().parse() else {
            bail!("{name} is {value:?}. Set it to true or false")
        };
        *setting = is_on;
    }
    let durations = [
        (
            "RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS",
            &mut settings.ray.submitter_grace_seconds,
            0,
        ),
        ("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", &mut settings.ray.status_check_timeout_seconds, 1),
    ];
    for (name, setting, least) in durations {
        let Some(value) = variable(name) else { continue };
        let Ok(seconds) = value.parse::<i32>() else {
            bail!("{name} is {value:?}. Set it to a number of seconds")
        };
        if seconds >= least {
            *setting = seconds.unsigned_abs();
        }
    }
    let cluster_domain = variable("CLUSTER_DOMAIN");
    if let Some(domain) = &cluster_domain {
        let is_valid = model::names::is_subdomain(domain.trim_end_matches('.'));
        ensure!(
            is_valid,
            "CLUSTER_DOMAIN is {domain:?}. Set it to a DNS name such as cluster.local, or unset it"
        );
    }
    Ok(Environment { cluster_domain, prefers_ingress, settings })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> anyhow::Result<Environment> {
        read(|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn values_are_read_as_kuberay_reads_them() {
        assert!(!with("ENABLE_PROBES_INJECTION", "False").unwrap().settings.ray.inject_probes);
        let timeout = |value| {
            with("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", value)
                .unwrap()
                .settings
                .ray
                .status_check_timeout_seconds
        };
        assert_eq!([timeout("7"), timeout("0"), timeout("")], [7, 300, 300]);
    }

    #[test]
    fn nonsense_is_refused_by_name() {
        for (name, value) in [
            ("ENABLE_LOGIN_SHELL", "1"),
            ("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", "5m"),
            ("CLUSTER_DOMAIN", "a b"),
        ] {
            assert!(with(name, value).err().unwrap().to_string().starts_with(name));
        }
    }
}
