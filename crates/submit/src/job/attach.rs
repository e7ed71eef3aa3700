//! Gives a job of any kind its folder, variables and volumes.

use std::path::Path;

use anyhow::{anyhow, ensure};
use model::ray::job::SUBMITTER_CONTAINER;
use model::training::frameworks;
use serde_json::{Map, Value, json};

use super::Request;
use super::pod::{literal, merge, tidy};

/// These paths are also in `unpack.py`.
const ROOT: &str = "/heliostat";
const CODE: &str = "/heliostat/code";
const PACKAGES: &str = "/heliostat/packages";
pub const START: [&str; 2] = ["sh", "/heliostat/start"];
const PACKED: &str = "/heliostat-packed";
const PYTHON: &str = r#""$(command -v python3 || command -v python || echo python3)""#;
const NAME: &str = "heliostat-code";
const PACKED_VOLUME: &str = "heliostat-packed";

pub fn attach(request: &Request, job: &mut Value) -> anyhow::Result<()> {
    let is_train_job = job["kind"] == "TrainJob";
    let spec = &mut job["spec"];
    if is_train_job {
        return to_train_job(request, spec);
    }
    if spec["clusterSelector"].as_object().is_some_and(|selector| !selector.is_empty()) {
        return to_submitter(request, spec);
    }
    let mut pods = Vec::new();
    find_pods(spec, &mut pods);
    pods.into_iter().for_each(|pod| to_pod(request, pod));
    Ok(())
}

/// A submitter only talks to Ray.
fn find_pods<'a>(value: &'a mut Value, pods: &mut Vec<&'a mut Value>) {
    if value["containers"].get(0).is_some_and(Value::is_object) {
        return pods.push(value);
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| find_pods(item, pods)),
        Value::Object(fields) => {
            let others = fields.iter_mut().filter(|(name, _)| *name != "submitterPodTemplate");
            others.for_each(|(_, field)| find_pods(field, pods));
        }
        _ => {}
    }
}

impl Request<'_> {
    fn unpack_arguments(&self) -> Vec<String> {
        let pip = self.pip.map(|file| file.to_string_lossy().into_owned());
        [self.code.digest.clone()].into_iter().chain(pip).collect()
    }

    /// The volumes, and their mounts in the main container.
    fn volumes(&self) -> (Vec<Value>, Vec<Value>) {
        let sources = Vec::from_iter(
            self.code.names().into_iter().map(|name| json!({"secret": {"name": name}})),
        );
        let mut volumes = vec![
            json!({"name": NAME, "emptyDir": {}}),
            json!({"name": PACKED_VOLUME, "projected": {"sources": sources}}),
        ];
        let mut mounts = vec![json!({"name": NAME, "mountPath": ROOT})];
        for volume in &self.options.volume {
            // A pod that names one claim in two volumes never starts.
            let name = format!("claim-{}", model::names::suffix(&[&volume.claim]));
            volumes
                .push(json!({"name": name, "persistentVolumeClaim": {"claimName": volume.claim}}));
            mounts.push(
                json!({"name": name, "mountPath": volume.path, "readOnly": volume.is_read_only}),
            );
        }
        (volumes, mounts)
    }
}

fn packed_mount() -> Value {
    json!({"name": PACKED_VOLUME, "mountPath": PACKED, "readOnly": true})
}

/// An init container unpacks the code, so the main container's command stays as it is.
fn to_pod(request: &Request, pod: &mut Value) {
    let is_main = |container: &Value| {
        frameworks::ALL
            .into_iter()
            .filter_map(|it| it.endpoint)
            .any(|it| container["name"] == it.container)
    };
    let index = pod["containers"].as_array().and_then(|all| all.iter().position(is_main));
    let (main, (volumes, mounts)) = (&mut pod["containers"][index.unwrap_or(0)], request.volumes());
    merge(&mut main["env"], "name", request.variables());
    merge(&mut main["volumeMounts"], "mountPath", mounts);
    let secrets = request.options.secret.iter().filter(|_| request.facts.secret_keys.is_empty());
    merge(
        &mut main["envFrom"],
        "secretRef",
        secrets.map(|name| json!({"secretRef": {"name": name}})),
    );

    // With the same requests, it adds nothing to the pod's.
    let shared = [
        "image",
        "imagePullPolicy",
        "env",
        "envFrom",
        "volumeMounts",
        "resources",
        "securityContext",
    ];
    let mut unpack = Value::from_iter(shared.map(|field| (field, main[field].clone())));
    let script = format!(r#"exec {PYTHON} {PACKED}/unpack.py "$@""#);
    let arguments = request.unpack_arguments().into_iter().map(|it| literal(&it));
    unpack["name"] = json!(NAME);
    unpack["command"] =
        ["sh", "-c", &script, "sh"].map(str::to_owned).into_iter().chain(arguments).collect();
    merge(&mut unpack["volumeMounts"], "mountPath", [packed_mount()]);

    main["workingDir"] = json!(CODE);
    merge(
        &mut main["env"],
        "name",
        request.pip.map(|_| json!({"name": "PYTHONPATH", "value": PACKAGES})),
    );
    [main, &mut unpack].into_iter().for_each(tidy);
    // The user's own init containers may need the code too.
    let others =
        pod["initContainers"].as_array().into_iter().flatten().filter(|it| it["name"] != NAME);
    pod["initContainers"] = [unpack].into_iter().chain(others.cloned()).collect();
    merge(&mut pod["volumes"], "name", volumes);
}

/// A running cluster cannot mount anything more, so the submitter sends Ray the folder.
fn to_submitter(request: &Request, spec: &mut Value) -> anyhow::Result<()> {
    let mode = spec["submissionMode"].as_str().unwrap_or("K8sJobMode");
    ensure!(
        mode == "K8sJobMode",
        "only a submitter can send the folder to a running cluster; remove submissionMode"
    );
    for (name, value) in &request.options.env {
        crate::facts::check_for_ray(name, value.as_bytes())?;
    }
    let mut environment = match spec["runtimeEnvYAML"].as_str() {
        Some(yaml) => text::yaml::mapping(yaml)
            .map_err(|cause| anyhow!("cannot read runtimeEnvYAML: {cause}"))?,
        None => Map::new(),
    };
    environment.insert("working_dir".to_owned(), json!(CODE));
    environment
        .extend(request.pip.map(|file| ("pip".to_owned(), json!(Path::new(CODE).join(file)))));
    // The submitter puts in its own variables' values, so that a Secret's are not in the manifest.
    let names =
        request.variables().into_iter().filter_map(|it| Some(it["name"].as_str()?.to_owned()));
    let mut variables =
        environment.get("env_vars").and_then(Value::as_object).cloned().unwrap_or_default();
    variables.extend(
        names
            .chain(["PYTHONUNBUFFERED".to_owned()])
            .map(|name| (name.clone(), json!(format!("$({name})")))),
    );
    environment.insert("env_vars".to_owned(), variables.into());
    spec["runtimeEnvYAML"] = json!(Value::from(environment).to_string());

    if !spec["submitterPodTemplate"]["spec"]["containers"][0].is_object() {
        let head = &request.facts.head["spec"];
        let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
        let mut container = json!({"name": SUBMITTER_CONTAINER, "resources": resources});
        let mut pod = json!({"restartPolicy": "Never", "imagePullSecrets": head["imagePullSecrets"], "securityContext": head["securityContext"]});
        for field in ["image", "imagePullPolicy", "securityContext"] {
            container[field] = head["containers"][0][field].clone();
        }
        pod["containers"] = json!([container]);
        tidy(&mut pod);
        spec["submitterPodTemplate"] = json!({"spec": pod});
    }
    let pod = &mut spec["submitterPodTemplate"]["spec"];
    // The folder has been filtered already, and .heliostatignore may have overruled .gitignore.
    merge(
        &mut pod["containers"][0]["env"],
        "name",
        [json!({"name": "RAY_RUNTIME_ENV_IGNORE_GITIGNORE", "value": "1"})],
    );
    to_pod(&Request { pip: None, ..*request }, pod);
    Ok(())
}

/// A TrainJob cannot add a container to its runtime, so its command unpacks the code first.
fn to_train_job(request: &Request, spec: &mut Value) -> anyhow::Result<()> {
    let runtime = &request.facts.runtime;
    let is_launched = ["mpi", "flux"].iter().any(|it| runtime["spec"]["mlPolicy"][it].is_object());
    ensure!(
        !is_launched,
        "the workers of an MPI or Flux runtime cannot get the folder; use an MPIJob with -f"
    );
    let own = spec["trainer"]["command"].as_array().cloned().unwrap_or_default();
    ensure!(
        !own.is_empty(),
        "a TrainJob needs spec.trainer.command, before which the folder is unpacked"
    );
    let arguments =
        request.unpack_arguments().into_iter().map(|it| literal(&plan::shell::quote(&it)));
    let script = format!(
        r#"{PYTHON} {PACKED}/unpack.py {} && exec {} "$@""#,
        Vec::from_iter(arguments).join(" "),
        START.join(" ")
    );
    spec["trainer"]["command"] =
        ["sh", "-c", &script, "sh"].map(Value::from).into_iter().chain(own).collect();
    merge(&mut spec["trainer"]["env"], "name", request.variables());

    let (volumes, mut mounts) = request.volumes();
    mounts.push(packed_mount());
    let mut pod = json!({"containers": [{"name": "node", "volumeMounts": mounts}]});
    merge(&mut pod["volumes"], "name", volumes);
    merge(
        &mut spec["runtimePatches"],
        "manager",
        [runtime_patch("heliostat.dev/code", runtime, pod)],
    );
    Ok(())
}

/// Patches the pod of the runtime's trainer.
pub fn runtime_patch(manager: &str, runtime: &Value, pod: Value) -> Value {
    let mut jobs =
        runtime["spec"]["template"]["spec"]["replicatedJobs"].as_array().into_iter().flatten();
    let step = |job: &Value| {
        job["template"]["metadata"]["labels"]["trainer.kubeflow.org/trainjob-ancestor-step"].clone()
    };
    let name = jobs.find(|job| step(job) == "trainer").and_then(|job| job["name"].as_str());
    let job =
        json!({"name": name.unwrap_or("node"), "template": {"spec": {"template": {"spec": pod}}}});
    json!({"manager": manager, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}}})
}
