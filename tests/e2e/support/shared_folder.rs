//! A folder that a test shares with its pods. It outlives them, so it shows how often a job really
//! ran.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use heliostat_tests::{Json, Namespace, Value, eventually, json};

use super::cluster_folder;

pub struct SharedFolder(PathBuf);

impl SharedFolder {
    pub fn new(ns: &Namespace) -> SharedFolder {
        let shared = SharedFolder(cluster_folder().join("shared").join(&ns.name));
        fs::create_dir_all(&shared.0).unwrap();
        shared.put("gated", include_str!("../files/gated.sh"));
        shared.put("on_worker.py", include_str!("../files/on_worker.py"));
        shared.put("hold.py", include_str!("../files/hold.py"));
        shared.put("counter.py", include_str!("../files/counter.py"));
        shared
    }

    /// Mounts it as `/shared` in the first container of a pod template.
    pub fn mount(&self, manifest: Value, template: &str) -> Value {
        manifest
            .with(
                &format!("{template}/spec/volumes/-"),
                json!({"name": "shared", "hostPath": {"path": self.0}}),
            )
            .with(
                &format!("{template}/spec/containers/0/volumeMounts/-"),
                json!({"name": "shared", "mountPath": "/shared"}),
            )
    }

    pub fn put(&self, file: &str, text: &str) {
        fs::write(self.0.join(file), text).unwrap();
        fs::set_permissions(self.0.join(file), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }

    /// An entrypoint that records its run, waits for [`Self::open`], and exits with `code`.
    pub fn gated(gate: &str, code: i32) -> String {
        format!("/shared/gated {gate} {code}")
    }

    pub fn open(&self, gate: &str) {
        self.put(&format!("{gate}.open"), "");
    }

    /// The pod of each run that has reached this gate.
    pub fn runs(&self, gate: &str) -> Vec<String> {
        self.read(&format!("{gate}.runs")).lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn wait_runs(&self, gate: &str, count: usize) -> Vec<String> {
        eventually(
            &format!("run {count} of {gate}"),
            || self.runs(gate),
            |runs| runs.len() >= count,
        )
    }
}
