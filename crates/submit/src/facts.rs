//! What the manifest of a job depends on in the cluster.

use anyhow::{Context, bail, ensure};
use client::Api;
use futures::future::{OptionFuture, try_join_all};
use model::kind::{Key, Kind};
use serde_json::Value;

#[derive(Default)]
pub struct Facts {
    pub namespace: String,
    /// The name that the API server knows the user by.
    pub user: Option<String>,
    /// Whether the namespace enforces Pod Security `restricted`.
    pub is_restricted: bool,
    /// The pod template of the head of the RayCluster that the job is to run on.
    pub head: Value,
    /// Null if there is no runtime, or if the user may not read it.
    pub runtime: Value,
    /// Each key of the Secrets, with its Secret's name. Read only for jobs that cannot use `envFrom`.
    pub secret_keys: Vec<(String, String)>,
}

/// The objects that a job names.
#[derive(Default)]
pub struct Named {
    pub cluster: Option<String>,
    pub runtime: Option<String>,
    pub secrets: Vec<String>,
}

impl Facts {
    pub async fn read(api: &Api, namespace: &str, named: &Named) -> anyhow::Result<Facts> {
        let get =
            async |kind, name: &str| api.find::<Value>(&Key::new(kind, namespace, name)).await;
        let head = named.cluster.as_ref().map(async |name| {
            let cluster = get(Kind::RAY_CLUSTER, name).await?;
            let mut cluster = cluster
                .with_context(|| format!("namespace {namespace} has no RayCluster {name}"))?;
            anyhow::Ok(cluster["spec"]["headGroupSpec"]["template"].take())
        });
        let runtime = named.runtime.as_ref().map(async |name| {
            let own = get(Kind::TRAINING_RUNTIME, name).await.ok().flatten();
            match (own, get(Kind::CLUSTER_TRAINING_RUNTIME, name).await) {
                (Some(runtime), _) | (None, Ok(Some(runtime))) => Ok(runtime),
                (None, Ok(None)) => bail!(
                    "there is no runtime {name}; `kubectl get clustertrainingruntimes` lists them"
                ),
                (None, Err(_)) => Ok(Value::Null),
            }
        });
        let needs_keys = named.cluster.is_some() || named.runtime.is_some();
        let secrets = named.secrets.iter().filter(|_| needs_keys).map(async |name| {
            let secret = get(Kind::SECRET, name)
                .await?
                .with_context(|| format!("namespace {namespace} has no Secret {name}"))?;
            let keys = secret["data"].as_object().into_iter().flat_map(|data| data.keys());
            anyhow::Ok(Vec::from_iter(keys.map(|key| (name.clone(), key.clone()))))
        });
        let (user, home, head, runtime, secret_keys) = tokio::join!(
            api.own_name(),
            get(Kind::NAMESPACE, namespace),
            OptionFuture::from(head),
            OptionFuture::from(runtime),
            try_join_all(secrets)
        );
        ensure!(
            !matches!(home, Ok(None)),
            "there is no namespace {namespace}; choose another with -n"
        );
        let labels = home.ok().flatten().unwrap_or_default()["metadata"]["labels"].take();
        Ok(Facts {
            namespace: namespace.to_owned(),
            user,
            is_restricted: labels["pod-security.kubernetes.io/enforce"] == "restricted",
            head: head.transpose()?.unwrap_or_default(),
            runtime: runtime.transpose()?.unwrap_or_default(),
            secret_keys: secret_keys?.concat(),
        })
    }
}
