//! The pieces of a pod.

use model::quantity::Quantity;
use serde_json::{Value, json};

use super::Request;

pub const GPU: &str = "nvidia.com/gpu";
/// The user of Ray's images, and the first user in most others.
const NON_ROOT: u32 = 1000;

/// Keeps the kubelet from expanding `$(NAME)` and from halving `$$`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// Adds items to a list, each in place of any item that has the same `key`.
pub fn merge(list: &mut Value, key: &str, items: impl IntoIterator<Item = Value>) {
    let mut all = list.as_array().cloned().unwrap_or_default();
    for item in items {
        all.retain(|old| old[key] != item[key]);
        all.push(item);
    }
    *list = all.into();
}

/// Drops the nulls and the empty lists that optional fields have left.
pub fn tidy(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
}

impl Request<'_> {
    pub(super) fn gpus(&self) -> u8 {
        self.options.gpus.unwrap_or_default()
    }

    /// There is no CPU limit, since throttling slows every rank that waits for the throttled one.
    /// Ray sizes its object store by the memory limit, so its pods always have one.
    pub(super) fn resources(&self, is_ray: bool) -> Value {
        let (options, gpus) = (self.options, i64::from(self.gpus()));
        let cpus = options.cpus.unwrap_or(Quantity::millis(1000 * (2 * gpus).max(1)));
        let gibibytes = (8 * gpus).max(if is_ray { 4 } else { 2 });
        let memory = options.memory.unwrap_or(Quantity::mebibytes(gibibytes << 10));
        let mut limits = json!({"memory": (is_ray || options.memory.is_some()).then_some(memory), GPU: (gpus > 0).then(|| gpus.to_string())});
        tidy(&mut limits);
        let mut resources = json!({"requests": {"cpu": cpus, "memory": memory}, "limits": Some(limits).filter(|it| *it != json!({}))});
        tidy(&mut resources);
        resources
    }

    /// The variables of `--env`, and those of `--secret` where its keys are known.
    pub(super) fn variables(&self) -> Vec<Value> {
        let secret = |(name, key): &(String, String)| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": name, "key": key}}});
        let plain =
            |(name, value): &(String, String)| json!({"name": name, "value": literal(value)});
        self.facts
            .secret_keys
            .iter()
            .map(secret)
            .chain(self.options.env.iter().map(plain))
            .collect()
    }

    pub(super) fn default_variables(&self) -> Vec<Value> {
        // The image may have no such user, and PyTorch asks for its name.
        let of_user = [("HOME", "/tmp"), ("USER", "heliostat")]
            .into_iter()
            .filter(|_| self.facts.is_restricted);
        let all = [("PYTHONUNBUFFERED", "1")].into_iter().chain(of_user);
        all.map(|(name, value)| json!({"name": name, "value": value})).collect()
    }

    /// A pod with one container, and the volumes that any job wants. `container` has its name.
    pub(super) fn pod(&self, mut container: Value) -> Value {
        // A container's own /dev/shm has 64 MiB, which is too little for NCCL and data loaders.
        let volumes = json!([{"name": "shared-memory", "emptyDir": {"medium": "Memory"}}, {"name": "tmp", "emptyDir": {}}]);
        container["volumeMounts"] = json!([{"name": "shared-memory", "mountPath": "/dev/shm"}, {"name": "tmp", "mountPath": "/tmp"}]);
        let tolerations = json!([{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]);
        let mut pod =
            json!({"volumes": volumes, "tolerations": (self.gpus() > 0).then_some(tolerations)});
        if self.facts.is_restricted {
            container["securityContext"] =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
            pod["securityContext"] = json!({"runAsNonRoot": true, "runAsUser": NON_ROOT, "seccompProfile": {"type": "RuntimeDefault"}});
        }
        pod["containers"] = json!([container]);
        tidy(&mut pod);
        pod
    }
}
