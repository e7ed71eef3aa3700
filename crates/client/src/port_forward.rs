//! Connects to a port of a pod through the API server.

use k8s_openapi::api::core::v1::Pod;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::api::{Api, DEADLINE, within};
use crate::error::ApiError;

impl Api {
    pub async fn port_forward(
        &self,
        namespace: &str,
        pod: &str,
        port: u16,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<>, ApiError> {
        let (pods, ports) = (kube::Api::<Pod>::namespaced(self.client.clone(), namespace), [port]);
        let opened = async { pods.portforward(pod, &ports).await.map_err(ApiError::caused_by) };
        let stream = within(DEADLINE, opened).await?.take_stream(port);
        stream.ok_or_else(|| ApiError::unanswered("the API server opened no stream"))
    }
}
