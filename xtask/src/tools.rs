//! The programs that the tasks fetch into the cache.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::{host, paths, step};

pub const KUBERNETES_VERSION: &str = "1.34.3";

/// The folder with `kubectl` and `helm`. Needs no root.
pub fn clients() -> Result<PathBuf> {
    // Helm's version is fixed because its output is committed.
    let packages = format!("kubernetes-client={KUBERNETES_VERSION} kubernetes-helm=4.2.0");
    Ok(from_conda_forge("kubectl-and-helm", &packages)?.join("bin"))
}

/// Debian ships promtool only with the Prometheus server, so the package is unpacked, not
/// installed.
pub fn promtool() -> Result<PathBuf> {
    Ok(from_debian("promtool", "prometheus")?.join("usr/bin/promtool"))
}

/// An S3-compatible server.
pub fn seaweedfs() -> Result<PathBuf> {
    Ok(from_conda_forge("seaweedfs", "seaweedfs=4.18")?.join("bin/weed"))
}

/// Everything that a local cluster runs.
pub struct ClusterTools {
    /// A value for `PATH` with these tools first.
    pub path: OsString,
    pub cni_plugins: PathBuf,
}

impl ClusterTools {
    pub fn install() -> Result<Self> {
        host::require_debian_root()?;
        let clients = clients()?;
        let kubernetes = from_conda_forge(
            "kubernetes",
            &format!(
                "kubernetes-server={KUBERNETES_VERSION} kubernetes-node={KUBERNETES_VERSION} coredns cni-plugins runc"
            ),
        )?;
        host::install_missing(&[
            ("conntrack", "conntrack"),
            ("ip", "iproute2"),
            ("iptables", "iptables"),
            ("sysctl", "procps"),
        ])?;
        let debian = from_debian("containerd-and-etcd", "containerd etcd-server busybox-static")?;

        let ours = [clients, kubernetes.join("bin"), debian.join("usr/bin"), debian.join("bin")];
        let path = std::env::join_paths(ours.into_iter().chain(host::program_folders()))?;
        Ok(Self { path, cni_plugins: kubernetes.join("lib/cni") })
    }
}

fn from_conda_forge(name: &str, packages: &str) -> Result<PathBuf> {
    paths::cached(name, packages, |folder| {
        ensure!(
            host::has("micromamba"),
            "micromamba is not on PATH; install it as https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html says"
        );
        step(format!("Fetching from conda-forge: {packages}"));
        Command::new("micromamba")
            .args([
                "create",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(folder)
            .args(packages.split(' '))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .run()
    })
}

fn from_debian(name: &str, packages: &str) -> Result<PathBuf> {
    paths::cached(name, packages, |folder| {
        step(format!("Fetching from Debian: {packages}"));
        host::update_package_lists()?;
        Command::new("bash")
            .arg(paths::lab_script("unpack-debs.sh"))
            .arg(folder)
            .args(packages.split(' '))
            .run()
    })
}
