//! The operators that run in a cluster, and the settings that they plan with. A command that predicts what an operator
//! does must plan with the same.

use std::collections::BTreeSet;

use anyhow::Context;
use client::{Api, ApiError, RayClient};
use diagnose::installation::{Operator, Product};
use model::StringMap;
use diagnose::query::Query;
use model::kind::{Key, Kind};
use plan::Settings;
use serde_json::Value;

/// Where operators are looked for by someone who may not list Deployments everywhere.
const USUAL_HOMES: [&str; 4] = ["heliostat-system", "ray-system", "kuberay-system", "kubeflow"];

pub struct Installed {
    pub operators: Vec<(Operator, Invocation)>,
    /// Why some may have been missed.
    pub error: Option<ApiError>,
}

/// How an operator's container is started.
pub struct Invocation {
    pub args: Vec<String>,
    /// Those with a literal value.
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
    pub async fn find(api: &Api, own_namespace: Option<&str>) -> Installed {
        let list = async |scope: String| {
            let path = format!("/apis/apps/v1{scope}/deployments?labelSelector=");
            let read = |json: &str| Ok(serde_json::from_str(json).ok().as_ref().and_then(recognise));
            api.list_at(&path, read).await.map(|(operators, _)| operators)
        };
        let error = match list(String::new()).await {
            Ok(operators) => return Installed { operators, error: None },
            Err(error) => error,
        };
        let mut operators = Vec::new();
        for namespace in own_namespace.into_iter().chain(USUAL_HOMES).collect::<BTreeSet<_>>() {
            operators.extend(list(format!("/namespaces/{namespace}")).await.unwrap_or_default());
        }
        Installed { operators, error: Some(error) }
    }

    pub async fn settings(&self, api: &Api) -> anyhow::Result<OperatorSettings> {
        let has_routes = api.serves(Kind::ROUTE).await.unwrap_or_default();
        let mut all =
            OperatorSettings { saw_all_operators: self.error.is_none(), ..OperatorSettings::from_environment()? };
        for (operator, invocation) in &self.operators {
            match invocation.settings(api, &operator.namespace).await {
                Ok(it) => {
                    all.known.push((operator.clone(), Settings { use_routes: it.use_routes && has_routes, ..it }))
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

fn recognise(deployment: &Value) -> Option<(Operator, Invocation)> {
    let operator = Operator::of(deployment)?;
    let pod = &deployment["spec"]["template"]["spec"];
    let container = items(&pod["containers"]).find(|it| it["name"] == operator.container["name"])?;
    let words = items(&container["command"]).skip(1).chain(items(&container["args"])).filter_map(Value::as_str);
    let args: Vec<String> = words.skip_while(|word| *word == "operator").map(str::to_owned).collect();
    let literal = |it: &Value| Some((it["name"].as_str()?.to_owned(), it["value"].as_str()?.to_owned()));
    let env = items(&container["env"]).filter_map(literal).collect();
    let config = crate::operator::config_file(&args).and_then(|file| mounted_key(pod, container, &file));
    Some((operator, Invocation { args, env, config }))
}

/// The ConfigMap and the key that a container sees as `file`.
fn mounted_key(pod: &Value, container: &Value, file: &std::path::Path) -> Option<(String, String)> {
    items(&container["volumeMounts"]).find_map(|mount| {
        let below = file.strip_prefix(mount["mountPath"].as_str()?).ok()?.to_str()?;
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"])?;
        Some((volume["configMap"]["name"].as_str()?.to_owned(), mount["subPath"].as_str().unwrap_or(below).to_owned()))
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Invocation {
    async fn settings(&self, api: &Api, namespace: &str) -> anyhow::Result<Settings> {
        let mut config = None;
        if let Some((name, key)) = &self.config {
            let query = Query::api(format!("/api/v1/namespaces/{namespace}/configmaps/{name}"), &["data"]);
            let map = api.run_query(&RayClient::through(api.clone()), &query).await;
            let map = map.map_err(|unseen| anyhow::anyhow!(unseen.message))?;
            config =
                Some(map["data"][key].as_str().with_context(|| format!("ConfigMap {name} has no {key}"))?.to_owned());
        }
        crate::operator::settings(&self.args, &|name| self.env.get(name).cloned(), config.as_deref())
    }
}

impl OperatorSettings {
    /// With no cluster to ask, the command's own variables stand for the operator's.
    pub fn from_environment() -> anyhow::Result<OperatorSettings> {
        let settings = crate::operator::settings(&[], &|name| std::env::var(name).ok(), None)?;
        let fallback = Settings { use_routes: false, ..settings };
        Ok(OperatorSettings { fallback, saw_all_operators: true, ..OperatorSettings::default() })
    }

    /// From the arguments alone, which is all that a bundle holds and all that the rules depend on.
    pub fn from_args<'a>(
        operators: impl Iterator<Item = (&'a Operator, &'a [String])>,
        saw_all_operators: bool,
    ) -> Self {
        let settings = |(operator, args): (&Operator, _)| {
            Some((operator.clone(), crate::operator::settings(args, &|_| None, None).ok()?))
        };
        OperatorSettings { known: operators.filter_map(settings).collect(), saw_all_operators, ..Default::default() }
    }

    pub fn of(&self, workload: &Key) -> &Settings {
        self.serving(workload).unwrap_or(&self.fallback)
    }

    /// Whether an operator with other settings may serve the workload, unseen.
    pub fn are_assumed_for(&self, workload: &Key) -> bool {
        !self.saw_all_operators && self.serving(workload).is_none()
    }

    /// Heliostat's come first, since it takes over from the others.
    fn serving(&self, workload: &Key) -> Option<&Settings> {
        let serving = self.known.iter().filter(|(it, _)| it.serves(workload.kind) && it.watches(&workload.namespace));
        serving.min_by_key(|(operator, _)| operator.product != Product::Heliostat).map(|(_, settings)| settings)
    }

    /// What a report on these workloads must admit.
    pub fn gaps_for<'a>(&self, mut workloads: impl Iterator<Item = &'a Key>) -> Vec<String> {
        let assumed = workloads.any(|workload| self.are_assumed_for(workload));
        let assumed =
            assumed.then(|| "the operator's settings, which you may not read; the defaults were assumed".to_owned());
        self.gaps.iter().cloned().chain(assumed).collect()
    }
}
