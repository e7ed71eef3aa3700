use std::fs;
use std::path::PathBuf;

use heliostat_tests::{Namespace, Run, checkout, cluster_folder, kubectl};

use crate::support::follow_page;

#[test]
#[ignore = "slow"]
fn the_tutorial_works_as_written() {
    let ns = Namespace::fresh();
    follow_page("docs/tutorial.md", &checkout(), &kubeconfig_for(&ns));
}

/// A copy of the admin's kubeconfig whose context has the test's namespace, because the tutorial
/// passes no `-n`.
fn kubeconfig_for(ns: &Namespace) -> PathBuf {
    let path = cluster_folder().join(format!("{}.conf", ns.name));
    fs::copy(cluster_folder().join("admin.conf"), &path).unwrap();
    let namespace = format!("--namespace={}", ns.name);
    kubectl(&["config", "set-context", "--current", &namespace])
        .env("KUBECONFIG", &path)
        .run()
        .ok();
    path
}
