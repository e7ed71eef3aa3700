//! The script in which PyTorch workers wait for the master.

use std::net::TcpListener;
use std::process::Command;

use model::training::frameworks::PyTorch;
use serde_json::json;

use super::world::World;

#[test]
fn the_wait_does_not_run_the_images_bash_env() {
    let master = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut world = World::<PyTorch>::new(&[("Master", 1, ""), ("Worker", 1, "")], json!({}));
    world.settle();
    let script = world.pod("j-worker-0")["spec"]["initContainers"][0]["args"][0]
        .as_str()
        .unwrap()
        .to_owned();
    let script = script
        .replace("j-master-0 23456", &format!("127.0.0.1 {}", master.local_addr().unwrap().port()));

    let hook = std::env::temp_dir().join(format!("heliostat-bash-env-{}", std::process::id()));
    std::fs::write(&hook, r#"echo "echo it has run" >"$BASH_ENV""#).unwrap();
    let output =
        Command::new("/bin/sh").args(["-c", &script]).env("BASH_ENV", &hook).output().unwrap();
    let afterwards = std::fs::read_to_string(&hook).unwrap();
    std::fs::remove_file(hook).unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "wait-for-peer: ready: 127.0.0.1 is up\n");
    assert!(afterwards.contains("BASH_ENV"), "{afterwards}");
}
