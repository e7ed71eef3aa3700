//! Puts images into the containerd of each of a cluster's nodes.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Cluster, Mode};
use crate::image::archive::{self, Identity};
use crate::image::workload::{BUSYBOX, PAUSE};
use crate::process::Run;
use crate::step;

impl Cluster {
    /// Loads an image archive unless its digest is already loaded, and tags it with `aliases`.
    pub fn load(&self, archive: &Path, aliases: &[String]) -> Result<()> {
        ensure!(
            self.mode() != Some(Mode::ApiOnly),
            "cluster {} is api-only, so it has no node to load images on",
            self.name
        );
        let name = match archive::identity(archive)? {
            Some(image) if self.has(&image)? => image.name,
            Some(image) => {
                step(format!("Loading {}", image.name));
                self.import(archive)?
            }
            None => self.import(archive)?,
        };
        for alias in aliases {
            self.ctr_images()?
                .args(["tag", "--force", &name, &archive::full_name(alias)])
                .capture()?;
        }
        self.share_images()
    }

    pub(super) fn load_basic_images(&self) -> Result<()> {
        self.load(&PAUSE.archive()?, &[])?;
        self.load(&BUSYBOX.archive()?, &["busybox:latest".into()])
    }

    fn has(&self, image: &Identity) -> Result<bool> {
        // Unlike `list`, `check` detects an image that was only partly unpacked.
        let table =
            self.ctr_images()?.args(["check", &format!("name=={}", image.name)]).capture()?;
        Ok(table.lines().any(|row| row.contains(&image.digest) && row.trim_end().ends_with("true")))
    }

    /// Returns the image's name.
    fn import(&self, archive: &Path) -> Result<String> {
        let report = self.ctr_images()?.args(["import", "-"]).stdin(File::open(archive)?).read()?;
        let name =
            report.lines().find_map(|line| line.strip_prefix("unpacking ")?.split(' ').next());
        Ok(name.with_context(|| format!("{} holds no named image", archive.display()))?.into())
    }

    fn ctr_images(&self) -> Result<Command> {
        // containerd's socket is in the cluster's own /run.
        let mut command = self.nsenter()?;
        command.args([
            "--mount",
            "--pid",
            "--",
            "ctr",
            "--address",
            "/run/containerd/containerd.sock",
        ]);
        command.args(["--namespace", "k8s.io", "images"]);
        Ok(command)
    }
}
