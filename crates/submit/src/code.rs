//! Packs a folder into Secrets. Their names come from their content, so an unchanged folder is
//! stored once.

use std::io::{self, Write};

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::folder::{Content, Entry, Folder, IGNORE_FILE};

pub const SECRET_PREFIX: &str = "heliostat-code-";
const MAX_PACKED_BYTES: usize = 20 << 20;
/// More cannot be code, and is refused without reading it.
const MAX_BYTES: u64 = 200 << 20;
/// A Secret holds 1 MiB, and the first one also holds the script.
const PART_BYTES: usize = 1000 << 10;
const UNPACK: &str = include_str!("unpack.py");
/// Any fixed time will do, from 1980 on: Ray puts the files in a ZIP archive.
const MODIFIED_AT: u64 = 1_577_836_800;
const LARGEST_NAMED: usize = 5;

pub struct Code {
    archive: Vec<u8>,
    /// The SHA-256 of the archive, which a pod checks.
    pub digest: String,
}

/// One of the Secrets that hold a job's code.
pub struct Part {
    pub name: String,
    /// Absent if the Secret must exist already.
    pub data: Option<Value>,
}

/// Fails as soon as the archive is too large.
struct Capped(Vec<u8>);

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.len() + bytes.len() <= MAX_PACKED_BYTES {
            true => self.0.write(bytes),
            false => Err(io::ErrorKind::FileTooLarge.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Code {
    pub fn pack(folder: &Folder) -> anyhow::Result<Code> {
        let bytes = folder.files().iter().fold(0, |sum: u64, (size, _)| sum.saturating_add(*size));
        ensure!(bytes <= MAX_BYTES, too_large(folder, bytes));
        let is_cap = |error: &anyhow::Error| {
            error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::FileTooLarge)
        };
        let archive = archive(folder).map_err(|error| {
            if is_cap(&error) { anyhow!(too_large(folder, bytes)) } else { error }
        })?;
        Ok(Code { digest: format!("{:x}", Sha256::digest(&archive)), archive })
    }

    pub fn bytes(&self) -> usize {
        self.archive.len()
    }

    pub fn names(&self) -> Vec<String> {
        let id = model::names::digest(&[&self.digest, UNPACK]);
        (0..self.archive.len().div_ceil(PART_BYTES))
            .map(|index| format!("{SECRET_PREFIX}{id}-{index}"))
            .collect()
    }

    /// All parts are mounted in one folder, so their keys differ.
    pub fn parts(&self) -> Vec<Part> {
        let parts = self.names().into_iter().zip(self.archive.chunks(PART_BYTES)).enumerate();
        let part = |(index, (name, bytes))| {
            let mut data = json!({format!("part-{index:02}"): BASE64_STANDARD.encode(bytes)});
            if index == 0 {
                data["unpack.py"] = json!(BASE64_STANDARD.encode(UNPACK));
            }
            Part { name, data: Some(data) }
        };
        parts.map(part).collect()
    }
}

fn archive(folder: &Folder) -> anyhow::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Capped(Vec::new()), Compression::default()));
    for Entry { path, mode, content } in &folder.entries {
        let mut header = Header::new_gnu();
        header.set_mode(*mode);
        header.set_mtime(MODIFIED_AT);
        header.set_size(0);
        match content {
            Content::Folder => {
                header.set_entry_type(EntryType::Directory);
                tar.append_data(&mut header, path, io::empty())?;
            }
            Content::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                tar.append_link(&mut header, path, target)?;
            }
            Content::File(_) => {
                // Read first, since a file that is being saved may no longer have its listed size.
                let bytes = std::fs::read(folder.root.join(path)).with_context(|| {
                    format!(
                        "cannot read {}. To leave it out, name it in {IGNORE_FILE}",
                        path.display()
                    )
                })?;
                header.set_size(bytes.len() as u64);
                tar.append_data(&mut header, path, &*bytes)?;
            }
        }
    }
    Ok(tar.into_inner()?.finish()?.0)
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1024)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

fn too_large(folder: &Folder, bytes: u64) -> String {
    let largest = folder.files().into_iter().take(LARGEST_NAMED);
    let largest = largest.map(|(bytes, path)| {
        format!("{:>12}  {}\n", size(bytes), text::line(&path.to_string_lossy(), 300))
    });
    format!(
        "the folder has {}, and the limit is {} MiB packed or {} MiB unpacked. Its largest files are:\n{}\
         Name what is not code in {IGNORE_FILE}. Data and checkpoints belong on a volume (--volume CLAIM:/PATH) \
         or in a bucket.",
        size(bytes),
        MAX_PACKED_BYTES >> 20,
        MAX_BYTES >> 20,
        largest.collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::folder::tests::with_files;

    fn pack(root: &tempfile::TempDir) -> anyhow::Result<Code> {
        Code::pack(&Folder::read(root.path())?)
    }

    #[test]
    fn the_name_follows_content_and_modes_and_not_times_or_places() {
        let [first, copy] = [(); 2].map(|()| with_files(&[("a/b.py", "print(1)")]));
        let file = copy.path().join("a/b.py");
        File::open(&file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(pack(&first).unwrap().names(), pack(&copy).unwrap().names());
        fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
        assert_ne!(pack(&first).unwrap().names(), pack(&copy).unwrap().names());
    }

    #[test]
    fn a_huge_folder_is_refused_unread() {
        let root = with_files(&[("a.py", "")]);
        File::create(root.path().join("model.pt")).unwrap().set_len(50 << 30).unwrap();
        let error = pack(&root).err().unwrap().to_string();
        assert!(error.contains("51200.0 MiB  model.pt\n") && error.contains("--volume"), "{error}");
    }
}
