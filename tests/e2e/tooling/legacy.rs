//! A converted legacy cluster on real Ray, and the logs of its jobs.

use super::*;
use crate::support::{HEAD, RayNamespace, SharedFolder, on_cluster};

/// Only a worker has a licence, and there is none until the autoscaler asks for one.
const DRIVER: &str = r#"
import os, ray
task = ray.remote(resources={"licence": 1})(lambda: os.environ["TEAM"])
print("team", ray.get(task.remote()))
"#;

#[test]
#[ignore = "slow"]
fn a_converted_cluster_scales_up_for_a_job_whose_log_is_followed() {
    let ns = &Namespace::fresh();
    let shared = SharedFolder::new(ns);
    shared.put("driver.py", DRIVER);
    let converted = heliostat(&["convert", "-f"])
        .arg(checkout().join("tests/files/legacy-cluster.yaml"))
        .run()
        .ok();
    ns.create(&shared.mount(documents(&converted).remove(0), HEAD));

    let gated = format!("echo before; {}; printf after", SharedFolder::gated("direct", 0));
    ns.create(&on_cluster("legacy", "submitted", "K8sJobMode", "python /shared/driver.py"));
    ns.create(&on_cluster("legacy", "direct", "HTTPMode", &gated));
    let [submitted, direct] = ["rayjob/submitted", "rayjob/direct"]
        .map(|job| Background::start(&mut command(ns, &["logs", "-f", job])));

    direct.wait_line("before");
    shared.open("direct");
    let lines = direct.finish();
    assert_eq!(
        lines.iter().filter(|line| matches!(line.as_str(), "before" | "after")).collect::<Vec<_>>(),
        ["before", "after"]
    );
    assert_eq!(command(ns, &["logs", "rayjob/direct"]).run().ok(), lines.join("\n") + "\n");

    ns.wait_success("submitted");
    let lines = submitted.finish();
    assert!(lines.iter().any(|line| line == "team vision"), "{lines:?}");
    assert_eq!(lines, ns.submitter_log("submitted").lines().collect::<Vec<_>>());
    let tree = command(ns, &["status", "rayjob/submitted"]).run().ok();
    for part in [
        "Complete",
        "job/submitted",
        "raycluster/legacy",
        "2/2 pods ready",
        "service/legacy-ray-head",
        "client :10001",
    ] {
        assert_contains(&tree, part);
    }
    println!("{tree}");
}
