//! One-layer image archives that are both an OCI layout and what `docker load` reads.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::process::Run;

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const NAME_ANNOTATION: &str = "io.containerd.image.name";

/// What a container runtime calls an image once it is loaded.
#[derive(Debug, PartialEq)]
pub struct Identity {
    pub name: String,
    pub digest: String,
}

/// Packs the tar file `layer` as the image `name`, with `config` as its OCI execution parameters.
/// Equal input gives equal bytes.
pub fn write(output: &Path, name: &str, config: &Value, layer: &Path) -> Result<()> {
    let layer_blob = Blob::of_file(layer)?;
    let rootfs = json!({"type": "layers", "diff_ids": [layer_blob.digest()]});
    let config =
        json!({"architecture": architecture(), "os": "linux", "config": config, "rootfs": rootfs})
            .to_string();
    let config_blob = Blob::of(&config);
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": config_blob.descriptor("application/vnd.oci.image.config.v1+json"),
        "layers": [layer_blob.descriptor("application/vnd.oci.image.layer.v1.tar")],
    })
    .to_string();
    let manifest_blob = Blob::of(&manifest);
    let mut entry = manifest_blob.descriptor(MANIFEST_TYPE);
    entry["annotations"] = json!({NAME_ANNOTATION: full_name(name), "org.opencontainers.image.ref.name": full_name(name)});
    let for_docker =
        json!([{"Config": config_blob.path(), "RepoTags": [name], "Layers": [layer_blob.path()]}]);

    let file =
        File::create(output).with_context(|| format!("cannot create {}", output.display()))?;
    let mut archive = tar::Builder::new(BufWriter::new(file));
    for (path, text) in [
        ("oci-layout".into(), json!({"imageLayoutVersion": "1.0.0"}).to_string()),
        ("index.json".into(), json!({"schemaVersion": 2, "manifests": [entry]}).to_string()),
        ("manifest.json".into(), for_docker.to_string()),
        (manifest_blob.path(), manifest),
        (config_blob.path(), config),
    ] {
        append(&mut archive, &path, 0o644, text.len() as u64, text.as_bytes())?;
    }
    append(&mut archive, &layer_blob.path(), 0o644, layer_blob.size, File::open(layer)?)?;
    Ok(archive.into_inner()?.flush()?)
}

/// Adds a file owned by root and without a timestamp, so that archives are reproducible.
pub fn append(
    archive: &mut tar::Builder<impl Write>,
    path: &str,
    mode: u32,
    size: u64,
    data: impl Read,
) -> Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    archive.append_data(&mut header, path, data).with_context(|| format!("cannot pack {path}"))
}

/// Reads the identity without reading the layers. `None` for an archive from an older Docker.
pub fn identity(archive: &Path) -> Result<Option<Identity>> {
    let read = || -> Result<_> {
        for entry in tar::Archive::new(File::open(archive)?).entries_with_seek()? {
            let entry = entry?;
            if entry.path()? == Path::new("index.json") {
                let index: Value = serde_json::from_reader(entry)?;
                let image = &index["manifests"][0];
                let stated =
                    image["annotations"][NAME_ANNOTATION].as_str().zip(image["digest"].as_str());
                return Ok(stated
                    .map(|(name, digest)| Identity { name: name.into(), digest: digest.into() }));
            }
        }
        Ok(None)
    };
    read().with_context(|| format!("{} is not an uncompressed image archive", archive.display()))
}

/// The name under which the kubelet looks for the image that a pod calls `name`.
pub fn full_name(name: &str) -> String {
    match name.split_once('/') {
        Some((host, _)) if host == "localhost" || host.contains(['.', ':']) => name.into(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}

pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub fn sha256(file: &Path) -> Result<String> {
    // xtask is built unoptimised, which is too slow for hundreds of megabytes.
    let line = Command::new("sha256sum").stdin(File::open(file)?).read()?;
    Ok(line.chars().take_while(char::is_ascii_hexdigit).collect())
}

struct Blob {
    sha256: String,
    size: u64,
}

impl Blob {
    fn of(text: &str) -> Self {
        Self { sha256: format!("{:x}", Sha256::digest(text)), size: text.len() as u64 }
    }

    fn of_file(path: &Path) -> Result<Self> {
        Ok(Self { sha256: sha256(path)?, size: fs::metadata(path)?.len() })
    }

    fn digest(&self) -> String {
        format!("sha256:{}", self.sha256)
    }

    fn path(&self) -> String {
        format!("blobs/sha256/{}", self.sha256)
    }

    fn descriptor(&self, media_type: &str) -> Value {
        json!({"mediaType": media_type, "digest": self.digest(), "size": self.size})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_completed_as_the_kubelet_does() {
        assert_eq!(full_name("busybox:latest"), "docker.io/library/busybox:latest");
        assert_eq!(full_name("rayproject/ray:2.55.1"), "docker.io/rayproject/ray:2.55.1");
        for complete in [
            "localhost/heliostat:1",
            "registry.example/team/heliostat:1",
            "registry:5000/heliostat:1",
        ] {
            assert_eq!(full_name(complete), complete);
        }
    }
}
