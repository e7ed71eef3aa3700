//! The programs that the benchmark compares: Heliostat, an upstream operator, or a bare client.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

pub const LIMIT: &str = "Limit";
pub const HELIOSTAT: &str = "Heliostat";
pub const KUBERAY: &str = "KubeRay";
pub const TRAINING_OPERATOR: &str = "Training Operator";
pub const JOB_SET: &str = "JobSet";

#[derive(Clone, Copy)]
pub enum Name {
    Limit,
    Heliostat,
    KubeRay,
    TrainingOperator,
    JobSet,
}

#[derive(Clone)]
pub struct Contender {
    pub name: Name,
    /// With its concurrency and rate limits raised.
    pub is_tuned: bool,
    /// Set only for the bare client.
    pub concurrency: Option<u32>,
    program: PathBuf,
}

impl Contender {
    pub fn new(name: Name, program: PathBuf) -> Contender {
        Contender { name, program, is_tuned: false, concurrency: None }
    }

    /// An upstream operator with default settings, and tuned. Its `--help` shows which one it is.
    pub fn peer(program: &Path) -> Result<[Contender; 2]> {
        let unusable =
            || format!("cannot run {}; give --peer the path of a binary", program.display());
        let program = program.canonicalize().with_context(unusable)?;
        let help = Command::new(&program).arg("--help").output().with_context(unusable)?;
        let name = match String::from_utf8_lossy(&help.stderr) {
            help if help.contains("-reconcile-concurrency") => Name::KubeRay,
            help if help.contains("-controller-threads") => Name::TrainingOperator,
            help if help.contains("-kube-api-qps") => Name::JobSet,
            _ => bail!("{} has the flags of no upstream operator", program.display()),
        };
        Ok([false, true]
            .map(|is_tuned| Contender { is_tuned, ..Contender::new(name, program.clone()) }))
    }

    pub fn for_trial(&self) -> Value {
        let name = self.title().to_lowercase().replace(' ', "-");
        let program = self.program.to_string_lossy();
        json!({"name": name, "program": program, "tuned": self.is_tuned, "concurrency": self.concurrency})
    }

    fn title(&self) -> &'static str {
        match self.name {
            Name::Limit => LIMIT,
            Name::Heliostat => HELIOSTAT,
            Name::KubeRay => KUBERAY,
            Name::TrainingOperator => TRAINING_OPERATOR,
            Name::JobSet => JOB_SET,
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.title(), if self.is_tuned { ", tuned" } else { "" })
    }
}
