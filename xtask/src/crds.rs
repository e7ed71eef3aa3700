//! The CustomResourceDefinitions, as the `heliostat` binary prints them.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::process::Run;

pub fn yaml(heliostat: &Path) -> Result<String> {
    Command::new(heliostat).arg("crds").read()
}

/// Creates the CRDs in `yaml`, and waits until they are served. `kubectl` gives a command aimed at
/// the cluster.
pub fn create(kubectl: impl Fn() -> Result<Command>, yaml: &str) -> Result<()> {
    kubectl()?.args(["apply", "--filename", "-"]).stdout(Stdio::null()).feed(yaml)?;
    let wait = ["wait", "--for", "condition=Established", "--timeout", "60s", "--filename", "-"];
    kubectl()?.args(wait).stdout(Stdio::null()).feed(yaml)
}

/// Splits the output of [`yaml`] into one document for each CRD.
pub fn by_name(yaml: &str) -> impl Iterator<Item = (&str, &str)> {
    yaml.split("\n---\n").filter_map(|document| {
        let mut metadata = document.lines().skip_while(|line| *line != "metadata:");
        Some((metadata.find_map(|line| line.strip_prefix("  name: "))?, document))
    })
}
