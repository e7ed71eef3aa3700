//! Merges a TrainJob into its runtime.

use model::annotations::SETTINGS;
use model::jobset::spec::JobSetSpec;
use model::template::{Container, EnvVar, PodTemplate, TemplateMeta};
use model::trainer::runtime::RuntimeSpec;
use model::trainer::spec::Initializer;
use model::trainer::{STEP, TRAINER_CONTAINER, TRAINER_STEP, TTL, TrainJob, patch};
use model::training::keys::RESTART_SCOPE;
use model::workload::{Spec, Violation, Violations};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{flux, frameworks, gang, mpi, reporting};
use crate::Settings;

const POD: &str = "/template/spec/template";

/// The JobSet of a TrainJob.
pub struct Blueprint<'a> {
    pub(super) job: &'a TrainJob,
    pub(super) runtime: &'a RuntimeSpec,
    pub(super) metadata: TemplateMeta,
    pub(super) jobs: Vec<ReplicatedJob>,
    /// The JobSet's spec, apart from `jobs`.
    spec: Value,
}

pub(super) struct ReplicatedJob {
    pub name: String,
    /// Empty unless this is the trainer or an initializer.
    pub step: String,
    pub replicas: i32,
    /// The pods of each Job.
    pub count: i32,
    pub pod: PodTemplate,
    /// As the patched runtime has it.
    pub written: Value,
}

/// A fault that shows only when the TrainJob meets its runtime.
pub(super) fn mismatch(problem: impl AsRef<str>, fix: impl Into<String>) -> Violation {
    Violation::new("spec.runtimeRef", format!("names a runtime {}", problem.as_ref()), fix)
}

impl<'a> Blueprint<'a> {
    pub fn new(
        job: &'a TrainJob,
        runtime: &'a RuntimeSpec,
        settings: &Settings,
    ) -> Result<Blueprint<'a>, Violation> {
        if let Some(it) = Violations::first(|violations| runtime.check(violations)) {
            return Err(mismatch(format!("whose {} {}", it.path, it.problem), it.fix));
        }
        let mut blueprint = Blueprint::patched(job, runtime)?;
        blueprint.override_trainer()?;
        let initializers = &job.spec.initializer;
        for (field, it) in [("dataset", &initializers.dataset), ("model", &initializers.model)] {
            it.iter()
                .try_for_each(|initializer| blueprint.override_initializer(field, initializer))?;
        }
        frameworks::apply(&mut blueprint)?;
        mpi::apply(&mut blueprint, settings)?;
        flux::apply(&mut blueprint)?;
        settings
            .training
            .status_server
            .iter()
            .for_each(|server| reporting::apply(&mut blueprint, server));
        gang::mark_pods(&mut blueprint);
        blueprint.pass_on_settings();
        blueprint.check_job_set()?;
        Ok(blueprint)
    }

    fn patched(job: &'a TrainJob, runtime: &'a RuntimeSpec) -> Result<Blueprint<'a>, Violation> {
        let mut template = runtime.template.clone();
        if !template["spec"].is_object() {
            return Err(mismatch(
                "that has no template.spec",
                "Add a JobSet's spec to the runtime.",
            ));
        }
        for (position, it) in job.spec.runtime_patches.iter().enumerate() {
            patch::merge("", &mut template, &it["trainingRuntimeSpec"]["template"]).map_err(
                |name| {
                    let problem = format!("names {name}, which the runtime lacks");
                    Violation::new(
                        format!("spec.runtimePatches[{position}]"),
                        problem,
                        "Correct the name.",
                    )
                },
            )?;
        }
        let unreadable = |error| mismatch(format!("that cannot be read: {error}"), "Correct it.");
        let metadata =
            Option::<TemplateMeta>::deserialize(&template["metadata"]).map_err(unreadable)?;
        let metadata = TemplateMeta { name: job.meta.name.clone(), ..metadata.unwrap_or_default() };
        let jobs = template["spec"]["replicatedJobs"].as_array().into_iter().flatten();
        let jobs = jobs.map(ReplicatedJob::of).collect::<Result<_, _>>().map_err(unreadable)?;
        Ok(Blueprint { job, runtime, metadata, jobs, spec: template["spec"].clone() })
    }

    /// The number of pods that train.
    pub(super) fn nodes(&self) -> Option<i32> {
        let policy = self.runtime.ml_policy.as_ref();
        self.job.spec.trainer.num_nodes.or(policy.map(|it| it.num_nodes.unwrap_or(1)))
    }

    fn override_trainer(&mut self) -> Result<(), Violation> {
        let (train_job, nodes) = (self.job, self.nodes());
        let trainer = &train_job.spec.trainer;
        if nodes.is_none() && self.job.written("trainer").is_null() {
            return Ok(());
        }
        let job = self.step_mut(TRAINER_STEP)?;
        job.count = nodes.unwrap_or(job.count);
        let container = job.container_mut(TRAINER_CONTAINER)?;
        if let Some(command) = &trainer.command {
            container.command.clone_from(command);
        }
        if let Some(args) = &trainer.args {
            container.args.clone_from(args);
        }
        share_trainers_settings(container, train_job);
        Ok(())
    }

    fn override_initializer(&mut self, field: &str, wanted: &Initializer) -> Result<(), Violation> {
        let step = format!("{field}-initializer");
        let container = self.step_mut(&step)?.container_mut(&step)?;
        let uri = wanted.storage_uri.as_ref().filter(|uri| !uri.is_empty());
        let env = uri.map(|uri| EnvVar::new("STORAGE_URI", uri)).into_iter();
        env.chain(wanted.env.clone()).for_each(|variable| container.set_env(variable));
        if let Some(secret) = &wanted.secret_ref {
            let sources = container.rest.entry("envFrom").or_insert(Value::Null);
            crate::child::append(sources, &[], json!({"secretRef": secret}));
        }
        Ok(())
    }

    /// The ranks of a framework need each other, so they come back together unless the runtime has
    /// a failure policy of its own.
    fn pass_on_settings(&mut self) {
        let has_framework = self.runtime.ml_policy.as_ref().is_some_and(|it| it.frameworks() > 0);
        let annotations = &mut self.metadata.annotations;
        if has_framework && self.spec["failurePolicy"].is_null() {
            annotations.entry(RESTART_SCOPE.to_owned()).or_insert("Job".to_owned());
        }
        let ttl = self.spec.as_object_mut().and_then(|it| it.remove("ttlSecondsAfterFinished"));
        annotations.extend(ttl.map(|seconds| (TTL.to_owned(), seconds.to_string())));
        let settings = self.job.meta.annotations.iter().filter(|(key, _)| SETTINGS.contains(key));
        annotations.extend(settings.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    fn check_job_set(&self) -> Result<(), Violation> {
        let spec = JobSetSpec::deserialize(self.job_set_spec())
            .map_err(|error| mismatch(format!("that cannot be read: {error}"), "Correct it."))?;
        match Violations::first(|violations| spec.check(&self.job.meta, violations)) {
            Some(it) => Err(mismatch(format!("whose JobSet's {} {}", it.path, it.problem), it.fix)),
            None => Ok(()),
        }
    }

    pub(super) fn job_set_spec(&self) -> Value {
        let mut spec = self.spec.clone();
        spec["replicatedJobs"] = self.jobs.iter().map(ReplicatedJob::to_json).collect();
        spec["suspend"] = json!(self.job.spec.suspend);
        spec
    }

    /// The DNS name of a pod.
    pub(super) fn host(&self, job: &str, replica: i32, index: i32) -> String {
        format!("{}-{job}-{replica}-{index}.{}", self.job.meta.name, self.subdomain())
    }

    pub(super) fn subdomain(&self) -> &str {
        let own = self.spec["network"]["subdomain"].as_str().filter(|it| !it.is_empty());
        own.unwrap_or(&self.job.meta.name)
    }

    pub(super) fn step_mut(&mut self, step: &str) -> Result<&mut ReplicatedJob, Violation> {
        self.jobs.iter_mut().find(|job| job.step == step).ok_or_else(|| {
            let fix = format!("Use another runtime, or label a Job's template {STEP}: {step}.");
            mismatch(format!("that has no {step}"), fix)
        })
    }

    pub(super) fn job_mut(&mut self, name: &str) -> Result<&mut ReplicatedJob, Violation> {
        self.jobs.iter_mut().find(|job| job.name == name).ok_or_else(|| {
            mismatch(format!("that has no replicated job {name}"), "Add it to the runtime.")
        })
    }
}

/// Applies the parts of `spec.trainer` that every container that trains needs.
pub(super) fn share_trainers_settings(container: &mut Container, job: &TrainJob) {
    let trainer = &job.spec.trainer;
    if let Some(image) = &trainer.image {
        container.image.clone_from(image);
    }
    trainer.env.iter().for_each(|variable| container.set_env(variable.clone()));
    let (own, wanted) = (&mut container.resources, trainer.resources_per_node.clone());
    own.requests.extend(wanted.requests);
    own.limits.extend(wanted.limits);
    own.rest.extend(wanted.rest);
}

impl ReplicatedJob {
    fn of(written: &Value) -> serde_json::Result<ReplicatedJob> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let number = |value| Option::<i32>::deserialize(value).map(|it| it.unwrap_or(1));
        let step = text(&written["template"]["metadata"]["labels"][STEP]);
        Ok(ReplicatedJob {
            name: text(&written["name"]),
            replicas: if step.is_empty() { number(&written["replicas"])? } else { 1 },
            count: number(&written["template"]["spec"]["parallelism"])?.max(1),
            pod: PodTemplate::deserialize(written.pointer(POD).unwrap_or(&Value::Null))?,
            written: written.clone(),
            step,
        })
    }

    /// `of` has found the pod template, so its parents are objects.
    fn to_json(&self) -> Value {
        let mut job = self.written.clone();
        job["replicas"] = json!(self.replicas);
        let spec = &mut job["template"]["spec"];
        spec["parallelism"] = json!(self.count);
        spec["completions"] = json!(self.count);
        spec["template"] = json!(self.pod);
        job
    }

    pub fn container_mut(&mut self, name: &str) -> Result<&mut Container, Violation> {
        let pod = &mut self.pod.spec;
        let mut containers = pod.containers.iter_mut().chain(&mut pod.init_containers);
        containers.find(|container| container.name == name).ok_or_else(|| {
            let problem = format!("whose replicated job {} has no container {name}", self.name);
            mismatch(problem, "Give a container that name.")
        })
    }
}
