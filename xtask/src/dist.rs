//! The files of a release, for this machine's architecture.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{self, Profile};
use crate::image::{archive, operator};
use crate::process::Run;
use crate::{chart, crds, paths, step};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Where the image will be pushed; the chart and the manifests name it
    #[arg(long, value_name = "NAME", default_value = operator::REPOSITORY, value_parser = repository)]
    repository: String,
    /// The folder from which the files will be downloaded; the krew manifest names it
    #[arg(long, value_name = "URL", default_value = ".")]
    url: String,
    /// Where to write the files [default: target/dist]
    #[arg(long, short, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Pack the quickly compiled binary that the tests use
    #[arg(long)]
    dev: bool,
}

pub fn run(args: &Args) -> Result<()> {
    step(format!("Building heliostat {VERSION}"));
    let binary = cargo::static_heliostat(if args.dev { Profile::Dev } else { Profile::Release })?;
    let folder = args.output.clone().unwrap_or_else(|| paths::checkout().join("target/dist"));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let write = |name: &str, text: &str| {
        let path = folder.join(name);
        fs::write(&path, text)
            .with_context(|| format!("cannot write {}", path.display()))
            .map(|()| path)
    };

    step("Packing");
    let platform = format!("{VERSION}-linux-{}", archive::architecture());
    let program = folder.join(format!("heliostat-{platform}.tar.gz"));
    pack_program(&binary, &program)?;
    let image = folder.join(format!("heliostat-image-{platform}.tar"));
    operator::pack(&binary, &format!("{}:{VERSION}", args.repository), &image)?;
    let chart = chart::package(VERSION, &args.repository, &folder)?;
    let url = format!("{}/{}", args.url.trim_end_matches('/'), name_of(&program));
    let files = [
        write("heliostat.yaml", &krew_manifest(&url, &archive::sha256(&program)?))?,
        write("crds.yaml", &crds::yaml(&binary)?)?,
        write("operator.yaml", &chart::plain_manifests(&chart)?)?,
        write(
            "argocd-health.yaml",
            &fs::read_to_string(paths::checkout().join("deploy/argocd-health.yaml"))?,
        )?,
        program,
        image,
        chart,
    ];
    let sums =
        files.iter().map(|file| Ok(format!("{}  {}\n", archive::sha256(file)?, name_of(file))));
    let sums = write("SHA256SUMS", &sums.collect::<Result<String>>()?)?;
    files.iter().chain([&sums]).for_each(|file| println!("{}", file.display()));
    Ok(())
}

fn repository(name: &str) -> Result<String, &'static str> {
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    let is_valid = !has_tag && operator::tagged_name(&format!("{name}:{VERSION}")).is_ok();
    is_valid
        .then(|| name.to_owned())
        .ok_or("give a lower-case name without a tag, such as registry.example/heliostat")
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Packs regular files only: krew does not unpack symlinks, and creates `kubectl-heliostat` itself.
fn pack_program(binary: &Path, output: &Path) -> Result<()> {
    let plain = output.with_extension("");
    let mut tar = tar::Builder::new(
        File::create(&plain).with_context(|| format!("cannot create {}", plain.display()))?,
    );
    for (name, mode, file) in
        [("heliostat", 0o755, binary), ("LICENSE", 0o644, &paths::checkout().join("LICENSE"))]
    {
        archive::append(&mut tar, name, mode, fs::metadata(file)?.len(), File::open(file)?)?;
    }
    tar.finish()?;
    Command::new("gzip").args(["--force", "--no-name", "--"]).arg(plain).run()
}

fn krew_manifest(url: &str, sha256: &str) -> String {
    let (url, architecture) = (serde_json::Value::from(url), archive::architecture());
    format!(
        "apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: heliostat
spec:
  version: v{VERSION}
  shortDescription: See why Ray and training workloads are stuck
  description: |
    Shows the status and the logs of Ray workloads and Kubeflow training jobs,
    finds why one is stuck, and checks manifests before they are applied.
  platforms:
    - selector:
        matchLabels:
          os: linux
          arch: {architecture}
      uri: {url}
      sha256: \"{sha256}\"
      bin: heliostat
"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_may_have_a_port_and_no_tag() {
        assert!(repository("registry.example:5000/team/heliostat").is_ok());
        for bad in ["", "registry.example/heliostat:1", "registry.example/Team/heliostat", "a\nb"] {
            assert!(repository(bad).is_err(), "{bad}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_programs_archive_unpacks_to_something_that_runs() {
        let folder =
            std::env::temp_dir().join(format!("heliostat-dist-test-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("built"), "#!/bin/sh\necho ran").unwrap();
        pack_program(&folder.join("built"), &folder.join("a-0.1.0.tar.gz")).unwrap();
        let said = Command::new("sh")
            .args(["-c", "tar -xvzf a-0.1.0.tar.gz && ./heliostat"])
            .current_dir(&folder)
            .capture();
        fs::remove_dir_all(&folder).unwrap();
        assert_eq!(said.unwrap(), "heliostat\nLICENSE\nran\n");
    }
}
