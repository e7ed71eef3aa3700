//! The Helm chart: rendering it, packaging it, and installing it on a local cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cluster::Cluster;
use crate::image::archive;
use crate::image::operator::REPOSITORY;
use crate::process::Run;
use crate::{paths, step, tools};

pub const RELEASE: &str = "heliostat";
pub const NAMESPACE: &str = "heliostat-system";

/// Renders the namespace, the operator and its RBAC, without Helm's hooks.
pub fn plain_manifests(chart: &Path) -> Result<String> {
    let rendered = Command::new(tools::clients()?.join("helm"))
        .args(["template", RELEASE, "--namespace", NAMESPACE, "--no-hooks"])
        .args(["--kube-version", tools::KUBERNETES_VERSION])
        .arg(chart)
        .capture()?;
    let is_about_helm = |line: &&str| {
        line.starts_with("# Source:") || line.contains("helm.sh/chart") || line.ends_with(": Helm")
    };
    let lines = rendered.lines().filter(|line| !line.trim().is_empty() && !is_about_helm(line));
    Ok(lines.fold(restricted_namespace(), |text, line| text + line + "\n"))
}

/// Writes the chart into `output` as a package of `version` that takes its image from `repository`.
pub fn package(version: &str, repository: &str, output: &Path) -> Result<PathBuf> {
    let _only_packer = paths::lock("chart")?;
    let copy = paths::cache("chart")?.join(RELEASE);
    paths::remove_folder(&copy)?;
    Command::new("cp").arg("-R").arg(folder()).arg(&copy).run()?;
    let (values, default) =
        (fs::read_to_string(copy.join("values.yaml"))?, format!("repository: {REPOSITORY}\n"));
    ensure!(values.contains(&default), "values.yaml no longer has the line {default:?}");
    fs::write(
        copy.join("values.yaml"),
        values.replace(&default, &format!("repository: {repository}\n")),
    )?;
    Command::new(tools::clients()?.join("helm"))
        .args(["package", "--version", version, "--app-version", version, "--destination"])
        .args([output, &copy])
        .capture()?;
    Ok(output.join(format!("{RELEASE}-{version}.tgz")))
}

/// Installs or upgrades the release with the operator image in `image`, and waits until it is
/// ready.
pub fn install(cluster: &Cluster, image: &Path) -> Result<()> {
    cluster.load(image, &[])?;
    let image = archive::identity(image)?.context("the operator's image has no name")?;
    let (repository, tag) =
        image.name.rsplit_once(':').context("the operator's image has no tag")?;

    step(format!("Installing the Helm chart in namespace {NAMESPACE}"));
    cluster
        .command("kubectl")?
        .args(["apply", "--filename", "-"])
        .stdout(Stdio::null())
        .feed(&restricted_namespace())?;
    cluster
        .command("helm")?
        .args([
            "upgrade",
            "--install",
            RELEASE,
            "--namespace",
            NAMESPACE,
            "--wait",
            "--timeout",
            "3m",
        ])
        .arg(folder())
        .args(["--set-string", &format!("image.repository={repository},image.tag={tag}")])
        // Any other node may be crashed.
        .args(["--set-string", r"nodeSelector.kubernetes\.io/hostname=node1"])
        // A rebuilt image keeps its tag, so the digest annotation is what replaces the pod.
        .args(["--set-string", &format!("annotations.image-digest={}", image.digest)])
        .stdout(Stdio::null())
        .run()
}

fn restricted_namespace() -> String {
    format!(
        "apiVersion: v1
kind: Namespace
metadata:
  name: {NAMESPACE}
  labels:
    pod-security.kubernetes.io/enforce: restricted
"
    )
}

pub fn folder() -> PathBuf {
    paths::checkout().join("deploy/helm/heliostat")
}
