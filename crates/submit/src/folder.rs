//! Chooses the files that go with a job.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};

pub use crate::rules::IGNORE_FILE;
use crate::rules::{Rules, Verdict};

const MAX_ENTRIES: usize = 50_000;

pub struct Folder {
    pub root: PathBuf,
    /// Sorted, with each folder before its content.
    pub entries: Vec<Entry>,
    /// What was left out because it usually holds credentials.
    pub credentials: Vec<PathBuf>,
    /// The links that were left out, because they lead out of the folder or nowhere.
    pub stray_links: Vec<PathBuf>,
}

pub struct Entry {
    /// From the root.
    pub path: PathBuf,
    pub mode: u32,
    pub content: Content,
}

pub enum Content {
    Folder,
    /// Holds the size.
    File(u64),
    /// Holds the target, relative to the link.
    Link(PathBuf),
}

impl Folder {
    pub fn read(root: &Path) -> anyhow::Result<Folder> {
        let root =
            root.canonicalize().with_context(|| format!("cannot read {}", root.display()))?;
        let mut folder = Folder {
            root: root.clone(),
            entries: Vec::new(),
            credentials: Vec::new(),
            stray_links: Vec::new(),
        };
        folder.add_content(&root, &Rules::above(&root)?)?;
        Ok(folder)
    }

    fn add_content(&mut self, folder: &Path, inherited: &Rules) -> anyhow::Result<()> {
        let advice = |path: &Path| {
            format!("cannot read {}. To leave it out, name it in {IGNORE_FILE}", path.display())
        };
        let listed = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let (mut entries, rules) =
            (listed.with_context(|| advice(folder))?, inherited.within(folder)?);
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|it| it.is_dir()));
            let verdict = rules.judge(&path, is_folder);
            self.credentials.extend((verdict == Verdict::Credential).then(|| self.relative(&path)));
            if verdict == Verdict::Code {
                self.add(self.relative(&path), &entry.metadata().with_context(|| advice(&path))?)?;
                is_folder.then(|| self.add_content(&path, &rules)).transpose()?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, metadata: &fs::Metadata) -> anyhow::Result<()> {
        ensure!(
            self.entries.len() < MAX_ENTRIES,
            "the folder has more than {MAX_ENTRIES} files, with the last in {}. Name what is not code in \
             {IGNORE_FILE}, and put data on a volume (--volume) or in a bucket",
            path.iter().next().unwrap_or_default().display()
        );
        let content = match metadata.file_type() {
            kind if kind.is_dir() => Content::Folder,
            kind if kind.is_file() => Content::File(metadata.len()),
            kind if kind.is_symlink() => match self.target_of(&path) {
                Some(target) => Content::Link(target),
                None => {
                    self.stray_links.push(path);
                    return Ok(());
                }
            },
            // A socket, a pipe or a device means nothing on another machine.
            _ => return Ok(()),
        };
        self.entries.push(Entry { path, mode: metadata.permissions().mode() & 0o777, content });
        Ok(())
    }

    fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).unwrap_or(path).to_owned()
    }

    fn target_of(&self, link: &Path) -> Option<PathBuf> {
        let target = fs::canonicalize(self.root.join(link)).ok()?;
        let up = link.components().skip(1).map(|_| Component::ParentDir);
        Some(
            [Component::CurDir]
                .into_iter()
                .chain(up)
                .chain(target.strip_prefix(&self.root).ok()?.components())
                .collect(),
        )
    }

    /// The path from the root, if the file goes with the job.
    pub fn find(&self, file: &Path) -> Option<PathBuf> {
        let path = self.relative(&fs::canonicalize(self.root.join(file)).ok()?);
        self.entries.iter().any(|entry| entry.path == path).then_some(path)
    }

    /// The sizes and paths of the files, with the largest first.
    pub fn files(&self) -> Vec<(u64, &Path)> {
        let size =
            |entry: &Entry| if let Content::File(size) = entry.content { Some(size) } else { None };
        let mut files =
            Vec::from_iter(self.entries.iter().filter_map(|it| Some((size(it)?, &*it.path))));
        files.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        files
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    pub fn with_files(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        root
    }

    fn shown<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> String {
        Vec::from_iter(paths.map(|path| path.display().to_string())).join(" ")
    }

    #[test]
    fn only_code_is_chosen() {
        let empty = [
            "train.py",
            "data/a",
            "out/keep.log",
            "out/b.log",
            ".git/HEAD",
            "py/pyvenv.cfg",
            "lib/__pycache__/a.pyc",
            ".env",
            ".env.example",
            "lib/ID_RSA",
            ".aws/config",
            "ca.pem",
            "credentials/__init__.py",
            "credentials/token.txt",
            "secrets.yaml",
        ];
        let rules = [
            (".gitignore", "\u{feff}data/\r\n*.log\r\n"),
            (IGNORE_FILE, "!*.yaml\n!keep.log\n!ca.pem\n.*ignore\n"),
        ];
        let root = with_files(&[&empty.map(|path| (path, ""))[..], &rules].concat());
        for (link, target) in [
            ("lib/main", root.path().join("train.py")),
            ("out-there", root.path().join("..")),
            ("broken", "nothing".into()),
        ] {
            symlink(target, root.path().join(link)).unwrap();
        }

        let folder = Folder::read(root.path()).unwrap();
        let chosen = ".env.example ca.pem credentials credentials/__init__.py lib lib/main out out/keep.log train.py";
        assert_eq!(shown(folder.entries.iter().map(|it| &it.path)), chosen);
        assert_eq!(
            shown(folder.credentials.iter()),
            ".aws .env credentials/token.txt lib/ID_RSA secrets.yaml"
        );
        assert_eq!(shown(folder.stray_links.iter()), "broken out-there");
        assert!(
            matches!(&folder.entries[5].content, Content::Link(target) if target == Path::new("./../train.py"))
        );
        assert_eq!(
            ["./lib/main", "data/a"].map(|it| folder.find(Path::new(it))),
            [Some("train.py".into()), None]
        );
    }

    #[test]
    fn an_ignore_file_applies_however_it_was_saved_and_from_anywhere_in_the_repository() {
        let root = with_files(&[
            (".git/info/exclude", "local"),
            ("src/private", ""),
            ("src/local", ""),
            ("src/a", ""),
        ]);
        let utf16 = Vec::from_iter("\u{feff}private\r\n".encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [&utf16[..], b"# donn\xe9es\n/src/private"] {
            fs::write(root.path().join(".gitignore"), bytes).unwrap();
            let folder = Folder::read(&root.path().join("src")).unwrap();
            assert_eq!(shown(folder.entries.iter().map(|it| &it.path)), "a");
        }
    }
}
