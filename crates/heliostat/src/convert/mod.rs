//! `heliostat convert`

mod alpha;
mod legacy;
mod shell;
mod start;
#[cfg(test)]
mod tests;
mod train_job;

use std::process::ExitCode;

use diagnose::Subject;
use diagnose::preflight::Draft;
use inspect::Report;
use inspect::check::{Manifest, documents};
use manifest::Document;
use model::kind::Kind;
use serde_json::Value;

use crate::files::FileArgs;
use crate::render::{Format, print_objects};
use crate::report;

const LEGACY: &str = "cluster.ray.io/v1";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: FileArgs,
    /// Also rewrite each PyTorchJob, JAXJob, XGBoostJob and MPIJob as a TrainJob with its runtime
    #[arg(long)]
    to_trainjob: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// A message about a field of the input. `path` and `text` read as one sentence.
#[derive(Debug, PartialEq)]
struct Remark {
    path: String,
    text: String,
}

impl Remark {
    fn new(path: impl Into<String>, text: impl Into<String>) -> Remark {
        Remark { path: path.into(), text: text.into() }
    }

    fn located(&self, document: &Document) -> String {
        let at = document.excerpt_of_key(&self.path);
        text::line(
            &format!("{}:{}: {} {}", at.file, at.line, self.path, self.text),
            text::QUOTE_LIMIT,
        )
    }
}

/// Prints all objects or none, so that the output can safely replace the input.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    let documents = documents(args.files.read(), &mut report);
    // Stop on warnings too, because a warning means that some of the input was dropped.
    if !report.is_empty() {
        eprint!("{}", report::to_text(&report, &std::io::stderr()));
        return Ok(ExitCode::from(2));
    }
    let mut objects = Vec::new();
    for document in &documents {
        let mut losses = Vec::new();
        let converted = convert_all(document.to_json(), args.to_trainjob, &mut losses)
            .map_err(|fault| anyhow::anyhow!(fault.located(document)))?;
        losses.iter().for_each(|loss| eprintln!("warning: {}", loss.located(document)));
        for mut object in converted {
            if object["apiVersion"] != *document.api_version {
                if let Some(namespace) = args.files.namespace.as_deref().filter(|it| !it.is_empty())
                {
                    set_default_namespace(&mut object, namespace);
                }
                check(document, &object, &mut report);
            }
            objects.push(object);
        }
    }
    print_objects(&objects, args.output)?;
    if !report.is_empty() {
        eprint!("{}", report::to_text(&report, &std::io::stderr()));
    }
    Ok(report::exit_code(&report))
}

/// The objects that replace this one.
fn convert_all(
    mut object: Value,
    to_train_job: bool,
    losses: &mut Vec<Remark>,
) -> Result<Vec<Value>, Remark> {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    match Kind::find(&train_job::KINDS, text("apiVersion"), text("kind")).filter(|_| to_train_job) {
        Some(kind) => {
            forget_the_server(&mut object);
            train_job::convert(kind, object, losses).map(Vec::from)
        }
        None => Ok(vec![convert(object.clone(), losses)?.unwrap_or(object)]),
    }
}

/// `None` for an object that needs no conversion. What is not carried over goes to `losses`.
fn convert(mut object: Value, losses: &mut Vec<Remark>) -> Result<Option<Value>, Remark> {
    match (
        object["apiVersion"].as_str().unwrap_or_default(),
        object["kind"].as_str().unwrap_or_default(),
    ) {
        ("ray.io/v1alpha1", "RayCluster" | "RayJob" | "RayService") => {
            alpha::upgrade(&mut object, losses)?
        }
        (LEGACY, "RayCluster") => object = legacy::cluster(&object, losses)?,
        (LEGACY | "ray.io/v1alpha1", _) => {
            return Err(Remark::new("kind", "is not one that this apiVersion has. Correct it."));
        }
        _ => return Ok(None),
    }
    object["apiVersion"] = Kind::RAY_CLUSTER.api_version().into();
    forget_the_server(&mut object);
    Ok(Some(object))
}

/// Removes the fields that the server sets, in case the input came from `kubectl get`.
fn forget_the_server(object: &mut Value) {
    const SERVERS: [&str; 6] =
        ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
    take(object, "", "status");
    for field in SERVERS {
        take(object, "/metadata", field);
    }
    take(object, "/metadata/annotations", "kubectl.kubernetes.io/last-applied-configuration");
}

fn take(object: &mut Value, parent: &str, field: &str) -> Option<Value> {
    object.pointer_mut(parent)?.as_object_mut()?.remove(field).filter(|value| !value.is_null())
}

fn set_default_namespace(object: &mut Value, namespace: &str) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.entry("namespace").or_insert(namespace.into());
    }
}

/// Runs the checks of `heliostat check` on the converted object.
fn check(document: &Document, object: &Value, report: &mut Report) {
    let Some(kind) = workloads::kinds().find(|kind| object["kind"] == kind.name()) else { return };
    let draft = Draft::examine(
        workloads::catalog(),
        kind,
        Subject::new(kind.name(), document.namespace(), document.name()),
        object.clone(),
    );
    let Ok(stored) = serde_json::from_str(&draft.object.to_string()) else {
        return draft.findings.into_iter().for_each(|finding| report.add(finding, None));
    };
    let manifest = Manifest { document, draft, stored, template: None };
    if document.api_version != "ray.io/v1alpha1" {
        // The findings name fields of the output, so they have no line in the input.
        manifest
            .own_findings()
            .iter()
            .for_each(|finding| report.add(finding.about(&manifest.draft.subject), None));
    } else {
        manifest.report(manifest.own_findings(), report);
    }
}
