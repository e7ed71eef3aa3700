//! The operator's image. The Containerfile makes the same one.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::archive;
use crate::cargo::{self, Profile};
use crate::{paths, step};

/// The chart's default. It is under `localhost`, so that it is never pulled from a public registry.
pub const REPOSITORY: &str = "localhost/heliostat";
pub const NAME: &str = concat!("localhost/heliostat:", env!("CARGO_PKG_VERSION"));

#[derive(clap::Args)]
pub struct Args {
    /// The image's name
    #[arg(long, value_name = "REPOSITORY:TAG", default_value = NAME, value_parser = tagged_name)]
    tag: String,
    /// Where to write the archive [default: target/heliostat-image.tar]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    step(format!("Building {}", args.tag));
    let output =
        args.output.clone().unwrap_or_else(|| paths::checkout().join("target/heliostat-image.tar"));
    pack(&cargo::static_heliostat(Profile::Release)?, &args.tag, &output)?;
    println!("{}", output.display());
    Ok(())
}

/// A debug build of the operator, for a local cluster.
pub struct DevBuild {
    pub binary: PathBuf,
    pub archive: PathBuf,
}

impl DevBuild {
    /// Builds into `folder`, where a later `cargo build` cannot replace the binary under a running
    /// test.
    pub fn new(folder: &Path) -> Result<Self> {
        step("Building the operator and its image, which takes a few minutes the first time");
        let built = cargo::static_heliostat(Profile::Dev)?;
        let (binary, archive) = (folder.join("heliostat"), folder.join("image.tar"));
        paths::remove_folder(folder)?;
        fs::create_dir_all(folder)?;
        fs::copy(built, &binary)?;
        pack(&binary, NAME, &archive)?;
        Ok(Self { binary, archive })
    }
}

pub fn pack(binary: &Path, name: &str, output: &Path) -> Result<()> {
    if let Some(folder) = output.parent() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let layer_path = output.with_added_extension("layer");
    let file = File::create(&layer_path)
        .with_context(|| format!("cannot write beside {}", output.display()))?;
    let mut layer = tar::Builder::new(file);
    archive::append(
        &mut layer,
        "heliostat",
        0o755,
        fs::metadata(binary)?.len(),
        File::open(binary)?,
    )?;
    layer.into_inner()?.flush()?;

    // The kubelet can check `runAsNonRoot` only against a number.
    let config = json!({"User": "65532:65532", "Entrypoint": ["/heliostat"], "Cmd": ["operator"]});
    let written = archive::write(output, name, &config, &layer_path);
    fs::remove_file(layer_path)?;
    written
}

pub fn tagged_name(name: &str) -> Result<String, &'static str> {
    let is_made_of =
        |text: &str, allowed: fn(char) -> bool| !text.is_empty() && text.chars().all(allowed);
    match name.rsplit_once(':') {
        Some((repository, tag))
            if is_made_of(
                repository,
                |c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-' | '/' | ':'),
            ) && is_made_of(tag, |c| c.is_ascii_alphanumeric() || "._-".contains(c)) =>
        {
            Ok(name.into())
        }
        _ => {
            Err("give a lower-case repository and a tag, such as registry.example/heliostat:0.1.0")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_needs_a_tag() {
        assert!(tagged_name("registry.example:5000/team/heliostat:v1.0-RC").is_ok());
        for bad in [
            "heliostat",
            "heliostat:",
            ":1",
            "registry.example:5000/heliostat",
            "Heliostat:1",
            "a b:1",
        ] {
            assert!(tagged_name(bad).is_err(), "{bad}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_archive_depends_on_the_binarys_content_alone() {
        let folder =
            std::env::temp_dir().join(format!("heliostat-image-test-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        let packed = |name: &str, content: &str, modified: u64| {
            let (binary, output) = (folder.join(name), folder.join(name).with_extension("tar"));
            fs::write(&binary, content).unwrap();
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(modified);
            File::open(&binary).unwrap().set_modified(time).unwrap();
            pack(&binary, NAME, &output).unwrap();
            (archive::identity(&output).unwrap().unwrap(), fs::read(output).unwrap())
        };
        let (first, again, other) =
            (packed("a", "one", 1), packed("b", "one", 2), packed("c", "two", 1));
        fs::remove_dir_all(&folder).unwrap();

        assert_eq!(first, again);
        assert_eq!(first.0.name, NAME);
        assert_ne!(first.0.digest, other.0.digest);
    }
}
