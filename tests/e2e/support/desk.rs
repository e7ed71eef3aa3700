//! A folder that a test shares with its pods. It outlives them, so it shows how often a job really ran.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use heliostat_tests::{Json, Namespace, Value, eventually, json};

use super::cluster_folder;

pub struct Desk(PathBuf);

impl Desk {
    pub fn new(ns: &Namespace) -> Desk {
        let desk = Desk(cluster_folder().join("desks").join(&ns.name));
        fs::create_dir_all(&desk.0).unwrap();
        desk.put("gated", include_str!("../files/gated.sh"));
        desk.put("on_worker.py", include_str!("../files/on_worker.py"));
        desk.put("hold.py", include_str!("../files/hold.py"));
        desk.put("counter.py", include_str!("../files/counter.py"));
        desk
    }

    /// Mounts it as `/desk` in the first container of a pod template.
    pub fn mount(&self, manifest: Value, template: &str) -> Value {
        manifest
            .with(&format!("{template}/spec/volumes/-"), json!({"name": "desk", "hostPath": {"path": self.0}}))
            .with(
                &format!("{template}/spec/containers/0/volumeMounts/-"),
                json!({"name": "desk", "mountPath": "/desk"}),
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

    /// An entrypoint that signs in, waits for [`Self::open`], and exits with `code`.
    pub fn gated(gate: &str, code: i32) -> String {
        format!("/desk/gated {gate} {code}")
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
        eventually(&format!("run {count} of {gate}"), || self.runs(gate), |runs| runs.len() >= count)
    }
}
