//! Recognises an operator's Deployment.

use std::fmt;

use model::kind::{Family, Kind};
use text::projection::project;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Subject;
use crate::read::objects::{items, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Product {
    Heliostat,
    KubeRay,
    TrainingOperator,
}

/// It holds nothing of the Deployment that could be a secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operator {
    pub product: Product,
    pub namespace: String,
    pub name: String,
    pub replicas: i64,
    pub available: i64,
    /// Its pods' labels, as a selector.
    pub selector: String,
    pub account: String,
    /// Empty means all.
    pub watched: Vec<String>,
    #[serde(default)]
    pub switched_off: Vec<Kind>,
    /// Whether it acts even while an upstream operator runs.
    #[serde(default)]
    pub ignores_upstream: bool,
    /// Whether its pods have the label by which Heliostat notices them.
    #[serde(default)]
    pub is_labelled: bool,
    /// The name, limits and liveness probe of its container.
    pub container: Value,
    /// Why its pods cannot be created.
    pub refusal: Option<String>,
}

impl Product {
    pub const UPSTREAM: [Product; 2] = [Product::KubeRay, Product::TrainingOperator];

    /// What its chart and manifests put on its pods.
    pub fn pod_label(self) -> (&'static str, &'static str) {
        match self {
            Product::Heliostat => ("app.kubernetes.io/name", "heliostat"),
            Product::KubeRay => ("app.kubernetes.io/component", "kuberay-operator"),
            Product::TrainingOperator => ("control-plane", "kubeflow-training-operator"),
        }
    }

    pub fn lease(self) -> &'static str {
        match self {
            Product::Heliostat => "heliostat-leader",
            Product::KubeRay => "ray-operator-leader",
            Product::TrainingOperator => "1ca428e5.training-operator.kubeflow.org",
        }
    }

    /// By its image, or where a mirror has renamed that, by its container's name.
    fn of(container: &Value) -> Option<Product> {
        let repository = text(&container["image"]).split('@').next()?;
        let is = |image: &str, name: &str| repository.contains(image) || container["name"] == name;
        let product = [
            (Product::Heliostat, is("/heliostat:", "heliostat")),
            (Product::KubeRay, is("kuberay/operator", "kuberay-operator")),
            (Product::TrainingOperator, is("/training-operator", "training-operator")),
        ];
        let product = product.into_iter().find(|(_, is_it)| *is_it)?.0;
        // Only ours has subcommands, whichever Deployment it was put into.
        Some(if container["args"][0] == "operator" { Product::Heliostat } else { product })
    }

    pub fn knows(self, kind: Kind) -> bool {
        match self {
            Product::Heliostat => true,
            Product::KubeRay => kind.family() == Some(Family::RAY),
            Product::TrainingOperator => kind.family() == Some(Family::TRAINING),
        }
    }

    /// Whether every release of it expects this kind's CRD.
    pub(super) fn needs(self, kind: Kind) -> bool {
        self == Product::Heliostat || !matches!(kind.name(), "RayCronJob" | "MXJob" | "JAXJob")
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Product::Heliostat => "Heliostat",
            Product::KubeRay => "KubeRay",
            Product::TrainingOperator => "the Training Operator",
        })
    }
}

impl Operator {
    pub fn of(deployment: &Value) -> Option<Operator> {
        let labels = deployment["spec"]["selector"]["matchLabels"].as_object()?.iter();
        let conditions = items(&deployment["status"]["conditions"]);
        let refusal = conditions.iter().find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True");
        let template = &deployment["spec"]["template"];
        let operator = Operator::running(&deployment["metadata"], &template["spec"])?;
        let (key, value) = operator.product.pod_label();
        Some(Operator {
            is_labelled: template["metadata"]["labels"][key] == value,
            replicas: deployment["spec"]["replicas"].as_i64().unwrap_or(1),
            available: deployment["status"]["availableReplicas"].as_i64().unwrap_or(0),
            selector: labels.map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>().join(","),
            refusal: refusal.map(|it| text(&it["message"]).to_owned()),
            ..operator
        })
    }

    pub fn of_pod(pod: &Value) -> Option<Operator> {
        Operator::running(&pod["metadata"], &pod["spec"])
    }

    fn running(metadata: &Value, pod: &Value) -> Option<Operator> {
        // A service mesh may have put its proxy first.
        let (product, container) = items(&pod["containers"]).iter().find_map(|it| Some((Product::of(it)?, it)))?;
        let namespace = text(&metadata["namespace"]).to_owned();
        let account = pod["serviceAccountName"].as_str().unwrap_or("default");
        let keep = ["name", "resources/limits", "livenessProbe/initialDelaySeconds"].map(str::to_owned);
        let is_override = |it: &Value| text(it).trim_end_matches("=true").ends_with("-ignore-upstream-operators");
        Some(Operator {
            product,
            name: text(&metadata["name"]).to_owned(),
            replicas: 1,
            available: 0,
            selector: String::new(),
            account: format!("system:serviceaccount:{namespace}:{account}"),
            watched: watched(container),
            switched_off: switched_off(container),
            ignores_upstream: items(&container["args"]).iter().any(is_override),
            is_labelled: true,
            container: project(container.clone(), &keep),
            refusal: None,
            namespace,
        })
    }

    pub fn serves(&self, kind: Kind) -> bool {
        self.product.knows(kind) && !self.switched_off.contains(&kind)
    }

    pub fn watches(&self, namespace: &str) -> bool {
        self.replicas > 0 && self.covers(namespace)
    }

    /// Whether it would watch the namespace if it ran.
    pub(super) fn covers(&self, namespace: &str) -> bool {
        self.watched.is_empty() || self.watched.iter().any(|watched| watched == namespace)
    }

    /// One that serves only some namespaces may be unable to look into others.
    pub(super) fn is_sure_to_yield_to(&self, other: &Operator) -> bool {
        let is_rival = self.product == Product::Heliostat && other.product != Product::Heliostat;
        is_rival && !self.ignores_upstream && other.is_labelled && self.covers(&other.namespace)
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::new("Deployment", &self.namespace, &self.name)
    }

    pub(super) fn kubectl(&self, arguments: impl AsRef<str>) -> String {
        format!("\nkubectl -n {} {}", self.namespace, arguments.as_ref())
    }
}

/// The items of every use of these flags, with one dash or two, and with `=` or without.
fn flag<'a>(container: &'a Value, names: &[&str]) -> Vec<&'a str> {
    let arguments = items(&container["command"]).iter().chain(items(&container["args"]));
    let words: Vec<&str> = arguments.flat_map(|argument| text(argument).splitn(2, '=')).collect();
    let uses =
        words.windows(2).filter(|pair| pair[0].starts_with('-') && names.contains(&pair[0].trim_start_matches('-')));
    uses.flat_map(|pair| pair[1].split(',')).filter(|item| !item.is_empty()).collect()
}

fn watched(container: &Value) -> Vec<String> {
    let variable = items(&container["env"]).iter().find(|variable| variable["name"] == "KUBEFLOW_NAMESPACE");
    let mut names = flag(container, &["watch-namespace", "namespace"]);
    names.extend(variable.map(|it| text(&it["value"])).filter(|name| names.is_empty() && !name.is_empty()));
    names.into_iter().map(str::to_owned).collect()
}

/// By our `--disable`, or by the Training Operator's `--enable-scheme`.
fn switched_off(container: &Value) -> Vec<Kind> {
    let (disabled, enabled) = (flag(container, &["disable"]), flag(container, &["enable-scheme"]));
    let is_off = |kind: &Kind| {
        let is_training = kind.family() == Some(Family::TRAINING);
        let family = if is_training { "training" } else { "ray" };
        let names_it = |word: &&str| word.eq_ignore_ascii_case(family) || Kind::workload_named(word) == Some(*kind);
        disabled.iter().any(names_it) || (is_training && !enabled.is_empty() && !enabled.iter().any(names_it))
    };
    Kind::ALL.into_iter().filter(|kind| kind.is_workload()).filter(is_off).collect()
}
