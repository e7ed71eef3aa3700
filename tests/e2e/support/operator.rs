//! Disturbances of the installed operator. Each is undone when dropped, however the test ends.

use heliostat_tests::api::{self, MERGE_PATCH};
use heliostat_tests::{Json, Kind, Output, POD, Run, checkout, eventually, helm, json};

const RELEASE: &str = "heliostat";
const NAMESPACE: &str = "heliostat-system";

pub struct OperatorAway(());

impl OperatorAway {
    pub fn begin() -> OperatorAway {
        scale(0);
        let away = OperatorAway(());
        wait_for_pods(0);
        away
    }
}

impl Drop for OperatorAway {
    fn drop(&mut self) {
        scale(1);
    }
}

fn scale(replicas: u32) {
    let path = format!("{}/{RELEASE}/scale", Kind("apps/v1", "deployments").path(NAMESPACE));
    // Use Helm's field manager, or the next `helm upgrade` would conflict with this edit.
    api::call(
        "PATCH",
        &(path + "?fieldManager=helm"),
        MERGE_PATCH,
        &json!({"spec": {"replicas": replicas}}),
    );
}

fn wait_for_pods(count: usize) {
    let running = || {
        api::get(&(POD.path(NAMESPACE) + "?fieldSelector=status.phase=Running"))
            .items("/items")
            .len()
    };
    eventually(&format!("{count} operator pods"), running, |&running| running == count);
}

/// The Helm release, with the values that it had.
pub struct Release {
    values: String,
    is_changed: bool,
}

impl Release {
    pub fn installed() -> Release {
        let values =
            helm(&["get", "values", RELEASE, "--namespace", NAMESPACE, "--output", "yaml"])
                .run()
                .ok();
        Release { values, is_changed: false }
    }

    /// Returns once the old operator has gone.
    pub fn upgrade(&mut self, setting: &str) {
        self.is_changed = true;
        self.install(&["--set", setting]).ok();
        wait_for_pods(1);
    }

    pub fn uninstall(&mut self) {
        self.is_changed = true;
        helm(&["uninstall", RELEASE, "--namespace", NAMESPACE, "--wait"]).run().ok();
        wait_for_pods(0);
    }

    pub fn restore(&mut self) {
        self.install(&[]).ok();
        self.is_changed = false;
    }

    fn install(&self, flags: &[&str]) -> Output {
        helm(&[
            "upgrade",
            "--install",
            RELEASE,
            "--namespace",
            NAMESPACE,
            "--wait",
            "--values",
            "-",
        ])
        .arg(checkout().join("deploy/helm/heliostat"))
        .args(flags)
        .run_with_input(&self.values)
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if self.is_changed {
            eprintln!("Restoring the release after a failure: {:?}", self.install(&[]));
        }
    }
}
