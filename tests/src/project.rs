//! A researcher's folder of code, and the commands that are typed in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, checkout, heliostat};

pub struct Project {
    pub kubeconfig: PathBuf,
    folder: tempfile::TempDir,
}

impl Project {
    pub fn empty(kubeconfig: PathBuf) -> Project {
        Project { kubeconfig, folder: tempfile::tempdir_in(crate::cluster_folder()).unwrap() }
    }

    /// A copy of `examples/project`.
    pub fn example(kubeconfig: PathBuf) -> Project {
        let project = Project::empty(kubeconfig);
        let source = checkout().join("examples/project/.");
        Command::new("cp").arg("-R").arg(source).arg(project.path()).run().ok();
        project
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// `words` are split at spaces.
    pub fn heliostat(&self, words: &str) -> Command {
        let mut command = heliostat(&Vec::from_iter(words.split(' ')));
        command.current_dir(self.path()).env("KUBECONFIG", &self.kubeconfig);
        command
    }
}
