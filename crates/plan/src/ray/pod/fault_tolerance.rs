//! Configures GCS fault tolerance, with Redis or the `rocksdb` backend.

use model::StringMap;
use model::ray::cluster::RayCluster;
use model::ray::keys::{self, NodeType};
use model::ray::names;
use model::ray::options::Credential;
use model::template::{EnvVar, PodTemplate};
use serde_json::json;

const VOLUME: &str = "gcs-storage";
const PATH: &str = "/data/gcs";

pub fn created_claim(cluster: &str) -> String {
    names::around("", cluster, "-gcs-pvc")
}

/// Each credential that is set, with its variable and its flag of `ray start`.
fn credentials(
    cluster: &RayCluster,
) -> impl Iterator<Item = (&'static str, &'static str, &Credential)> {
    let all = cluster.spec.gcs_fault_tolerance_options.iter().flat_map(|options| {
        [
            ("REDIS_USERNAME", "redis-username", &options.redis_username),
            ("REDIS_PASSWORD", "redis-password", &options.redis_password),
        ]
    });
    all.filter_map(|(variable, flag, credential)| Some((variable, flag, credential.as_ref()?)))
}

/// The head's flags. They refer to variables, so that no secret appears in the command.
pub fn params(cluster: &RayCluster) -> StringMap {
    credentials(cluster)
        .map(|(variable, flag, _)| (flag.to_owned(), format!("\"${variable}\"")))
        .collect()
}

pub fn configure(pod: &mut PodTemplate, cluster: &RayCluster, node: NodeType) {
    if !cluster.spec.is_fault_tolerant(&cluster.meta) {
        return;
    }
    let ray = pod.spec.main_mut();
    if node == NodeType::Worker {
        return ray.default_env(EnvVar::new("RAY_gcs_rpc_server_reconnect_timeout_s", "600"));
    }
    let Some(storage) = cluster.spec.embedded_storage() else { return use_redis(pod, cluster) };
    ray.set_env(EnvVar::new("RAY_gcs_storage", "rocksdb"));
    ray.set_env(EnvVar::new("RAY_gcs_storage_path", PATH));
    ray.mount(VOLUME, PATH, json!({"subPath": storage.sub_path}));
    let claim = if storage.claim_name.is_empty() {
        created_claim(&cluster.meta.name)
    } else {
        storage.claim_name
    };
    pod.spec.add_volume(VOLUME, json!({"persistentVolumeClaim": {"claimName": claim}}));
}

fn use_redis(pod: &mut PodTemplate, cluster: &RayCluster) {
    let options = cluster.spec.gcs_fault_tolerance_options.as_ref();
    // A new head finds the state only under the same prefix, so this order must never change.
    let prefixes = [
        options.map(|it| &*it.external_storage_namespace),
        cluster.meta.annotation(keys::STORAGE_NAMESPACE),
    ];
    let prefix = prefixes
        .into_iter()
        .flatten()
        .find(|prefix| !prefix.is_empty())
        .unwrap_or(&cluster.meta.uid);
    pod.metadata.annotations.insert(keys::STORAGE_NAMESPACE.to_owned(), prefix.to_owned());
    let ray = pod.spec.main_mut();
    ray.default_env(EnvVar::new("RAY_external_storage_namespace", prefix));
    if let Some(options) = options {
        ray.set_env(EnvVar::new("RAY_REDIS_ADDRESS", &options.redis_address));
    } else if let Some(password) = cluster.spec.head().params.get("redis-password") {
        ray.default_env(EnvVar::new("REDIS_PASSWORD", password));
    }
    for (variable, _, credential) in credentials(cluster) {
        ray.set_env(match &credential.value_from {
            Some(source) => EnvVar::from_source(variable, source.clone()),
            None => EnvVar::new(variable, &credential.value),
        });
    }
}
