//! Rewrites a job of `kubeflow.org` as a TrainJob, with a runtime that holds its pod template.

use model::kind::Kind;
use model::template::{EnvVar, PodTemplate};
use model::trainer::{STEP, TRAINER_CONTAINER, TRAINER_STEP};
use model::training::frameworks::MpiV2;
use model::training::spec::RestartPolicy;
use model::training::{LAUNCHER, MASTER, WORKER, facts};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Remark, take};

pub const KINDS: [Kind; 4] = [Kind::PYTORCH_JOB, Kind::JAX_JOB, Kind::XGBOOST_JOB, Kind::MPI_JOB];
const INDEX: &str = "metadata.annotations['batch.kubernetes.io/job-completion-index']";
/// The port that the torch, jax and xgboost policies declare.
const PORT: &str = "29500";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Role {
    #[serde(skip)]
    path: String,
    replicas: Option<i32>,
    restart_policy: Option<RestartPolicy>,
    template: PodTemplate,
}

/// Takes the fields that it carries over out of `spec`, so that what is left can be reported.
struct Conversion<'a> {
    kind: Kind,
    name: String,
    spec: Value,
    losses: &'a mut Vec<Remark>,
}

/// The runtime and the TrainJob.
pub fn convert(kind: Kind, mut job: Value, losses: &mut Vec<Remark>) -> Result<[Value; 2], Remark> {
    let name = job["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    if name.is_empty() {
        return Err(Remark::new("metadata.name", "is missing, and the runtime needs it. Add it."));
    }
    let is_ssh = job["apiVersion"] == "kubeflow.org/v2beta1";
    let spec = take(&mut job, "", "spec").unwrap_or_default();
    let mut conversion = Conversion { kind, name, spec, losses };
    let (mut runtime, trainer) =
        if kind == Kind::MPI_JOB { conversion.mpi(is_ssh)? } else { conversion.ranks()? };
    let reference = json!({"kind": Kind::TRAINING_RUNTIME.name(), "name": conversion.name});
    let mut spec = json!({"runtimeRef": reference, "trainer": trainer});
    conversion.run_policy(&mut spec, &mut runtime["template"]["spec"]);
    report_rest("spec", &conversion.spec, conversion.losses);

    let mut metadata = json!({"name": conversion.name});
    if let Some(namespace) = job["metadata"].get("namespace") {
        metadata["namespace"] = namespace.clone();
    }
    let object = |kind: Kind, metadata: &Value, spec: Value| json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec});
    Ok([
        object(Kind::TRAINING_RUNTIME, &metadata, runtime),
        object(Kind::TRAIN_JOB, &job["metadata"], spec),
    ])
}

impl Conversion<'_> {
    fn roles_field(&self) -> &'static str {
        facts(self.kind).map_or("", |facts| facts.roles_field)
    }

    /// With its main container renamed to the name that a runtime needs.
    fn take_role(&mut self, name: &str) -> Result<Option<Role>, Remark> {
        let field = self.roles_field();
        let Some(written) = take(&mut self.spec, &format!("/{field}"), name) else {
            return Ok(None);
        };
        let path = format!("spec.{field}.{name}");
        let mut role = Role::deserialize(written)
            .map_err(|error| Remark::new(&path, format!("cannot be read: {error}. Correct it.")))?;
        let main = facts(self.kind).and_then(|facts| facts.endpoint).map(|it| it.container);
        let containers = &mut role.template.spec.containers;
        let position = containers.iter().position(|it| Some(&*it.name) == main).unwrap_or(0);
        containers.get_mut(..=position).into_iter().for_each(|first| first.rotate_right(1));
        TRAINER_CONTAINER.clone_into(&mut role.template.spec.main_mut().name);
        role.path = path;
        Ok(Some(role).filter(|role| role.replicas != Some(0)))
    }

    fn no_pods(&self) -> Remark {
        Remark::new(format!("spec.{}", self.roles_field()), "lacks a role that it needs. Add it.")
    }

    /// All ranks of a TrainJob share one template.
    fn ranks(&mut self) -> Result<(Value, Value), Remark> {
        let roles = [self.take_role(MASTER)?, self.take_role(WORKER)?];
        let nodes = roles.iter().flatten().map(Role::replicas).fold(0, i32::saturating_add);
        let mut roles = roles.into_iter().flatten();
        let mut first = roles.next().ok_or_else(|| self.no_pods())?;
        if let Some(other) = roles.find(|other| json!(other.template) != json!(first.template)) {
            let text = "differs from the master's, which all nodes of the TrainJob get";
            self.losses.push(Remark::new(format!("{}.template", other.path), text));
        }
        let mut trainer = json!({"numNodes": nodes});
        let mut processes = 1;
        if let Some(count) = self.spec["nprocPerNode"].as_str().and_then(|it| it.parse().ok()) {
            (trainer["numProcPerNode"], processes) = (json!(count), count);
            take(&mut self.spec, "", "nprocPerNode");
        }
        let (policy, env) = self.environment(nodes, processes);
        let main = first.template.spec.main_mut();
        let own = std::mem::replace(&mut main.env, env);
        own.into_iter().for_each(|variable| main.set_env(variable));
        let mut set = json!({"replicatedJobs": [first.replicated_job("node", true)]});
        self.restarts(&first, None, &mut set);
        Ok((json!({"mlPolicy": {policy: {}}, "template": {"spec": set}}), trainer))
    }

    /// The policy, and the variables that the program got from the Training Operator.
    fn environment(&self, nodes: i32, processes: i32) -> (&'static str, Vec<EnvVar>) {
        let host = |index| format!("{0}-node-0-{index}.{0}", self.name);
        let mut env = vec![EnvVar::new("PYTHONUNBUFFERED", "1")];
        if self.kind == Kind::JAX_JOB {
            env.extend([
                EnvVar::new("COORDINATOR_ADDRESS", host(0)),
                EnvVar::new("COORDINATOR_PORT", PORT),
                EnvVar::new("NUM_PROCESSES", nodes.to_string()),
                EnvVar::from_field("PROCESS_ID", INDEX),
            ]);
            return ("jax", env);
        }
        env.extend([
            EnvVar::new("MASTER_ADDR", host(0)),
            EnvVar::new("MASTER_PORT", PORT),
            EnvVar::new("WORLD_SIZE", nodes.saturating_mul(processes).to_string()),
            EnvVar::from_field("RANK", INDEX),
        ]);
        if self.kind == Kind::PYTORCH_JOB {
            return ("torch", env);
        }
        let workers: Vec<_> = (1..nodes.min(10_000)).map(host).collect();
        env.extend([
            EnvVar::new("WORKER_ADDRS", workers.join(",")),
            EnvVar::new("WORKER_PORT", PORT),
        ]);
        ("xgboost", env)
    }

    fn mpi(&mut self, is_ssh: bool) -> Result<(Value, Value), Remark> {
        let roles = self.take_role(LAUNCHER)?.zip(self.take_role(WORKER)?);
        let (launcher, mut workers) = roles.ok_or_else(|| self.no_pods())?;
        if !is_ssh {
            let text =
                "is now reached over SSH, so its image needs sshd, and the launcher's needs ssh";
            self.losses.push(Remark::new(&workers.path, text));
        }
        let main = workers.template.spec.main_mut();
        if main.command.is_empty() && main.args.is_empty() {
            main.command = vec!["/usr/sbin/sshd".to_owned(), "-De".to_owned()];
        }
        let mut policy = Map::new();
        for (old, new) in
            [("sshAuthMountPath", "sshAuthMountPath"), ("runLauncherAsWorker", "runLauncherAsNode")]
        {
            policy.extend(take(&mut self.spec, "", old).map(|value| (new.to_owned(), value)));
        }
        if self.spec["mpiImplementation"] == "OpenMPI" {
            take(&mut self.spec, "", "mpiImplementation");
        }
        let is_node = policy.get("runLauncherAsNode").is_some_and(|it| *it == true);
        let mut starts = launcher.replicated_job("launcher", true);
        starts["dependsOn"] = json!([{"name": "node", "status": "Ready"}]);
        let mut set = json!({
            "replicatedJobs": [workers.replicated_job("node", false), starts],
            "successPolicy": {"operator": "All", "targetReplicatedJobs": ["launcher"]},
        });
        self.restarts(&launcher, is_ssh.then_some(MpiV2::DEFAULT_BACKOFF_LIMIT), &mut set);
        let nodes = workers.replicas().saturating_add(is_node.into());
        // In the runtime, 1 would mean a slot for each GPU.
        let slots = take(&mut self.spec, "", "slotsPerWorker").unwrap_or(json!(1));
        let trainer = json!({"numNodes": nodes, "numProcPerNode": slots});
        Ok((json!({"mlPolicy": {"mpi": policy}, "template": {"spec": set}}), trainer))
    }

    /// Any failure restarts all pods, as often as the job could be restarted before.
    fn restarts(&mut self, leader: &Role, default_limit: Option<i32>, set: &mut Value) {
        let by_default = facts(self.kind).map(|facts| facts.restart_policy);
        let policy =
            leader.restart_policy.filter(|it| *it != RestartPolicy::default()).or(by_default);
        let unlimited = (policy != Some(RestartPolicy::Never)).then_some(i32::MAX);
        let written = take(&mut self.spec, "/runPolicy", "backoffLimit");
        if let Some(limit) = written.or(default_limit.or(unlimited).map(Value::from)) {
            set["failurePolicy"] = json!({"maxRestarts": limit});
        }
        if policy == Some(RestartPolicy::ExitCode) {
            let text = "has no counterpart: every exit code now restarts the job";
            self.losses.push(Remark::new(format!("{}.restartPolicy", leader.path), text));
        }
    }

    fn run_policy(&mut self, job: &mut Value, set: &mut Value) {
        for field in ["suspend", "activeDeadlineSeconds"] {
            if let Some(value) = take(&mut self.spec, "/runPolicy", field) {
                job[field] = value;
            }
        }
        if let Some(ttl) = take(&mut self.spec, "/runPolicy", "ttlSecondsAfterFinished") {
            set["ttlSecondsAfterFinished"] = ttl;
            let text = "now deletes the JobSet and its pods, and leaves the TrainJob";
            self.losses.push(Remark::new("spec.runPolicy.ttlSecondsAfterFinished", text));
        }
    }
}

impl Role {
    fn replicas(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }

    fn replicated_job(&self, name: &str, is_trainer: bool) -> Value {
        let mut pod = self.template.clone();
        "Never".clone_into(&mut pod.spec.restart_policy);
        let mut template = json!({"spec": {"backoffLimit": 0, "template": pod}});
        if is_trainer {
            template["metadata"] = json!({"labels": {STEP: TRAINER_STEP}});
        }
        json!({"name": name, "template": template})
    }
}

fn report_rest(path: &str, rest: &Value, losses: &mut Vec<Remark>) {
    for (field, value) in rest.as_object().into_iter().flatten() {
        let path = format!("{path}.{field}");
        if field == "runPolicy" || field.ends_with("ReplicaSpecs") {
            report_rest(&path, value, losses);
        } else if !value.is_null() {
            losses.push(Remark::new(path, "is not carried over"));
        }
    }
}
