//! Recognises an operator's Deployment.

use std::fmt;

use model::condition::Truth;
use model::kind::{Family, Kind};
use model::meta::Meta;
use model::template::{Container, PodSpec, Resources};
use model::view::Phase;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Deployment, OperatorPod};
use crate::Subject;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Product {
    Heliostat,
    KubeRay,
    TrainingOperator,
    JobSet,
    Trainer,
    MpiOperator,
}

/// A summary of an operator's Deployment. It omits every field that could hold a secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operator {
    pub product: Product,
    pub namespace: String,
    pub name: String,
    pub replicas: i64,
    pub available: i64,
    /// The label selector of its pods.
    pub selector: String,
    pub account: String,
    /// The namespaces that it watches. Empty means all.
    pub watched: Vec<String>,
    #[serde(flatten)]
    pub kinds: KindFlags,
    /// Whether it reconciles even while an upstream operator is running.
    #[serde(default)]
    pub ignores_upstream: bool,
    /// Whether its pods have the label by which Heliostat detects upstream operators.
    #[serde(default)]
    pub is_labelled: bool,
    pub container: OperatorContainer,
    /// The message of the Deployment's `ReplicaFailure` condition.
    pub refusal: Option<String>,
}

/// The flags that disable kinds, as the user wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct KindFlags {
    /// Heliostat's `--disable`.
    #[serde(rename = "switched_off")]
    pub disable: Vec<String>,
    /// The Training Operator's `--enable-scheme`. Empty means all training kinds.
    pub enable_scheme: Vec<String>,
}

impl KindFlags {
    pub fn allow(&self, kind: Kind) -> bool {
        let is_in = |words: &[String]| words.iter().any(|word| kind.is_selected_by(word));
        let needs_scheme =
            kind.family() == Some(Family::TRAINING) && !self.enable_scheme.is_empty();
        !is_in(&self.disable) && (!needs_scheme || is_in(&self.enable_scheme))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorContainer {
    pub name: String,
    pub resources: Resources,
    pub liveness_probe: Probe,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    pub initial_delay_seconds: i64,
}

impl Product {
    pub const UPSTREAM: [Product; 5] = [
        Product::KubeRay,
        Product::TrainingOperator,
        Product::JobSet,
        Product::Trainer,
        Product::MpiOperator,
    ];

    /// The label that the product's chart and manifests put on its pods.
    pub fn pod_label(self) -> (&'static str, &'static str) {
        match self {
            Product::Heliostat => ("app.kubernetes.io/name", "heliostat"),
            Product::KubeRay => ("app.kubernetes.io/component", "kuberay-operator"),
            Product::TrainingOperator => ("control-plane", "kubeflow-training-operator"),
            Product::JobSet => ("app.kubernetes.io/name", "jobset"),
            Product::Trainer => ("app.kubernetes.io/name", "trainer"),
            Product::MpiOperator => ("app.kubernetes.io/name", "mpi-operator"),
        }
    }

    pub fn lease(self) -> &'static str {
        match self {
            Product::Heliostat => "heliostat-leader",
            Product::KubeRay => "ray-operator-leader",
            Product::TrainingOperator => "1ca428e5.training-operator.kubeflow.org",
            Product::JobSet => "6d4f6a47.jobset.x-k8s.io",
            Product::Trainer => "trainer.kubeflow.org",
            Product::MpiOperator => "mpi-operator",
        }
    }

    /// Identifies the product by image or, in case a mirror renamed the image, by container name.
    fn of(container: &Container) -> Option<Product> {
        let repository = container.image.split('@').next()?;
        let is = |image: &str, name: &str| repository.contains(image) || container.name == name;
        let product = [
            (Product::Heliostat, is("/heliostat:", "heliostat")),
            (Product::KubeRay, is("kuberay/operator", "kuberay-operator")),
            (Product::TrainingOperator, is("/training-operator", "training-operator")),
            (Product::JobSet, repository.contains("/jobset:") || repository.ends_with("/jobset")),
            (Product::Trainer, repository.contains("/trainer-controller-manager")),
            (Product::MpiOperator, is("/mpi-operator:", "mpi-operator")),
        ];
        let product = product.into_iter().find(|(_, is_it)| *is_it)?.0;
        // Only Heliostat has subcommands. This detects its image in an upstream operator's
        // Deployment.
        Some(if container.args.first().is_some_and(|first| first == "operator") {
            Product::Heliostat
        } else {
            product
        })
    }

    pub fn knows(self, kind: Kind) -> bool {
        match self {
            Product::Heliostat => true,
            Product::KubeRay => kind.family() == Some(Family::RAY),
            Product::TrainingOperator => kind.family() == Some(Family::TRAINING),
            Product::JobSet => kind.family() == Some(Family::JOB_SET),
            Product::Trainer => kind.family() == Some(Family::TRAINER),
            Product::MpiOperator => kind.family() == Some(Family::MPI),
        }
    }

    /// Whether every release of the product requires this kind's CRD.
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
            Product::JobSet => "JobSet's controller",
            Product::Trainer => "Kubeflow Trainer",
            Product::MpiOperator => "the MPI Operator",
        })
    }
}

impl Operator {
    pub fn of(Deployment { metadata, spec, status }: &Deployment) -> Option<Operator> {
        let labels = spec.selector.match_labels.as_ref()?.iter();
        let refusal = status
            .conditions
            .iter()
            .find(|it| it.r#type == "ReplicaFailure" && it.status == Truth::True);
        let operator = Operator::running(metadata, &spec.template.spec)?;
        let (key, value) = operator.product.pod_label();
        Some(Operator {
            is_labelled: spec.template.metadata.labels.get(key).is_some_and(|label| label == value),
            replicas: spec.replicas.unwrap_or(1),
            available: status.available_replicas,
            selector: labels
                .map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join(","),
            refusal: refusal.map(|condition| condition.message.clone()),
            ..operator
        })
    }

    /// `None` if the pod has terminated or is not an operator's.
    pub fn of_pod(pod: &OperatorPod) -> Option<Operator> {
        let has_ended = matches!(pod.status.phase, Phase::Succeeded | Phase::Failed);
        Operator::running(&pod.metadata, &pod.spec).filter(|_| !has_ended)
    }

    fn running(metadata: &Meta, pod: &PodSpec) -> Option<Operator> {
        // Search all containers, because a service mesh may have injected its proxy first.
        let (product, container) =
            pod.containers.iter().find_map(|it| Some((Product::of(it)?, it)))?;
        let account =
            pod.rest.get("serviceAccountName").and_then(Value::as_str).unwrap_or("default");
        let is_override =
            |arg: &String| arg.trim_end_matches("=true").ends_with("-ignore-upstream-operators");
        let probe =
            container.rest.get("livenessProbe").and_then(|probe| Probe::deserialize(probe).ok());
        Some(Operator {
            product,
            namespace: metadata.namespace.to_string(),
            name: metadata.name.clone(),
            replicas: 1,
            available: 0,
            selector: String::new(),
            account: format!("system:serviceaccount:{}:{account}", metadata.namespace),
            watched: watched(container),
            kinds: KindFlags {
                disable: flag(container, &["disable"]),
                enable_scheme: flag(container, &["enable-scheme"]),
            },
            ignores_upstream: container.args.iter().any(is_override),
            is_labelled: true,
            container: OperatorContainer {
                name: container.name.clone(),
                resources: container.resources.clone(),
                liveness_probe: probe.unwrap_or_default(),
            },
            refusal: None,
        })
    }

    pub fn serves(&self, kind: Kind) -> bool {
        self.product.knows(kind) && self.kinds.allow(kind)
    }

    pub fn watches(&self, namespace: &str) -> bool {
        self.replicas > 0 && self.covers(namespace)
    }

    /// Whether the operator is configured to watch the namespace, even if it is scaled to zero.
    pub(super) fn covers(&self, namespace: &str) -> bool {
        self.watched.is_empty() || self.watched.iter().any(|watched| watched == namespace)
    }

    /// Whether this is a Heliostat that will certainly detect the upstream operator `other`, and
    /// leave the workloads to it. A namespaced Heliostat may be unable to see pods in other
    /// namespaces.
    pub(super) fn will_defer_to(&self, other: &Operator) -> bool {
        let is_upstream = self.product == Product::Heliostat && other.product != Product::Heliostat;
        is_upstream && !self.ignores_upstream && other.is_labelled && self.covers(&other.namespace)
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::new("Deployment", &self.namespace, &self.name)
    }

    pub(super) fn kubectl(&self, arguments: impl AsRef<str>) -> String {
        format!("\nkubectl -n {} {}", self.namespace, arguments.as_ref())
    }
}

/// The comma-separated values of every occurrence of these flags. Accepts one or two dashes, and
/// both `flag=value` and `flag value`.
fn flag(container: &Container, names: &[&str]) -> Vec<String> {
    let words: Vec<&str> = container
        .command
        .iter()
        .chain(&container.args)
        .flat_map(|arg| arg.splitn(2, '='))
        .collect();
    let uses = words.windows(2).filter(|pair| {
        pair[0].starts_with('-') && names.contains(&pair[0].trim_start_matches('-'))
    });
    uses.flat_map(|pair| pair[1].split(','))
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

fn watched(container: &Container) -> Vec<String> {
    let mut names = flag(container, &["watch-namespace", "namespace"]);
    let variable = container.env("KUBEFLOW_NAMESPACE").map(|variable| variable.value.clone());
    names.extend(variable.filter(|name| names.is_empty() && !name.is_empty()));
    names
}
