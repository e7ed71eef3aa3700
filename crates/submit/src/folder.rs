//! Chooses the files that go with a job.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};

pub const IGNORE_FILE: &str = ".heliostatignore";
const MAX_ENTRIES: usize = 50_000;
const NEVER_CODE: [&str; 5] = [".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints"];
/// A folder that has one of these is a virtual environment, whatever it is called.
const ENVIRONMENT_MARKS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
/// In the syntax of `.gitignore`.
const CREDENTIALS: &str = "\
    .env .env.* *.env !*.example !*.sample !*.template .envrc .netrc _netrc .pgpass .pypirc .npmrc \
    .git-credentials .s3cfg .boto .vault-token .ssh/ .aws/ .azure/ .kube/ .gnupg/ .docker/ \
    .huggingface/ **/.config/gcloud/ **/.cache/huggingface/*token* id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem \
    *.key *.p12 *.pfx *.jks *.keytab *.tfstate kubeconfig *.kubeconfig credentials credentials.json \
    *credentials*.json service?account*.json client_secret*.json kaggle.json secrets.toml \
    secrets.yaml secrets.yml secrets.json !credentials/";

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
        let (left_out, credentials) = mpsc::channel();
        let is_credential = credential_rules(&root)?;
        // Outside a repository, git would read no .gitignore of a parent folder.
        let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let mut walk = WalkBuilder::new(&root);
        walk.hidden(false).ignore(false).parents(is_in_repository).require_git(is_in_repository);
        walk.add_custom_ignore_filename(IGNORE_FILE).sort_by_file_name(Ord::cmp).filter_entry(
            move |entry| {
                let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
                let is_environment =
                    || ENVIRONMENT_MARKS.iter().any(|it| entry.path().join(it).exists());
                if NEVER_CODE.iter().any(|name| entry.file_name() == *name)
                    || (is_folder && is_environment())
                {
                    return false;
                }
                let is_secret = is_credential(entry.path(), is_folder);
                is_secret.then(|| left_out.send(entry.path().to_owned()));
                !is_secret
            },
        );

        let mut folder =
            Folder { root, entries: Vec::new(), credentials: Vec::new(), stray_links: Vec::new() };
        let advice =
            || format!("cannot read the folder. To leave something out, name it in {IGNORE_FILE}");
        for entry in walk.build() {
            folder.add(&entry.with_context(advice)?).with_context(advice)?;
            ensure!(
                folder.entries.len() <= MAX_ENTRIES,
                "the folder has more than {MAX_ENTRIES} files, with the last in {}. Name what is not code in \
                 {IGNORE_FILE}, and put data on a volume (--volume) or in a bucket",
                folder
                    .entries
                    .last()
                    .and_then(|it| it.path.iter().next())
                    .unwrap_or_default()
                    .display()
            );
        }
        folder.credentials = credentials.try_iter().map(|path| folder.relative(&path)).collect();
        Ok(folder)
    }

    fn add(&mut self, entry: &DirEntry) -> anyhow::Result<()> {
        // A rule that cannot be read would let through what it was meant to keep back.
        if let Some(error) = entry.error() {
            anyhow::bail!(
                "{error}. An ignore file must be UTF-8 text, with one pattern on each line"
            );
        }
        let (path, metadata) = (self.relative(entry.path()), entry.metadata()?);
        let content = match metadata.file_type() {
            _ if entry.depth() == 0 => return Ok(()),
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

/// A `!` line in the root's ignore file lets such a file through.
fn credential_rules(root: &Path) -> anyhow::Result<impl Fn(&Path, bool) -> bool + use<>> {
    let mut rules = GitignoreBuilder::new(root);
    rules.case_insensitive(true)?;
    for pattern in CREDENTIALS.split_whitespace() {
        rules.add_line(None, pattern)?;
    }
    let (rules, (own, _)) = (rules.build()?, Gitignore::new(root.join(IGNORE_FILE)));
    Ok(move |path: &Path, is_folder| {
        rules.matched(path, is_folder).is_ignore() && !own.matched(path, is_folder).is_whitelist()
    })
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
        ];
        let rules = [
            (".gitignore", "\u{feff}data/\r\n*.log\r\n"),
            (IGNORE_FILE, "!keep.log\n!ca.pem\n.*ignore\n"),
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
        assert_eq!(shown(folder.credentials.iter()), ".aws .env lib/ID_RSA");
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
    fn an_ignore_file_that_cannot_be_read_stops_the_run() {
        let root = with_files(&[("private", "")]);
        let utf16 = Vec::from_iter("\u{feff}private\n".encode_utf16().flat_map(u16::to_le_bytes));
        fs::write(root.path().join(IGNORE_FILE), utf16).unwrap();
        let error = format!("{:#}", Folder::read(root.path()).err().unwrap());
        assert!(error.contains(".heliostatignore") && error.contains("UTF-8"), "{error}");
    }
}
