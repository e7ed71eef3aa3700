//! Decides which paths are left out of a job's code.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::Context;
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, Glob};

pub const IGNORE_FILE: &str = ".heliostatignore";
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
    secrets.yaml secrets.yml secrets.json **/credentials/** !credentials/ !**/credentials/**/*.py";

#[derive(PartialEq)]
pub enum Verdict {
    Code,
    Ignored,
    Credential,
}

/// The rules that apply in one folder. In each list, a later file overrules an earlier one.
#[derive(Clone)]
pub struct Rules {
    of_git: Vec<Gitignore>,
    own: Vec<Gitignore>,
    credentials: Gitignore,
}

impl Rules {
    /// What `root` inherits: outside a repository, git would read no file of a parent folder.
    pub fn above(root: &Path) -> anyhow::Result<Rules> {
        let mut credentials = GitignoreBuilder::new(root);
        credentials.case_insensitive(true)?;
        for pattern in CREDENTIALS.split_whitespace() {
            credentials.add_line(None, pattern)?;
        }
        let mut rules =
            Rules { of_git: Vec::new(), own: Vec::new(), credentials: credentials.build()? };
        let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Ok(rules);
        };
        rules.of_git.push(GitignoreBuilder::new(top).build_global().0);
        rules.of_git.extend(read(top, ".git/info/exclude")?);
        let parents = Vec::from_iter(root.ancestors().skip(1).filter(|it| it.starts_with(top)));
        parents.into_iter().rev().try_fold(rules, |rules, folder| rules.within(folder))
    }

    pub fn within(&self, folder: &Path) -> anyhow::Result<Rules> {
        let mut rules = self.clone();
        rules.of_git.extend(read(folder, ".gitignore")?);
        rules.own.extend(read(folder, IGNORE_FILE)?);
        Ok(rules)
    }

    pub fn judge(&self, path: &Path, is_folder: bool) -> Verdict {
        let own = last_match(&self.own, path, is_folder);
        // `!*.yaml` does not mean secrets.yaml.
        let is_named = own.is_whitelist()
            && own.inner().is_some_and(|it| !it.original().contains(['*', '?', '[']));
        let is_never_code = NEVER_CODE.iter().any(|name| path.ends_with(name))
            || (is_folder && ENVIRONMENT_MARKS.iter().any(|it| path.join(it).exists()));
        if is_never_code || own.or(last_match(&self.of_git, path, is_folder)).is_ignore() {
            Verdict::Ignored
        } else if !is_named && self.credentials.matched(path, is_folder).is_ignore() {
            Verdict::Credential
        } else {
            Verdict::Code
        }
    }
}

fn last_match<'a>(files: &'a [Gitignore], path: &Path, is_folder: bool) -> Match<&'a Glob> {
    files.iter().rev().fold(Match::None, |found, file| found.or(file.matched(path, is_folder)))
}

/// The library's own reader drops every rule after a byte that is not UTF-8, and says nothing.
fn read(folder: &Path, name: &str) -> anyhow::Result<Option<Gitignore>> {
    let file = folder.join(name);
    let bytes = match std::fs::read(&file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        read => read.with_context(|| format!("cannot read {}", file.display()))?,
    };
    let mut rules = GitignoreBuilder::new(folder);
    for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
        rules.add_line(None, line).with_context(|| format!("correct {}", file.display()))?;
    }
    Ok(Some(rules.build()?))
}
