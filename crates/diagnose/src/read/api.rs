//! The fields of Kubernetes objects that several rules read. Decode them with
//! [`decode`](super::json::decode). A type that only one rule needs is in that rule's file.

use std::collections::BTreeMap;

use model::quantity::Quantity;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub type Labels<'a> = BTreeMap<&'a str, &'a str>;
/// Quantities by resource name.
pub type Amounts<'a> = BTreeMap<&'a str, Quantity>;

/// Zero for a value that is not a valid quantity.
pub fn quantity(value: &Value) -> Quantity {
    Quantity::deserialize(value).unwrap_or_default()
}

/// For `deserialize_with`: reads each entry with [`quantity`].
pub fn amounts<'de, D: Deserializer<'de>>(input: D) -> Result<Amounts<'de>, D::Error> {
    let written = BTreeMap::<&str, Value>::deserialize(input)?;
    Ok(written.into_iter().map(|(name, amount)| (name, quantity(&amount))).collect())
}

/// Adds `more` to `total`, resource by resource.
pub fn add_amounts<'a>(mut total: Amounts<'a>, more: Amounts<'a>) -> Amounts<'a> {
    for (name, amount) in more {
        let add = |sum: &mut Quantity| *sum = [*sum, amount].into_iter().sum();
        total.entry(name).and_modify(add).or_insert(amount);
    }
    total
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct List<T: Default> {
    pub metadata: ListMeta,
    pub items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ListMeta {
    /// Not empty if the list has another page.
    pub r#continue: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Object<'a, Spec: Default, Status: Default = Ignored> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    pub spec: Spec,
    pub status: Status,
}

/// Stands for a spec or a status that is not read.
pub type Ignored = serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub resource_version: &'a str,
    pub labels: Labels<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event<'a> {
    pub metadata: Metadata<'a>,
    pub reason: &'a str,
    pub message: &'a str,
}

/// A status of which only the conditions are read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Conditions<'a> {
    #[serde(borrow)]
    pub conditions: Vec<Condition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition<'a> {
    pub r#type: &'a str,
    pub status: &'a str,
    pub message: &'a str,
}

/// The fields of a pod that the cached [`model::view::Pod`] lacks.
pub type PodDetails<'a> = Object<'a, PodSpec<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec<'a> {
    pub containers: Vec<Container<'a>>,
    pub init_containers: Vec<Container<'a>>,
    /// Pod-level resources.
    pub resources: Resources<'a>,
    #[serde(deserialize_with = "amounts")]
    pub overhead: Amounts<'a>,
    pub node_selector: Labels<'a>,
    pub affinity: Affinity<'a>,
    pub tolerations: Vec<Toleration<'a>>,
    pub dns_policy: &'a str,
    pub host_network: bool,
    pub priority_class_name: Option<&'a str>,
    pub active_deadline_seconds: Option<i64>,
    pub volumes: Vec<Volume>,
}

/// The pod's peak requests or limits, whichever `read` returns, plus its overhead. Pod-level
/// resources override the containers' total.
pub fn pod_total<'a>(spec: &PodSpec<'a>, read: fn(&Resources<'a>) -> Amounts<'a>) -> Amounts<'a> {
    let (mut sidecars, mut peaks) = (Amounts::new(), Vec::new());
    for init in &spec.init_containers {
        let running = add_amounts(sidecars.clone(), read(&init.resources));
        if init.restart_policy == "Always" { sidecars = running } else { peaks.extend(running) }
    }
    let containers = spec.containers.iter().map(|container| read(&container.resources));
    let mut total = containers.fold(sidecars, add_amounts);
    for (name, peak) in peaks {
        let largest = total.entry(name).or_insert(peak);
        if peak > *largest {
            *largest = peak;
        }
    }
    total.extend(read(&spec.resources));
    add_amounts(total, spec.overhead.clone())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container<'a> {
    pub name: &'a str,
    pub restart_policy: &'a str,
    pub resources: Resources<'a>,
}

/// Quantities stay as they were written, so that a finding can quote them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources<'a> {
    #[serde(borrow)]
    pub limits: BTreeMap<&'a str, Value>,
    pub requests: BTreeMap<&'a str, Value>,
}

impl<'a> Resources<'a> {
    pub fn parsed_limits(&self) -> Amounts<'a> {
        self.limits.iter().map(|(name, amount)| (*name, quantity(amount))).collect()
    }

    /// A missing request defaults to the limit, as in the API server.
    pub fn effective_requests(&self) -> Amounts<'a> {
        let written = self.limits.iter().chain(&self.requests);
        written.map(|(name, amount)| (*name, quantity(amount))).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub empty_dir: EmptyDir,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EmptyDir {
    pub size_limit: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Toleration<'a> {
    pub key: &'a str,
    pub operator: &'a str,
    pub value: &'a str,
    pub effect: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity<'a> {
    #[serde(borrow)]
    pub node_affinity: NodeAffinity<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: NodeSelector<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector<'a> {
    #[serde(borrow)]
    pub node_selector_terms: Vec<Selector<'a>>,
}

/// A label selector, or a term of a node affinity, whose `matchFields` are ignored.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector<'a> {
    #[serde(borrow)]
    pub match_labels: Labels<'a>,
    pub match_expressions: Vec<Requirement<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requirement<'a> {
    pub key: &'a str,
    pub operator: &'a str,
    pub values: Vec<&'a str>,
}

impl Selector<'_> {
    /// `label` looks a label's value up by its key.
    pub fn matches<'l>(&self, label: impl Fn(&str) -> Option<&'l str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|it| it.matches(label(it.key)))
    }
}

impl Requirement<'_> {
    /// An unknown operator matches everything.
    fn matches(&self, label: Option<&str>) -> bool {
        let is_listed = label.is_some_and(|label| self.values.contains(&label));
        let number = |text: &str| text.parse::<i64>().ok();
        let numbers = label.and_then(number).zip(self.values.first().copied().and_then(number));
        match self.operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => label.is_some(),
            "DoesNotExist" => label.is_none(),
            "Gt" => numbers.is_some_and(|(label, bound)| label > bound),
            "Lt" => numbers.is_some_and(|(label, bound)| label < bound),
            _ => true,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec<'a> {
    pub r#type: &'a str,
    pub ports: Vec<ServicePort>,
    pub allocate_load_balancer_node_ports: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServicePort {
    pub port: i64,
}
