//! The preStop hook that drains a worker.
#![cfg(target_os = "linux")]

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{ray, worker};

/// Runs a worker's hook beside a process that looks like a raylet. Returns the arguments that `ray`
/// got.
fn request(pod_spec: Value) -> String {
    let pod = worker(json!({"template": {"spec": pod_spec}}), json!({}));
    let hook = ray(&pod)["lifecycle"]["preStop"]["exec"]["command"][3].as_str().unwrap();
    let pretend = ["-c", "printf raylet >/proc/$$/comm; echo; read", "raylet", "--node_id=c0ffee"];
    let mut raylet = Command::new("bash")
        .args(pretend)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    raylet.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    // The stub never reaches the head, so the hook treats the head as gone and exits.
    let stubs = r#"exec 3>&1; timeout() { [[ $2 == ray ]] && echo "${*:3}" >&3; }"#;
    let name = format!("heliostat-test-{}", raylet.id());
    let mut bash = Command::new("bash");
    let output = bash
        .args(["-c", &format!("{stubs}\n{hook}")])
        .env("RAY_CLOUD_INSTANCE_ID", &name)
        .output()
        .unwrap();
    raylet.wait().unwrap();
    std::fs::remove_file(format!("/dev/shm/{name}.draining")).expect("Serve's proxy was not told");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn ray_is_told_the_node_and_a_deadline_that_an_eviction_keeps_too() {
    let grace = |seconds| json!({"terminationGracePeriodSeconds": seconds});
    for (pod_spec, deadline) in [(json!({}), 25), (grace(600), 595), (grace(2), 0)] {
        let request = request(pod_spec);
        let expected = format!(
            "drain-node --node-id c0ffee --deadline-remaining-seconds {deadline} --reason "
        );
        assert!(request.starts_with(&expected), "{request}");
    }
}
