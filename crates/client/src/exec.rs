//! Runs a command in a container.

use std::io::Write;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::api::Api;
use crate::error::ApiError;

const OUTPUT_BYTES: u64 = 8 << 10;

impl Api {
    /// The first `OUTPUT_BYTES` of the command's stdout.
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
            stdout
                .take(OUTPUT_BYTES)
                .read_to_end(&mut output)
                .await
                .map_err(ApiError::caused_by)?;
        }
        Ok(output)
    }

    /// Streams the command's stdout and stderr to this process's, and returns its exit code.
    pub async fn exec_streaming(
        &self,
        namespace: &str,
        pod: &str,
        container: Option<String>,
        command: &[String],
    ) -> Result<u8, ApiError> {
        let command: Vec<&str> = command.iter().map(String::as_str).collect();
        let mut process = self
            .exec(namespace, pod, &command, &AttachParams { container, ..Default::default() })
            .await?;
        let (stdout, stderr) = (process.stdout(), process.stderr());
        tokio::try_join!(copy(stdout, std::io::stdout()), copy(stderr, std::io::stderr()))
            .map_err(ApiError::caused_by)?;
        let status = match process.take_status() {
            Some(status) => status.await,
            None => None,
        };
        exit_code(status.ok_or_else(|| {
            ApiError::unanswered("the connection closed before the command ended")
        })?)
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

async fn copy(from: Option<impl AsyncRead + Unpin>, mut to: impl Write) -> std::io::Result<()> {
    let (Some(mut from), mut buffer) = (from, [0; 8192]) else { return Ok(()) };
    loop {
        match from.read(&mut buffer).await? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count]).and_then(|()| to.flush())?,
        }
    }
}

fn exit_code(status: Status) -> Result<u8, ApiError> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
    let code = causes
        .find(|cause| cause.reason.as_deref() == Some("ExitCode"))
        .and_then(|it| it.message?.parse().ok());
    code.ok_or(ApiError::new(500, status.message.unwrap_or_default()))
}
