//! The RayCluster of the operator that came with Ray 1, `cluster.ray.io/v1`.

use std::collections::BTreeMap;

use model::StringMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Number, Value, json};

use super::start::{self, Start};
use super::{Remark, shell};

type Fields = Map<String, Value>;
type Unknown = BTreeMap<String, IgnoredAny>;

#[derive(Deserialize)]
struct Cluster {
    metadata: Fields,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    head_pod_type: String,
    pod_types: Vec<PodType>,
    head_start_ray_commands: Option<Vec<String>>,
    worker_start_ray_commands: Option<Vec<String>>,
    head_service_ports: Option<Vec<Fields>>,
    idle_timeout_minutes: Option<f64>,
    upscaling_speed: Option<f64>,
    max_workers: Option<u32>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodType {
    name: String,
    min_workers: Option<u32>,
    max_workers: Option<u32>,
    ray_resources: Option<BTreeMap<String, Number>>,
    pod_config: Pod,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
struct Pod {
    metadata: Option<Fields>,
    spec: PodSpec,
}

#[derive(Deserialize)]
struct PodSpec {
    containers: Vec<Fields>,
    #[serde(flatten)]
    rest: Fields,
}

pub fn cluster(object: &Value, losses: &mut Vec<Remark>) -> Result<Value, Remark> {
    let Cluster { metadata, spec } = serde_path_to_error::deserialize(object).map_err(|error| {
        let path = if error.path().iter().next().is_some() {
            error.path().to_string()
        } else {
            "kind".to_owned()
        };
        Remark::new(path, format!("cannot be read: {}. Correct it.", error.inner()))
    })?;
    name_unknown("spec", &spec.unknown, losses);
    let mut read = |field, lines: &Option<Vec<_>>| {
        start::read(field, lines.as_deref().unwrap_or_default(), losses)
    };
    let head_start = read("spec.headStartRayCommands", &spec.head_start_ray_commands)?;
    let worker_start = read("spec.workerStartRayCommands", &spec.worker_start_ray_commands)?;

    let (mut head, mut workers) = (None, Vec::new());
    for (index, pod_type) in spec.pod_types.iter().enumerate() {
        let path = format!("spec.podTypes[{index}]");
        name_unknown(&path, &pod_type.unknown, losses);
        check_container(pod_type, &path, losses)?;
        let is_head = pod_type.name == spec.head_pod_type && head.is_none();
        if is_head {
            head = Some(group(pod_type, &head_start, &path, losses));
        }
        // The head's pod type also becomes a worker group if it asks for workers.
        if !is_head || pod_type.max_workers.or(pod_type.min_workers).is_some_and(|count| count > 0)
        {
            let group = group(pod_type, &worker_start, &path, losses);
            workers.push(with_bounds(group, pod_type, spec.max_workers, &path, losses));
        }
    }
    let mut head = head.ok_or_else(|| {
        Remark::new("spec.headPodType", "names no entry of spec.podTypes. Correct it.")
    })?;
    head["headService"] = head_service(&metadata, &spec);
    let most: u64 = workers.iter().filter_map(|group| group["maxReplicas"].as_u64()).sum();
    if spec.max_workers.is_some_and(|bound| most > bound.into()) {
        let text = format!(
            "now bounds each group, and not their sum, which can reach {most}. Lower their maxReplicas."
        );
        losses.push(Remark::new("spec.maxWorkers", text));
    }

    let spec = json!({
        "enableInTreeAutoscaling": true,
        "autoscalerOptions": autoscaler(&spec, losses),
        "headGroupSpec": head,
        "workerGroupSpecs": workers,
    });
    Ok(json!({"kind": "RayCluster", "metadata": own_metadata(metadata), "spec": spec}))
}

fn name_unknown(path: &str, unknown: &Unknown, losses: &mut Vec<Remark>) {
    let loss = |field| {
        Remark::new(format!("{path}.{field}"), "is not carried over: ray.io/v1 has no such field.")
    };
    losses.extend(unknown.keys().map(loss));
}

/// Removes the legacy operator's annotations and finalizer. Nothing would remove that finalizer
/// later.
fn own_metadata(mut metadata: Fields) -> Fields {
    let is_legacy = |key: &str| key.starts_with("kopf.zalando.org/");
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|key, _| !is_legacy(key));
    }
    if let Some(Value::Array(finalizers)) = metadata.get_mut("finalizers") {
        finalizers.retain(|name| !name.as_str().is_some_and(is_legacy));
    }
    metadata
}

fn check_container(pod_type: &PodType, path: &str, losses: &mut Vec<Remark>) -> Result<(), Remark> {
    let path = format!("{path}.podConfig.spec.containers");
    let ray = pod_type.pod_config.spec.containers.first();
    let ray =
        ray.ok_or_else(|| Remark::new(&path, "is empty. Add a container with a Ray image."))?;
    let words =
        ["command", "args"].into_iter().filter_map(|field| ray.get(field)?.as_array()).flatten();
    if !start::only_sleeps(&words.filter_map(Value::as_str).collect::<Vec<_>>()) {
        let text = "has a command that does more than sleep, which is not carried over. \
            Put what must run before Ray in the container's args.";
        losses.push(Remark::new(format!("{path}[0]"), text));
    }
    let image = ray.get("image").and_then(Value::as_str).unwrap_or_default();
    if image
        .rsplit_once(':')
        .is_some_and(|(name, tag)| name.contains("rayproject/") && tag.starts_with("1."))
    {
        losses.push(Remark::new(
            format!("{path}[0].image"),
            "is Ray 1, which Heliostat is not tested with. Use Ray 2.",
        ));
    }
    Ok(())
}

/// What the head's group and a worker group have in common.
fn group(pod_type: &PodType, start: &Start, path: &str, losses: &mut Vec<Remark>) -> Value {
    let Pod { metadata, spec } = &pod_type.pod_config;
    let mut containers = spec.containers.clone();
    if let Some(ray) = containers.first_mut() {
        ray.retain(|field, _| field != "command" && field != "args");
        ray.extend((!start.setup.is_empty()).then(|| ("args".to_owned(), json!([start.setup]))));
    }
    let mut group = json!({"template": {"spec": spec.rest}});
    group["template"]["spec"]["containers"] = json!(containers);
    for (field, value) in
        metadata.iter().flatten().filter(|(field, _)| matches!(&***field, "labels" | "annotations"))
    {
        group["template"]["metadata"][field] = value.clone();
    }

    let mut params = start.params.clone();
    let mut resources: StringMap = pod_type
        .ray_resources
        .iter()
        .flatten()
        .map(|(name, amount)| (name.clone(), amount.to_string()))
        .collect();
    params.extend(
        resources
            .remove("object_store_memory")
            .map(|bytes| ("object-store-memory".to_owned(), bytes)),
    );
    if !resources.is_empty() {
        move_resource_flags(&mut params, &mut resources, path, losses);
        group["resources"] = json!(resources);
    }
    group["rayStartParams"] = json!(params);
    group
}

/// Moves the resource flags of `ray start` into the group's resources, since a group may not set
/// both. `rayResources` overrides the flags, as it did in the legacy operator.
fn move_resource_flags(
    params: &mut StringMap,
    resources: &mut StringMap,
    path: &str,
    losses: &mut Vec<Remark>,
) {
    for (flag, name) in
        [("num-cpus", "CPU"), ("num-gpus", "GPU"), ("memory", "memory"), ("resources", "")]
    {
        let Some(value) = params.remove(flag) else { continue };
        let amounts: Result<BTreeMap<String, Number>, _> = match name {
            "" => serde_json::from_str(&shell::unquoted(&value)),
            name => value.parse().map(|amount| [(name.to_owned(), amount)].into()),
        };
        if amounts.is_err() {
            let text = format!(
                "cannot be joined with --{flag}={value}, so that flag is not carried over."
            );
            losses.push(Remark::new(format!("{path}.rayResources"), text));
        }
        for (name, amount) in amounts.unwrap_or_default() {
            resources.entry(name).or_insert(amount.to_string());
        }
    }
}

fn with_bounds(
    mut group: Value,
    pod_type: &PodType,
    of_all: Option<u32>,
    path: &str,
    losses: &mut Vec<Remark>,
) -> Value {
    let most = pod_type.max_workers.into_iter().chain(of_all).min();
    let least = pod_type.min_workers.unwrap_or_default().min(most.unwrap_or(u32::MAX));
    group["groupName"] = json!(pod_type.name);
    (group["replicas"], group["minReplicas"]) = (least.into(), least.into());
    match most {
        Some(most) => group["maxReplicas"] = most.into(),
        None => losses.push(Remark::new(
            path,
            "has no maxWorkers, so its group may grow without bound. Set maxReplicas.",
        )),
    }
    group
}

/// The head Service, with the legacy name that clients already use.
fn head_service(metadata: &Fields, spec: &Spec) -> Value {
    let usual = [("client", 10001), ("dashboard", 8265), ("ray-serve", 8000)];
    let usual = || {
        usual
            .iter()
            .map(|(name, port)| json!({"name": name, "port": port, "targetPort": port}))
            .collect()
    };
    let mut service = json!({"spec": {"ports": spec.head_service_ports.as_ref().map_or_else(usual, |ports| json!(ports))}});
    if let Some(name) = metadata.get("name").and_then(Value::as_str) {
        service["metadata"]["name"] = format!("{name}-ray-head").into();
    }
    service
}

/// The legacy defaults are written out, since those of `ray.io/v1` differ.
fn autoscaler(spec: &Spec, losses: &mut Vec<Remark>) -> Value {
    let speed = spec.upscaling_speed.unwrap_or(1.0);
    // `Conservative` is a speed of 1, and `Default` is no limit.
    let mode = if speed <= 1.0 { "Conservative" } else { "Default" };
    if speed != 1.0 {
        losses.push(Remark::new(
            "spec.upscalingSpeed",
            format!("has no equal; upscalingMode {mode} is nearest."),
        ));
    }
    json!({"idleTimeoutSeconds": (spec.idle_timeout_minutes.unwrap_or(5.0) * 60.0).round() as i64, "upscalingMode": mode})
}
