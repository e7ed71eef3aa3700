//! Runs a command in a container.

use std::io::Write;
use std::pin::pin;

use futures::future::OptionFuture;
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess, TerminalSize};
use model::kind::Key;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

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
        run_to_end(&mut process).await
    }

    /// Like [`Api::exec_streaming`], with input. With `sizes`, the command gets a terminal, whose
    /// width and height are the latest of those.
    pub async fn exec_interactive(
        &self,
        pod: &Key,
        container: &str,
        command: &[&str],
        input: impl Stream<Item = Vec<u8>>,
        sizes: Option<impl Stream<Item = (u16, u16)>>,
    ) -> Result<u8, ApiError> {
        let has_terminal = sizes.is_some();
        let streams = AttachParams::default()
            .container(container)
            .stdin(true)
            .tty(has_terminal)
            .stderr(!has_terminal);
        let mut process = self.exec(&pod.namespace, &pod.name, command, &streams).await?;
        let (stdin, terminal) = (process.stdin(), process.terminal_size());
        // Dropping `stdin` tells the command that its input has ended.
        let send = async move {
            let (mut stdin, mut input) = (stdin?, pin!(input));
            loop {
                stdin.write_all(&input.next().await?).await.ok()?;
            }
        };
        let resize = async {
            let (mut terminal, mut sizes) = (terminal?, pin!(sizes?));
            loop {
                let (width, height) = sizes.next().await?;
                terminal.try_send(TerminalSize { width, height }).ok();
            }
        };
        let relay = async {
            let _: (Option<()>, Option<()>) = tokio::join!(send, resize);
            std::future::pending().await
        };
        tokio::select! {
            code = run_to_end(&mut process) => code,
            code = relay => code,
        }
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

async fn run_to_end(process: &mut AttachedProcess) -> Result<u8, ApiError> {
    let (stdout, stderr) = (process.stdout(), process.stderr());
    tokio::try_join!(copy(stdout, std::io::stdout()), copy(stderr, std::io::stderr()))
        .map_err(ApiError::caused_by)?;
    let status = OptionFuture::from(process.take_status()).await.flatten();
    exit_code(
        status.ok_or_else(|| {
            ApiError::unanswered("the connection closed before the command ended")
        })?,
    )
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
