//! Runs a command in a container.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::AsyncReadExt;

use crate::api::Api;
use crate::error::ApiError;

const OUTPUT_BYTES: u64 = 8 << 10;

impl Api {
    /// The start of what the command prints.
    pub(crate) async fn output_of(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        command: &[&str],
    ) -> Result<Vec<u8>, ApiError> {
        let streams = AttachParams::default().container(container).stderr(false);
        let mut process = self.exec(namespace, pod, command, &streams).await?;
        let mut output = Vec::new();
        if let Some(stdout) = process.stdout() {
            stdout.take(OUTPUT_BYTES).read_to_end(&mut output).await.map_err(ApiError::caused_by)?;
        }
        Ok(output)
    }

    async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        command: &[&str],
        streams: &AttachParams,
    ) -> Result<AttachedProcess, ApiError> {
        let pods = kube::Api::<Pod>::namespaced(self.client.clone(), namespace);
        pods.exec(pod, command.to_vec(), streams).await.map_err(ApiError::caused_by)
    }
}
