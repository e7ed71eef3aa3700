//! The example of real DDP that resumes from its checkpoint, and the log that its ranks share.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Json, Namespace, Nodes, cluster_folder, example};

pub struct Resumable {
    folder: PathBuf,
}

/// A step that rank 0 has saved.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub number: u64,
    /// In seconds since the epoch.
    pub time: f64,
    /// How often rank 0 had started by then.
    pub run: usize,
}

impl Resumable {
    pub const NAME: &str = "resumable";
    pub const MASTER: &str = "resumable-master-0";
    pub const WORKER: &str = "resumable-worker-0";
    pub const TEMPLATES: [&str; 2] =
        ["/spec/pytorchReplicaSpecs/Master/template", "/spec/pytorchReplicaSpecs/Worker/template"];

    /// Creates the job, as `edit` changes it. It runs on `nodes`, and never ends.
    pub fn create(ns: &Namespace, nodes: &Nodes, edit: impl FnOnce(Value) -> Value) -> Resumable {
        let folder = cluster_folder().join("shared").join(&ns.name);
        let [code, job] = example("training/resumable-pytorch.yaml").try_into().unwrap();
        let job = Self::TEMPLATES.iter().fold(job, |job, template| {
            let endless = json!({"name": "STEPS", "value": "1000000000"});
            (nodes.place(job, template))
                .with(&format!("{template}/spec/volumes/1/hostPath/path"), json!(folder))
                .with(&format!("{template}/spec/containers/0/env/-"), endless)
        });
        ns.create(&code);
        ns.create(&edit(job));
        Resumable { folder }
    }

    pub fn steps(&self) -> Vec<Step> {
        let mut run = 0;
        let step = |(time, text): (f64, String)| {
            run += usize::from(text.starts_with("rank 0 starts"));
            Some(Step { number: text.strip_prefix("step ")?.parse().ok()?, time, run })
        };
        self.log().into_iter().filter_map(step).collect()
    }

    /// How many processes have started to train, over all ranks.
    pub fn starts(&self) -> usize {
        self.log().iter().filter(|(_, text)| text.contains(" starts ")).count()
    }

    /// The log's clock.
    pub fn now() -> f64 {
        jiff::Timestamp::now().as_duration().as_secs_f64()
    }

    fn log(&self) -> Vec<(f64, String)> {
        let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        let entry = |line: &str| {
            let (time, text) = line.strip_suffix('\n')?.split_once(' ')?;
            Some((time.parse().ok()?, text.to_owned()))
        };
        log.split_inclusive('\n').filter_map(entry).collect()
    }
}
