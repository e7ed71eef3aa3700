//! Images for pods on the local cluster, which cannot pull any. Each is built once, from packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::archive;
use crate::process::Run;
use crate::tools::ClusterTools;
use crate::{host, paths, step};

#[derive(Debug)]
pub struct Recipe {
    /// For `cargo xtask cluster load`.
    pub id: &'static str,
    /// For a pod's `image`.
    name: &'static str,
    /// Scripts of `lab/images`, with their arguments, that fill the file system in turn.
    steps: &'static [(&'static str, &'static [&'static str])],
    command: &'static [&'static str],
}

pub const ALL: [&Recipe; 3] = [&PAUSE, &BUSYBOX, &RAY];

pub const PAUSE: Recipe =
    Recipe { id: "pause", name: "lab/pause:1", steps: &[("busybox.sh", &[])], command: &["sleep", "2147483647"] };

pub const BUSYBOX: Recipe =
    Recipe { id: "busybox", name: "lab/busybox:1", steps: &[("busybox.sh", &[])], command: &["sh"] };

/// Stands in for the upstream image of this name, so that manifests run unchanged.
pub const RAY: Recipe = Recipe {
    id: "ray",
    name: "rayproject/ray:2.55.1",
    steps: &[
        ("debian.sh", &[]),
        // Serve in this Ray fails with newer protobuf (every application) and FastAPI (serve.ingress).
        ("python.sh", &["ray[default,serve]==2.55.1", "protobuf<7", "fastapi<0.137", "kubernetes", "redis"]),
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
        Ok(paths::cached(&format!("{}-image", self.id), &recipe, |folder| self.build(folder))?.join("image.tar"))
    }

    fn build(&self, folder: &Path) -> Result<()> {
        let tools = ClusterTools::install()?;
        if self.steps.iter().any(|(script, _)| *script == "debian.sh") {
            host::install_missing(&[("debootstrap", "debootstrap"), ("wget", "wget")])?;
            host::install_pip_if_missing()?;
            step(format!("Building the image {}, which takes a few minutes the first time", self.name));
        }

        let (root, layer) = (folder.join("root"), folder.join("layer.tar"));
        fs::create_dir_all(&root)?;
        for (script, arguments) in self.steps {
            // In namespaces of its own, an interrupted step leaves no process and no mount behind.
            Command::new("unshare")
                .args(["--mount", "--pid", "--kill-child", "--mount-proc", "bash"])
                .arg(script_path(script))
                .arg(&root)
                .args(*arguments)
                .env("PATH", &tools.path)
                .run()?;
        }
        Command::new("tar").arg("-C").arg(&root).args(["--numeric-owner", "-cf"]).arg(&layer).arg(".").run()?;

        let path = "PATH=/opt/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
        let config = json!({"Env": [path, "RAY_USAGE_STATS_ENABLED=0"], "Cmd": self.command});
        archive::write(&folder.join("image.tar"), self.name, &config, &layer)?;
        fs::remove_file(layer)?;
        paths::remove_folder(&root)
    }
}

fn script_path(script: &str) -> PathBuf {
    paths::lab_script("images").join(script)
}
