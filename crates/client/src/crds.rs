//! Installs and upgrades CRDs.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use crate::api::{Api, Body, within};
use crate::error::ApiError;

/// Whether the name of `crd` is held by the MPI Operator, whose `MPIJob` is another kind altogether.
pub async fn is_mpi_operators(api: &Api, crd: &Value) -> Result<bool, ApiError> {
    if crd["spec"]["names"]["kind"] != "MPIJob" {
        return Ok(false);
    }
    let installed: Value = match api.call(Method::GET, &path(crd), Body::None).await {
        Err(error) if error.is_not_found() => return Ok(false),
        reply => serde_json::from_slice(&reply?).map_err(ApiError::caused_by)?,
    };
    Ok(installed["spec"]["versions"].as_array().into_iter().flatten().any(|version| version["name"] == "v2beta1"))
}

/// The same, for an account that may not read CRDs. Everyone may read this path.
pub async fn serves_mpi_operator(api: &Api) -> bool {
    let resources = api.call(Method::GET, "/apis/kubeflow.org/v2beta1", Body::None).await;
    resources.is_ok_and(|list| String::from_utf8_lossy(&list).contains("\"MPIJob\""))
}

/// Takes over every field that `crd` sets, whoever wrote it, and returns once the kind is served.
pub async fn apply(api: &Api, crd: &Value) -> Result<(), ApiError> {
    let path = path(crd);
    let mut reply =
        api.call(Method::PATCH, &format!("{path}?fieldManager=heliostat&force=true"), Body::Apply(crd)).await?;
    within(Duration::from_secs(60), async {
        while !is_established(&serde_json::from_slice(&reply).map_err(ApiError::caused_by)?) {
            tokio::time::sleep(Duration::from_millis(100)).await;
            reply = api.call(Method::GET, &path, Body::None).await?;
        }
        Ok(())
    })
    .await
}

fn path(crd: &Value) -> String {
    let name = crd["metadata"]["name"].as_str().unwrap_or_default();
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
}

fn is_established(crd: &Value) -> bool {
    let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}
