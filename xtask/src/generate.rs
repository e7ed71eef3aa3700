//! Files that are committed but derived from others.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::Run;
use crate::{cargo, chart, crds, paths};

type Generator = fn() -> Result<String>;

const FILES: &[(&str, Generator)] = &[
    ("deploy/crds.yaml", all_crds),
    // Before the manifests, which the chart renders from this file.
    ("deploy/helm/heliostat/kinds.yaml", chart_kinds),
    ("deploy/operator.yaml", || Ok(marked(&chart::plain_manifests(&chart::folder())?))),
    (ARGO_HEALTH, argo_health),
    ("docs/diagnoses.md", diagnoses),
    ("deploy/kustomization.yaml", || Ok(marked(KUSTOMIZATION))),
];

const ARGO_HEALTH: &str = "deploy/argocd-health.yaml";
const KUSTOMIZATION: &str = "\
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# crds.yaml is left out: `kubectl delete -k` would take every workload with it.
resources:
  - operator.yaml
configurations:
  - image-fields.yaml
";

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let mut stale = Vec::new();
    for (name, generate) in FILES {
        let path = paths::checkout().join(name);
        let wanted = generate().with_context(|| format!("cannot generate {name}"))?;
        if fs::read_to_string(&path).is_ok_and(|found| found == wanted) {
            continue;
        }
        if args.check {
            stale.push(*name);
        } else {
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&path, wanted).with_context(|| format!("cannot write {name}"))?;
            println!("wrote {name}");
        }
    }
    ensure!(stale.is_empty(), "out of date: {}; run `cargo xtask generate`", stale.join(", "));
    Ok(())
}

fn all_crds() -> Result<String> {
    Ok(marked(&crds::yaml(&cargo::heliostat()?)?))
}

fn chart_kinds() -> Result<String> {
    Ok(marked(&Command::new(cargo::heliostat()?).arg("kinds").read()?))
}

/// The check is written by hand under the first kind. Every other kind gets an alias of it.
fn argo_health() -> Result<String> {
    let written = fs::read_to_string(paths::checkout().join(ARGO_HEALTH))?;
    let check = written.lines().filter(|line| !line.ends_with(": *check"));
    let kinds: Vec<Value> = serde_saphyr::from_str(&chart_kinds()?)?;
    let aliases = kinds.iter().skip(1).filter_map(|kind| {
        let (group, name) = (kind["group"].as_str()?, kind["name"].as_str()?);
        Some(format!("  resource.customizations.health.{group}_{name}: *check"))
    });
    Ok(check.map(str::to_owned).chain(aliases).map(|line| line + "\n").collect())
}

fn diagnoses() -> Result<String> {
    let pages = Command::new(cargo::heliostat()?).args(["explain", "--all"]).capture()?;
    Ok(format!(
        "<!-- Written by `cargo xtask generate` from the rules. Do not edit. -->\n{}\n",
        pages.trim_end()
    ))
}

fn marked(yaml: &str) -> String {
    format!("# Written by `cargo xtask generate`. Do not edit.\n{yaml}")
}
