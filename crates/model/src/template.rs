//! Users' pod and Service templates.
//!
//! Only the fields that Heliostat reads or edits are typed. All other fields are kept in `rest`,
//! so a field newer than this build reaches the API server unchanged.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::StringMap;
use crate::quantity::Quantity;

pub type Rest = Map<String, Value>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    pub metadata: TemplateMeta,
    pub spec: PodSpec,
}

/// Omits the namespace and the owner, which always come from the workload.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TemplateMeta {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: StringMap,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: StringMap,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub init_containers: Vec<Container>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Volume>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub restart_policy: String,
    #[serde(flatten)]
    pub rest: Rest,
}

impl PodSpec {
    /// The container that runs the workload. Validation ensures that there is one.
    pub fn main(&self) -> &Container {
        static NONE: LazyLock<Container> = LazyLock::new(Container::default);
        self.containers.first().unwrap_or(&NONE)
    }

    pub fn main_mut(&mut self) -> &mut Container {
        if self.containers.is_empty() {
            self.containers.push(Container::default());
        }
        &mut self.containers[0]
    }

    /// Mounts a volume in the main container, unless the path is taken. A volume of that name is
    /// reused.
    pub fn mount_if_free(&mut self, name: &str, path: &str, source: Rest) {
        if self.main().mount_at(path).is_none() {
            self.main_mut().mount(name, path, Value::Null);
            self.add_volume(name, source.into());
        }
    }

    pub fn has_host_network(&self) -> bool {
        self.rest.get("hostNetwork").is_some_and(|it| *it == true)
    }

    /// Whether any container mounts the volume of this name.
    pub fn mounts(&self, volume: &str) -> bool {
        let containers = self.init_containers.iter().chain(&self.containers);
        containers.flat_map(|container| &container.volume_mounts).any(|mount| mount.name == volume)
    }

    /// Does nothing if the pod already has a volume of that name.
    pub fn add_volume(&mut self, name: &str, source: Value) {
        if !self.volumes.iter().any(|volume| volume.name == name) {
            self.volumes.push(Volume { name: name.to_owned(), source: rest_of(source) });
        }
    }

    /// The sum of the containers' requests. A limit counts where there is no request.
    pub fn demand(&self, is_counted: impl Fn(&str) -> bool) -> Quantity {
        let asked = self.containers.iter().flat_map(|container| {
            let Resources { requests, limits, .. } = &container.resources;
            requests.iter().chain(limits.iter().filter(|(name, _)| !requests.contains_key(*name)))
        });
        asked.filter(|(name, _)| is_counted(name)).map(|(_, quantity)| *quantity).sum()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<ContainerPort>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<VolumeMount>,
    pub resources: Resources,
    #[serde(flatten)]
    pub rest: Rest,
}

impl Container {
    /// The last variable of this name, which is the one that takes effect.
    pub fn env(&self, name: &str) -> Option<&EnvVar> {
        self.env.iter().rfind(|var| var.name == name)
    }

    /// Replaces an existing variable in place, so that later `$(NAME)` references still resolve.
    pub fn set_env(&mut self, new: EnvVar) {
        match self.env.iter_mut().rfind(|var| var.name == new.name) {
            Some(old) => *old = new,
            None => self.env.push(new),
        }
    }

    pub fn default_env(&mut self, new: EnvVar) {
        if self.env(&new.name).is_none() {
            self.env.push(new);
        }
    }

    /// Does nothing if `path` is already mounted. `options` are further fields, such as `readOnly`.
    pub fn mount(&mut self, volume: &str, path: &str, options: Value) {
        if self.mount_at(path).is_none() {
            self.volume_mounts.push(VolumeMount {
                name: volume.to_owned(),
                mount_path: path.to_owned(),
                rest: rest_of(options),
            });
        }
    }

    pub fn mount_at(&self, path: &str) -> Option<&VolumeMount> {
        self.volume_mounts.iter().find(|mount| mount.mount_path.trim_end_matches('/') == path)
    }

    pub fn port_named(&self, name: &str) -> Option<i32> {
        self.ports.iter().find(|port| port.name == name).map(|port| port.container_port)
    }

    /// A new container with this container's image, pull policy and security context.
    pub fn companion(&self, name: &str, resources: Resources) -> Container {
        let rest = pick(&self.rest, &["imagePullPolicy", "securityContext"]);
        Container {
            name: name.to_owned(),
            image: self.image.clone(),
            resources,
            rest,
            ..Container::default()
        }
    }
}

/// The fields of a JSON object.
pub fn rest_of(object: Value) -> Rest {
    if let Value::Object(fields) = object { fields } else { Rest::new() }
}

/// Copies the named fields from `rest`.
pub fn pick(rest: &Rest, fields: &[&str]) -> Rest {
    rest.iter()
        .filter(|(name, _)| fields.contains(&name.as_str()))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVar {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(flatten)]
    pub rest: Rest,
}

impl EnvVar {
    pub fn new(name: &str, value: impl Into<String>) -> EnvVar {
        EnvVar { name: name.to_owned(), value: value.into(), rest: Rest::new() }
    }

    /// A variable whose value comes from a field of the pod, through the downward API.
    pub fn from_field(name: &str, path: &str) -> EnvVar {
        EnvVar::from_source(name, json!({"fieldRef": {"fieldPath": path}}))
    }

    pub fn from_source(name: &str, source: Value) -> EnvVar {
        EnvVar {
            name: name.to_owned(),
            value: String::new(),
            rest: rest_of(json!({"valueFrom": source})),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub container_port: i32,
    #[serde(skip_serializing_if = "Protocol::is_tcp")]
    pub protocol: Protocol,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    #[serde(alias = "")]
    Tcp,
    #[serde(untagged)]
    Other(String),
}

impl Protocol {
    pub fn is_tcp(&self) -> bool {
        *self == Protocol::Tcp
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
    #[serde(flatten)]
    pub rest: Rest,
}

impl Resources {
    /// Each pair is millicores and mebibytes.
    pub fn of(requests: (i64, i64), limits: (i64, i64)) -> Resources {
        let list = |(cpu, memory)| {
            [
                ("cpu".to_owned(), Quantity::millis(cpu)),
                ("memory".to_owned(), Quantity::mebibytes(memory)),
            ]
            .into()
        };
        Resources { requests: list(requests), limits: list(limits), rest: Rest::new() }
    }

    /// For an init container. With these amounts, it changes neither its pod's QoS class nor what
    /// the pod requests.
    pub fn without_devices(&self) -> Resources {
        let mut own = Resources { rest: Rest::new(), ..self.clone() };
        for list in [&mut own.requests, &mut own.limits] {
            list.retain(|name, _| ["cpu", "memory", "ephemeral-storage"].contains(&&**name));
        }
        own
    }

    pub fn limit(&self, name: &str) -> Option<Quantity> {
        self.limits.get(name).copied().filter(|limit| !limit.is_zero())
    }

    pub fn limit_or_request(&self, name: &str) -> Option<Quantity> {
        self.limit(name).or(self.requests.get(name).copied().filter(|request| !request.is_zero()))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeMount {
    pub name: String,
    pub mount_path: String,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub name: String,
    #[serde(flatten)]
    pub source: Rest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceTemplate {
    pub metadata: TemplateMeta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub r#type: String,
    #[serde(rename = "clusterIP", skip_serializing_if = "String::is_empty")]
    pub cluster_ip: String,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub publish_not_ready_addresses: bool,
    pub selector: StringMap,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<ServicePort>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub port: i32,
    #[serde(skip_serializing_if = "Protocol::is_tcp")]
    pub protocol: Protocol,
    /// A number or a container port's name.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub target_port: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<String>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_newer_than_this_build_survive_at_every_level() {
        let written = json!({"metadata": {}, "spec": {
            "future": {"a": 1},
            "containers": [{
                "name": "ray", "future": true, "resources": {"future": [1]},
                "env": [{"name": "A", "valueFrom": {"futureRef": {}}}],
                "ports": [{"containerPort": 1, "protocol": "QUIC", "future": 2}],
                "volumeMounts": [{"name": "v", "mountPath": "/v", "future": 3}],
            }],
            "volumes": [{"name": "v", "futureSource": {}}],
        }});
        assert_eq!(json!(PodTemplate::deserialize(&written).unwrap()), written);
    }
}
