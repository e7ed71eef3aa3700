//! Checks the host's prerequisites. Installs those that it can, and says how to fix the others.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::{paths, step};

/// The folders on `PATH`, plus the `sbin` folders, which `su` leaves out.
pub fn program_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from)).collect()
}

pub fn has(program: &str) -> bool {
    program_folders().iter().any(|folder| folder.join(program).is_file())
}

/// The local cluster creates namespaces and mounts, and takes its container runtime from Debian.
pub fn require_debian_root() -> Result<()> {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    ensure!(
        release.lines().any(|line| line == "ID=debian"),
        "the local cluster needs Debian; use a Debian 12 virtual machine, or a cluster of your own with \
         `cargo xtask demo --context NAME`"
    );
    ensure!(
        rustix::process::geteuid().is_root(),
        "the local cluster needs root; run this as root, or use a cluster of your own with \
         `cargo xtask demo --context NAME`"
    );
    Ok(())
}

/// Installs the Debian package of each `(program, package)` whose program is missing.
pub fn install_missing(programs: &[(&str, &str)]) -> Result<()> {
    let missing: Vec<_> =
        programs.iter().filter(|(program, _)| !has(program)).map(|(_, package)| *package).collect();
    if missing.is_empty() { Ok(()) } else { install(&missing) }
}

pub fn install_pip_if_missing() -> Result<()> {
    match Command::new("python3").args(["-m", "pip", "--version"]).capture() {
        Ok(_) => Ok(()),
        Err(_) => install(&["python3-pip", "ca-certificates"]),
    }
}

pub fn update_package_lists() -> Result<()> {
    let _only_apt = paths::lock("apt")?;
    apt_get()?.arg("update").run()
}

fn install(packages: &[&str]) -> Result<()> {
    step(format!("Installing Debian packages: {}", packages.join(" ")));
    update_package_lists()?;
    let _only_apt = paths::lock("apt")?;
    apt_get()?.args(["install", "--yes", "--no-install-recommends"]).args(packages).run()
}

fn apt_get() -> Result<Command> {
    let mut command = Command::new("apt-get");
    command
        .args(["-qq", "-o", "DPkg::Lock::Timeout=300"])
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    command
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("PATH", env::join_paths(program_folders())?);
    Ok(command)
}
