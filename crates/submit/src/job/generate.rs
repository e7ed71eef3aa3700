//! The job that a command becomes, before it gets its code.

use anyhow::{Context, ensure};
use model::kind::Kind;
use model::training::keys::RESTART_SCOPE;
use plan::shell::quote;
use serde_json::{Value, json};

use super::Request;
use super::attach::{START, runtime_patch};
use super::pod::{GPU, literal, tidy};
use crate::options::{FILE, Options};

const DEFAULT_RETRIES: u16 = 2;

pub fn kind_of(options: &Options) -> Kind {
    match options {
        Options { runtime: Some(_), .. } => Kind::TRAIN_JOB,
        Options { ray: true, .. } | Options { cluster: Some(_), .. } => Kind::RAY_JOB,
        _ => Kind::PYTORCH_JOB,
    }
}

pub fn job(request: &Request, command: &[String]) -> anyhow::Result<Value> {
    let (kind, mut metadata) = (kind_of(request.options), json!({}));
    let mut spec = match (&request.options.runtime, kind) {
        (Some(runtime), _) => train_job(request, runtime, command),
        (None, Kind::RAY_JOB) => ray_job(request, command)?,
        (None, _) => {
            metadata["annotations"][RESTART_SCOPE] = json!("Job");
            pytorch_job(request, command)?
        }
    };
    tidy(&mut spec);
    Ok(
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec}),
    )
}

fn is_python(command: &[String]) -> bool {
    command.first().is_some_and(|first| first == "-m" || first.ends_with(".py"))
}

/// A script or a module is started by `launcher`. Any other command runs as it is.
fn launched(launcher: &str, command: &[String]) -> Vec<String> {
    if !is_python(command) {
        return command.to_vec();
    }
    let (mode, target) = command.split_at(usize::from(command[0] == "-m"));
    let start = [launcher.to_owned()].into_iter().chain(mode.to_vec());
    match launcher {
        // Without `--`, torchrun takes a script's --n for an abbreviation of its own flags. It
        // also fills in templates, in which `$$` stands for `$`.
        "torchrun" => {
            start.chain(["--".to_owned()]).chain(target.iter().map(|it| literal(it))).collect()
        }
        _ => start.chain(target.to_vec()).collect(),
    }
}

impl Request<'_> {
    fn image(&self) -> anyhow::Result<&str> {
        self.options.image.as_deref().with_context(|| {
            format!("the job needs an image. Pass --image, or set image in {FILE}")
        })
    }

    fn nodes(&self) -> u16 {
        self.options.nodes.unwrap_or(1)
    }

    fn retries(&self) -> u16 {
        self.options.retries.unwrap_or(DEFAULT_RETRIES)
    }

    /// [`START`] puts the programs that pip has installed on the `PATH`.
    fn words(&self, launcher: &str, command: &[String]) -> impl Iterator<Item = String> {
        let has_start = self.pip.is_some() && self.options.cluster.is_none();
        START
            .into_iter()
            .filter(move |_| has_start)
            .map(str::to_owned)
            .chain(launched(launcher, command))
    }
}

fn pytorch_job(request: &Request, command: &[String]) -> anyhow::Result<Value> {
    let line = Vec::from_iter(request.words("torchrun", command).map(|it| literal(&it)));
    let (image, resources, env) =
        (request.image()?, request.resources(false), request.default_variables());
    let pod = request.pod(json!({"name": "pytorch", "image": image, "command": line, "env": env, "resources": resources}));
    let restarts = if request.retries() == 0 { "Never" } else { "OnFailure" };
    let role = |replicas: u16| json!({"replicas": replicas, "restartPolicy": restarts, "template": {"spec": pod}});
    let mut roles = json!({"Master": role(1), "Worker": (request.nodes() > 1).then(|| role(request.nodes() - 1))});
    let mut policy = json!({"backoffLimit": request.retries(), "activeDeadlineSeconds": request.options.timeout});
    [&mut roles, &mut policy].into_iter().for_each(tidy);
    // Any other command is one process on each node, and WORLD_SIZE must count that.
    let processes = is_python(command).then(|| request.gpus().max(1).to_string());
    Ok(json!({"nprocPerNode": processes, "runPolicy": policy, "pytorchReplicaSpecs": roles}))
}

fn ray_job(request: &Request, command: &[String]) -> anyhow::Result<Value> {
    let line = Vec::from_iter(request.words("python", command).map(|it| quote(&it)));
    let options = request.options;
    let mut spec = json!({"entrypoint": line.join(" "), "activeDeadlineSeconds": options.timeout});
    if let Some(cluster) = &options.cluster {
        ensure!(
            options.volume.is_empty(),
            "a running cluster has its volumes already; take volume out of {FILE}"
        );
        spec["clusterSelector"] = json!({model::ray::keys::CLUSTER: cluster});
        spec["entrypointNumGpus"] = json!(options.gpus);
        spec["entrypointNumCpus"] = json!(options.cpus.map(|cpus| cpus.as_number()));
        return Ok(spec);
    }
    let (image, resources, env) =
        (request.image()?, request.resources(true), request.default_variables());
    let template = |name| json!({"spec": request.pod(json!({"name": name, "image": image, "env": env, "resources": resources}))});
    let workers = request.nodes() - 1;
    let group = json!({"groupName": "workers", "replicas": workers, "minReplicas": workers, "maxReplicas": workers, "template": template("ray-worker")});
    let mut cluster = json!({"headGroupSpec": {"template": template("ray-head")}, "workerGroupSpecs": (workers > 0).then_some([group])});
    tidy(&mut cluster);
    spec["backoffLimit"] = json!(request.retries());
    (spec["rayClusterSpec"], spec["shutdownAfterJobFinishes"]) = (cluster, json!(true));
    Ok(spec)
}

fn train_job(request: &Request, name: &str, command: &[String]) -> Value {
    let (options, runtime) = (request.options, &request.facts.runtime);
    let is_torch = runtime["spec"]["mlPolicy"]["torch"].is_object();
    let words = launched(if is_torch { "torchrun" } else { "python" }, command);
    // The runtime has its own defaults.
    let gpus = options.gpus.map(|count| count.to_string());
    let mut requests = json!({"cpu": options.cpus, "memory": options.memory, GPU: gpus});
    let mut limits = json!({"memory": options.memory, GPU: gpus});
    [&mut requests, &mut limits].into_iter().for_each(tidy);
    let mut trainer = json!({
        "image": options.image,
        "command": Vec::from_iter(words.iter().map(|it| literal(it))),
        "env": request.default_variables(),
        "numNodes": options.nodes,
        "numProcPerNode": options.gpus.filter(|_| is_torch).map(|count| count.max(1)),
        "resourcesPerNode": {"requests": requests, "limits": limits},
    });
    tidy(&mut trainer);
    // Otherwise the runtime's own arguments would follow the command.
    trainer["args"] = json!([]);
    json!({
        "runtimeRef": {"name": name, "kind": runtime["kind"]},
        "trainer": trainer,
        "runtimePatches": [runtime_patch("heliostat.dev/defaults", runtime, request.pod(json!({"name": "node"})))],
        "activeDeadlineSeconds": options.timeout,
    })
}
