//! Flux: each pod of the trainer runs a broker, and the first one runs the command on all.

use model::kind::Kind;
use model::template::{Container, TemplateMeta};
use model::trainer::runtime::Flux;
use model::trainer::{TRAINER_CONTAINER, TRAINER_STEP};
use model::workload::Violation;
use serde_json::{Value, json};

use super::Blueprint;
use super::blueprint::mismatch;
use crate::child::Generated;
use crate::{Child, shell};

const INSTALLER: &str = "flux-installer";
/// Has a Spack view of Flux in `/opt/view`, which links into `/opt/software`.
const VIEW_IMAGE: &str = "ghcr.io/converged-computing/flux-view-ubuntu:tag-jammy";
const NOBODY: u32 = 65534;
const INSTALL: &str = "cp -R /opt/view/. /mnt/flux/view && cp -R /opt/software/. /mnt/software";

fn policy<'a>(blueprint: &Blueprint<'a>) -> Option<&'a Flux> {
    blueprint.runtime.ml_policy.as_ref()?.flux.as_ref()
}

pub fn apply(blueprint: &mut Blueprint) -> Result<(), Violation> {
    let Some(policy) = policy(blueprint) else { return Ok(()) };
    let (job, subdomain) = (blueprint.job, blueprint.subdomain().to_owned());
    let tasks = job.spec.trainer.num_proc_per_node.or(policy.num_proc_per_node).unwrap_or(1);
    let secret = secret_name(blueprint);
    let trainer = blueprint.step_mut(TRAINER_STEP)?;
    if trainer.pod.spec.init_containers.iter().any(|it| it.name == INSTALLER) {
        return Err(mismatch(
            format!("that has a container {INSTALLER}"),
            "Rename that container.",
        ));
    }
    let prefix = format!("{}-{}-0-", job.meta.name, trainer.name);
    let settings = [prefix, subdomain, trainer.count.to_string(), tasks.to_string()];

    let main = trainer.container_mut(TRAINER_CONTAINER)?;
    let script = shell::script(&[include_str!("flux.sh")]);
    let start = ["/bin/bash", "-c", &script, "flux"].map(str::to_owned);
    main.args = program(main);
    main.command = start.into_iter().chain(settings).collect();
    main.mount("flux-install", "/mnt/flux", json!({}));
    main.mount("spack-install", "/opt/software", json!({}));
    main.mount("flux-curve", "/curve", json!({"readOnly": true}));
    main.mount("shared-memory", "/dev/shm", json!({}));
    let installer = installer(main);

    let pod = &mut trainer.pod.spec;
    pod.init_containers.push(installer);
    pod.add_volume("flux-install", json!({"emptyDir": {}}));
    pod.add_volume("spack-install", json!({"emptyDir": {}}));
    pod.add_volume("flux-curve", json!({"secret": {"secretName": secret}}));
    pod.add_volume("shared-memory", json!({"emptyDir": {"medium": "Memory"}}));
    Ok(())
}

/// Kubeflow Trainer splits the command at spaces, so a manifest may give all of it as one word.
fn program(main: &Container) -> Vec<String> {
    let words: Vec<_> = main.command.iter().chain(&main.args).cloned().collect();
    match &words[..] {
        [only] => only.split_whitespace().map(str::to_owned).collect(),
        _ => words,
    }
}

fn installer(main: &Container) -> Container {
    let image = main.env("FLUX_VIEW_IMAGE").map(|it| &*it.value).filter(|it| !it.is_empty());
    let mut installer = Container {
        image: image.unwrap_or(VIEW_IMAGE).to_owned(),
        command: ["/bin/sh", "-c", INSTALL].map(str::to_owned).into(),
        ..main.companion(INSTALLER, main.resources.without_devices())
    };
    // These settings were written for the job's image, and this one runs as root.
    installer.rest.remove("imagePullPolicy");
    if let Some(context) = installer.rest.get_mut("securityContext").and_then(Value::as_object_mut)
        && context.get("runAsNonRoot") == Some(&json!(true))
    {
        context.entry("runAsUser").or_insert(json!(NOBODY));
    }
    installer.mount("flux-install", "/mnt/flux", json!({}));
    installer.mount("spack-install", "/mnt/software", json!({}));
    installer
}

/// Holds the key with which the brokers authenticate each other.
pub fn secret(blueprint: &Blueprint) -> Option<Child> {
    policy(blueprint)?;
    let metadata = TemplateMeta { name: secret_name(blueprint), ..TemplateMeta::default() };
    let secret = Child::without_spec(blueprint.job, Kind::SECRET, "CurveKey", metadata, json!({}));
    Some(Child { generated: Some(Generated::CurveCertificate("curve.cert")), ..secret })
}

fn secret_name(blueprint: &Blueprint) -> String {
    format!("{}-flux-curve", blueprint.job.meta.name)
}
