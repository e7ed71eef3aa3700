//! Installs and upgrades CRDs.

use std::time::Duration;

use kube::api::{Patch, PatchParams};
use model::condition::Truth;
use model::kind::{Key, Kind};
use model::view::ChildCondition;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Api, collection_of, get_path, within};
use crate::error::ApiError;

/// The version of the MPI Operator's `MPIJob`, a different API that uses the same CRD name as ours.
const MPI_OPERATOR_VERSION: &str = "v2beta1";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Crd {
    spec: CrdSpec,
    status: CrdStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdSpec {
    versions: Vec<Named>,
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
struct Named {
    name: String,
}

/// Whether the installed CRD with this kind's name belongs to the MPI Operator.
pub async fn is_owned_by_mpi_operator(api: &Api, kind: Kind) -> Result<bool, ApiError> {
    if kind != Kind::MPI_JOB {
        return Ok(false);
    }
    match api.get_as::<Crd>(&key(kind)).await {
        Err(error) if error.is_not_found() => Ok(false),
        installed => {
            Ok(installed?.spec.versions.iter().any(|version| version.name == MPI_OPERATOR_VERSION))
        }
    }
}

/// Like [`is_owned_by_mpi_operator`], but uses discovery, which needs no permission to read CRDs.
pub async fn is_served_by_mpi_operator(api: &Api, kind: Kind) -> bool {
    let discover = async {
        api.json::<ResourceList>(get_path(&format!(
            "/apis/{}/{MPI_OPERATOR_VERSION}",
            kind.group()
        ))?)
        .await
    };
    kind == Kind::MPI_JOB
        && discover.await.is_ok_and(|list| list.resources.iter().any(|it| it.name == kind.plural()))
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
