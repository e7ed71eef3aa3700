//! Installs and upgrades CRDs.

use std::time::Duration;

use http::header::{ACCEPT, HeaderValue};
use kube::api::{ListParams, Patch, PatchParams};
use model::condition::Truth;
use model::kind::{Key, Kind};
use model::view::ChildCondition;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Api, collection, collection_of, get_path, within};
use crate::error::ApiError;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Crd {
    spec: CrdSpec,
    status: CrdStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdSpec {
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    schema: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdStatus {
    conditions: Option<Vec<ChildCondition>>,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Named>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    column_definitions: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Whether the kind's CRD is installed, and is not Heliostat's.
pub async fn is_foreign(api: &Api, kind: Kind) -> Result<bool, ApiError> {
    let is_ours = |version: &Version| {
        version.schema.pointer("/openAPIV3Schema/properties/status/properties/diagnosis").is_some()
    };
    match api.get_as::<Crd>(&key(kind)).await {
        Err(error) if error.is_not_found() => Ok(false),
        installed => Ok(!installed?.spec.versions.iter().any(is_ours)),
    }
}

/// The kind's [namesake](Kind::namesake), if the cluster serves that. Uses discovery, which needs no
/// permission to read CRDs.
pub async fn served_namesake(api: &Api, kind: Kind) -> Result<Option<Kind>, ApiError> {
    let Some(other) = kind.namesake() else { return Ok(None) };
    match api.json::<ResourceList>(get_path(&format!("/apis/{}", other.api_version()))?).await {
        Err(error) if error.is_not_found() => Ok(None),
        list => Ok(list?.resources.iter().any(|it| it.name == other.plural()).then_some(other)),
    }
}

/// Whether the installed CRD is Heliostat's. Needs only the permission to list the kind.
pub async fn has_why_column(
    api: &Api,
    kind: Kind,
    namespace: Option<&str>,
) -> Result<bool, ApiError> {
    let mut request = collection(kind, namespace).list(&ListParams::default().limit(1))?;
    let table = HeaderValue::from_static("application/json;as=Table;v=v1;g=meta.k8s.io");
    request.headers_mut().insert(ACCEPT, table);
    let Table { column_definitions } = api.json(request).await?;
    Ok(column_definitions.iter().any(|column| column.name == "why"))
}

/// Server-side applies `crd`, forcing conflicts, and waits until the CRD is established.
pub async fn apply(api: &Api, kind: Kind, crd: &Value) -> Result<(), ApiError> {
    let (key, params) = (key(kind), PatchParams::apply("heliostat").force());
    let mut installed: Crd =
        api.json(collection_of(&key).patch(&key.name, &params, &Patch::Apply(crd))?).await?;
    within(Duration::from_secs(60), async {
        while !installed.is_established() {
            tokio::time::sleep(Duration::from_millis(100)).await;
            installed = api.get_as(&key).await?;
        }
        Ok(())
    })
    .await
}

fn key(kind: Kind) -> Key {
    Key::new(Kind::CUSTOM_RESOURCE_DEFINITION, "", &kind.resource())
}

impl Crd {
    fn is_established(&self) -> bool {
        self.status
            .conditions
            .iter()
            .flatten()
            .any(|it| it.r#type == "Established" && it.status == Truth::True)
    }
}
