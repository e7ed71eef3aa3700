//! What the manifest of a job depends on in the cluster.

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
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
    /// Null if the job has no runtime.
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

/// Ray expands `$NAME` in a job's variables, and has no way to escape it.
pub fn check_for_ray(name: &str, value: &[u8]) -> anyhow::Result<()> {
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_{".contains(&byte);
    ensure!(
        !value.windows(2).any(|pair| pair[0] == b'$' && is_name(pair[1])),
        "the value of {name} has a $ that Ray would expand. Set the variable in the RayCluster, or run without --cluster"
    );
    Ok(())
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
                (None, Err(error)) => Err(anyhow::Error::from(error).context(format!(
                    "cannot read runtime {name}. That needs the right to get clustertrainingruntimes, which the ClusterRole heliostat-runtimes has"
                ))),
            }
        });
        let needs_keys = named.cluster.is_some() || named.runtime.is_some();
        let secrets = named.secrets.iter().filter(|_| needs_keys).map(async |name| {
            let secret = get(Kind::SECRET, name)
                .await?
                .with_context(|| format!("namespace {namespace} has no Secret {name}"))?;
            let data = secret["data"].as_object().cloned().unwrap_or_default();
            for (key, value) in data.iter().filter(|_| named.cluster.is_some()) {
                check_for_ray(key, &BASE64_STANDARD.decode(value.as_str().unwrap_or_default())?)?;
            }
            let keys = data.keys();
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
