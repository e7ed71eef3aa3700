//! What the trainer's pods need to report their progress to the operator's status server.

use model::kind::Kind;
use model::template::{EnvVar, TemplateMeta};
use model::trainer::{TRAINER_STEP, TrainJob, status_audience};
use serde_json::json;

use super::Blueprint;
use crate::Child;

const VOLUME: &str = "kubeflow-trainer-token";
const FOLDER: &str = "/var/run/secrets/kubeflow/trainer";

#[derive(Clone, Debug)]
pub struct StatusServer {
    /// The name by which pods reach the operator.
    pub host: String,
    pub port: u16,
    /// In PEM. Only the operator knows it.
    pub certificate: String,
}

pub fn apply(blueprint: &mut Blueprint, StatusServer { host, port, .. }: &StatusServer) {
    let job = blueprint.job;
    let Ok(trainer) = blueprint.step_mut(TRAINER_STEP) else { return };
    let audience = status_audience(&job.meta.namespace, &job.meta.name);
    let url = format!("https://{host}:{port}/apis/{audience}");
    for container in &mut trainer.pod.spec.containers {
        container.set_env(EnvVar::new("KUBEFLOW_TRAINER_SERVER_URL", &url));
        container
            .set_env(EnvVar::new("KUBEFLOW_TRAINER_SERVER_CA_CERT", format!("{FOLDER}/ca.crt")));
        container.set_env(EnvVar::new("KUBEFLOW_TRAINER_SERVER_TOKEN", format!("{FOLDER}/token")));
        container.mount(VOLUME, FOLDER, json!({"readOnly": true}));
    }
    let sources = json!([
        {"serviceAccountToken": {"audience": audience, "expirationSeconds": 3600, "path": "token"}},
        {"configMap": {"name": config_name(job)}},
    ]);
    trainer.pod.spec.add_volume(VOLUME, json!({"projected": {"sources": sources}}));
}

/// The ConfigMap with the server's certificate.
pub fn config(job: &TrainJob, server: &StatusServer) -> Child {
    let metadata = TemplateMeta { name: config_name(job), ..TemplateMeta::default() };
    let data = json!({"data": {"ca.crt": server.certificate}});
    Child::without_spec(job, Kind::CONFIG_MAP, "TLSConfig", metadata, data)
}

fn config_name(job: &TrainJob) -> String {
    format!("{}-tls-config", job.meta.name)
}
