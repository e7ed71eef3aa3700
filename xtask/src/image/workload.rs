//! Images for pods on the local cluster, which cannot pull any. Each is built once, from packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::{archive, frameworks};
use crate::process::Run;
use crate::tools::ClusterTools;
use crate::{host, paths, step};

#[derive(Debug)]
pub struct Recipe {
    /// For `cargo xtask cluster load`.
    pub id: &'static str,
    /// For a pod's `image`.
    pub(super) name: &'static str,
    /// The steps that build the root file system, in order.
    pub(super) steps: &'static [Step],
    pub(super) command: &'static [&'static str],
}

/// A script of `lab/images`, and its arguments.
pub(super) type Step = (&'static str, &'static [&'static str]);

pub(super) const DEBIAN: Step = ("debian.sh", &[]);

pub fn all() -> impl Iterator<Item = &'static Recipe> {
    [&PAUSE, &BUSYBOX, &RAY].into_iter().chain(frameworks::ALL)
}

pub const PAUSE: Recipe = Recipe {
    id: "pause",
    name: "lab/pause:1",
    steps: &[("busybox.sh", &[])],
    command: &["sleep", "2147483647"],
};

pub const BUSYBOX: Recipe = Recipe {
    id: "busybox",
    name: "lab/busybox:1",
    steps: &[("busybox.sh", &[])],
    command: &["sh"],
};

/// Stands in for the upstream image of this name, so that manifests run unchanged.
pub const RAY: Recipe = Recipe {
    id: "ray",
    name: "rayproject/ray:2.55.1",
    steps: &[
        DEBIAN,
        // Serve in this Ray fails with newer protobuf (every application) and FastAPI
        // (serve.ingress).
        (
            "python.sh",
            &["ray[default,serve]==2.55.1", "protobuf<7", "fastapi<0.137", "kubernetes", "redis"],
        ),
    ],
    command: &["bash"],
};

impl Recipe {
    /// The path of the image's archive, built now if the cache has none from this recipe.
    pub fn archive(&self) -> Result<PathBuf> {
        let mut recipe = format!("{self:?}");
        for (script, _) in self.steps {
            recipe += &fs::read_to_string(script_path(script))?;
        }
        Ok(paths::cached(&format!("{}-image", self.id), &recipe, |folder| self.build(folder))?
            .join("image.tar"))
    }

    fn build(&self, folder: &Path) -> Result<()> {
        if self.steps.contains(&DEBIAN) {
            host::install_missing(&[("debootstrap", "debootstrap"), ("wget", "wget")])?;
            host::install_pip_if_missing()?;
            step(format!(
                "Building the image {}, which takes a few minutes the first time",
                self.name
            ));
        }

        let (root, layer) = (folder.join("root"), folder.join("layer.tar"));
        fs::create_dir_all(&root)?;
        for &step in self.steps {
            if step == DEBIAN { copy_debian(&root) } else { run_step(step, &root) }?;
        }
        Command::new("tar")
            .arg("-C")
            .arg(&root)
            .args(["--numeric-owner", "-cf"])
            .arg(&layer)
            .arg(".")
            .run()?;

        let path = "PATH=/opt/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
        let config = json!({"Env": [path, "RAY_USAGE_STATS_ENABLED=0"], "Cmd": self.command});
        archive::write(&folder.join("image.tar"), self.name, &config, &layer)?;
        fs::remove_file(layer)?;
        step(format!("The image {} is built", self.name));
        paths::remove_folder(&root)
    }
}

/// Bootstrapping takes a minute, so all images share one result.
fn copy_debian(root: &Path) -> Result<()> {
    let script = fs::read_to_string(script_path(DEBIAN.0))?;
    let base =
        paths::cached("debian-root", &script, |folder| run_step(DEBIAN, &folder.join("root")))?;
    Command::new("cp")
        .args(["--archive", "--no-target-directory"])
        .arg(base.join("root"))
        .arg(root)
        .run()
}

/// Runs a step in new namespaces, so that an interruption leaves no process or mount behind.
fn run_step((script, arguments): Step, root: &Path) -> Result<()> {
    let parts = [&[script.trim_end_matches(".sh")], arguments].concat();
    step(format!("Adding to the image: {}", parts.join(" ")));
    Command::new("unshare")
        .args(["--mount", "--pid", "--kill-child", "--mount-proc", "bash"])
        .arg(script_path(script))
        .arg(root)
        .args(arguments)
        .env("PATH", &ClusterTools::install()?.path)
        .run()
}

fn script_path(script: &str) -> PathBuf {
    paths::lab_script("images").join(script)
}
