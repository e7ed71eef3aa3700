//! Finds the operators that run in a cluster, and their settings. Commands that predict an
//! operator's plans must use the same settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use client::{Api, ApiError, ListQuery};
use diagnose::installation::{Deployment, Operator, Product};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use model::StringMap;
use model::kind::{Key, Kind};
use model::template::{Container, PodSpec};
use plan::Settings;
use serde::Deserialize;
use serde_json::Value;

/// The namespaces to search when the user may not list Deployments in all namespaces.
const USUAL_HOMES: [&str; 4] = ["heliostat-system", "ray-system", "kuberay-system", "kubeflow"];

/// Reads an operator's command line. The binary provides this, since it defines the flags.
pub trait FlagParser: Sync {
    /// The settings of an operator that starts with these arguments, variables and configuration
    /// file.
    fn settings(
        &self,
        args: &[String],
        variable: &dyn Fn(&str) -> Option<String>,
        config: Option<&str>,
    ) -> anyhow::Result<Settings>;

    /// The file that an operator with these arguments reads.
    fn config_file(&self, args: &[String]) -> Option<PathBuf>;
}

pub struct Installed {
    pub operators: Vec<(Operator, Invocation)>,
    /// Set if the search failed somewhere, so that `operators` may be incomplete.
    pub error: Option<ApiError>,
}

/// How an operator's container is started.
pub struct Invocation {
    pub args: Vec<String>,
    /// The environment variables that have a literal value.
    env: StringMap,
    /// The ConfigMap and the key behind `--config`.
    config: Option<(String, String)>,
}

/// The settings for each workload.
#[derive(Default)]
pub struct OperatorSettings {
    known: Vec<(Operator, Settings)>,
    /// For a workload that no operator is known to serve.
    fallback: Settings,
    saw_all_operators: bool,
    /// The operators whose settings could not be worked out, and why.
    pub gaps: Vec<String>,
}

impl Installed {
    pub async fn find(
        api: &Api,
        parser: &dyn FlagParser,
        own_namespace: Option<&str>,
    ) -> Installed {
        let list = async |namespace: Option<&str>| {
            let keep = |json: &str| {
                Ok(serde_json::from_str(json).ok().and_then(|it| recognise(&it, parser)))
            };
            api.list(&ListQuery::new(Kind::DEPLOYMENT, namespace, ""), keep)
                .await
                .map(|(operators, _)| operators)
        };
        let error = match list(None).await {
            Ok(operators) => return Installed { operators, error: None },
            Err(error) => error,
        };
        let mut operators = Vec::new();
        for namespace in own_namespace.into_iter().chain(USUAL_HOMES).collect::<BTreeSet<_>>() {
            operators.extend(list(Some(namespace)).await.unwrap_or_default());
        }
        Installed { operators, error: Some(error) }
    }

    pub async fn settings(
        &self,
        api: &Api,
        parser: &dyn FlagParser,
    ) -> anyhow::Result<OperatorSettings> {
        let has_routes = api.serves(Kind::ROUTE).await.unwrap_or_default();
        let mut all = OperatorSettings {
            saw_all_operators: self.error.is_none(),
            ..OperatorSettings::from_environment(parser)?
        };
        for (operator, invocation) in &self.operators {
            match invocation.settings(api, parser, &operator.namespace).await {
                Ok(mut settings) => {
                    settings.ray.use_routes &= has_routes;
                    all.known.push((operator.clone(), settings));
                }
                Err(error) => all.gaps.push(format!(
                    "the settings of Deployment {}/{}, so the defaults were assumed: {error:#}",
                    operator.namespace, operator.name
                )),
            }
        }
        Ok(all)
    }
}

fn recognise(deployment: &Deployment, parser: &dyn FlagParser) -> Option<(Operator, Invocation)> {
    let (operator, pod) = (Operator::of(deployment)?, &deployment.spec.template.spec);
    let container = pod.containers.iter().find(|it| it.name == operator.container.name)?;
    let words = container.command.iter().skip(1).chain(&container.args);
    let args: Vec<String> = words.skip_while(|word| *word == "operator").cloned().collect();
    let literal = container.env.iter().filter(|variable| !variable.value.is_empty());
    let env = literal.map(|variable| (variable.name.clone(), variable.value.clone())).collect();
    let config = parser.config_file(&args).and_then(|file| mounted_key(pod, container, &file));
    Some((operator, Invocation { args, env, config }))
}

/// The ConfigMap and the key that a container sees as `file`.
fn mounted_key(pod: &PodSpec, container: &Container, file: &Path) -> Option<(String, String)> {
    container.volume_mounts.iter().find_map(|mount| {
        let below = file.strip_prefix(&mount.mount_path).ok()?.to_str()?;
        let volume = pod.volumes.iter().find(|volume| volume.name == mount.name)?;
        let key = mount.rest.get("subPath").and_then(Value::as_str).unwrap_or(below);
        Some((volume.source.get("configMap")?["name"].as_str()?.to_owned(), key.to_owned()))
    })
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: StringMap,
}

impl Invocation {
    async fn settings(
        &self,
        api: &Api,
        parser: &dyn FlagParser,
        namespace: &str,
    ) -> anyhow::Result<Settings> {
        let mut config = None;
        if let Some((name, key)) = &self.config {
            let mut map: ConfigMap =
                api.get_as(&Key::new(Kind::CONFIG_MAP, namespace, name)).await?;
            config = Some(
                map.data.remove(key).with_context(|| format!("ConfigMap {name} has no {key}"))?,
            );
        }
        parser.settings(&self.args, &|name| self.env.get(name).cloned(), config.as_deref())
    }
}

impl OperatorSettings {
    /// The settings of the operators that the user can see.
    pub async fn find(api: &Api, parser: &dyn FlagParser, namespace: &str) -> anyhow::Result<Self> {
        Installed::find(api, parser, Some(namespace)).await.settings(api, parser).await
    }

    /// Without a cluster, reads the settings from this process's environment variables.
    pub fn from_environment(parser: &dyn FlagParser) -> anyhow::Result<OperatorSettings> {
        let mut fallback = parser.settings(&[], &|name| std::env::var(name).ok(), None)?;
        fallback.ray.use_routes = false;
        Ok(OperatorSettings { fallback, saw_all_operators: true, ..OperatorSettings::default() })
    }

    /// Reads the settings from the arguments alone. A bundle holds nothing else, and the rules
    /// depend on nothing else.
    pub fn from_args<'a>(
        parser: &dyn FlagParser,
        operators: impl Iterator<Item = (&'a Operator, &'a [String])>,
        saw_all_operators: bool,
    ) -> Self {
        let settings = |(operator, args): (&Operator, _)| {
            Some((operator.clone(), parser.settings(args, &|_| None, None).ok()?))
        };
        OperatorSettings {
            known: operators.filter_map(settings).collect(),
            saw_all_operators,
            ..Default::default()
        }
    }

    pub fn of(&self, workload: &Key) -> &Settings {
        self.serving(workload).unwrap_or(&self.fallback)
    }

    /// Whether the defaults are only assumed, because an operator that could not be seen may serve
    /// the workload.
    pub fn are_assumed_for(&self, workload: &Key) -> bool {
        !self.saw_all_operators && self.serving(workload).is_none()
    }

    /// Heliostat's image, if the user can tell which one to trust in the workload's pods. Anyone can
    /// create a Deployment that looks like the operator, so only one that may itself create pods in
    /// the workload's namespace counts.
    pub(crate) async fn trusted_image(&self, api: &Api, workload: &Key) -> Option<String> {
        let create_pods = ResourceAttributes {
            verb: Some("create".to_owned()),
            resource: Some("pods".to_owned()),
            namespace: Some(workload.namespace.to_string()),
            ..ResourceAttributes::default()
        };
        for (operator, settings) in
            self.known.iter().filter(|it| it.0.product == Product::Heliostat)
        {
            if api.is_allowed(&operator.account, &create_pods).await.ok()? {
                return Some(settings.training.own_image.clone());
            }
        }
        // An administrator must not run an image that the pod's author has chosen.
        self.saw_all_operators.then(|| Settings::default().training.own_image)
    }

    /// The settings of the operator that serves the workload. Heliostat is preferred, since it
    /// takes over from the upstream operators.
    fn serving(&self, workload: &Key) -> Option<&Settings> {
        let serving = self
            .known
            .iter()
            .filter(|(it, _)| it.serves(workload.kind) && it.watches(&workload.namespace));
        serving
            .min_by_key(|(operator, _)| operator.product != Product::Heliostat)
            .map(|(_, settings)| settings)
    }

    /// The "not checked" lines about settings for a report on these workloads.
    pub fn gaps_for<'a>(&self, mut workloads: impl Iterator<Item = &'a Key>) -> Vec<String> {
        let assumed = workloads.any(|workload| self.are_assumed_for(workload));
        let assumed = assumed.then(|| {
            "the operator's settings, which you may not read; the defaults were assumed".to_owned()
        });
        self.gaps.iter().cloned().chain(assumed).collect()
    }
}
