use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Sender};

use super::*;

/// A registry on the node's loopback that answers every request with `status`. With `None` it never
/// answers, and sends the connection to `held`.
fn registry(status: Option<&'static str>, held: &Sender<TcpStream>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let image = format!("{}/ray:1", listener.local_addr().unwrap());
    let held = held.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            // The runtime tries TLS first, and falls back when it is answered in plain HTTP.
            let is_tls = request.fill_buf().is_ok_and(|bytes| bytes.first() == Some(&0x16));
            match status.or(is_tls.then_some("400 Bad Request")) {
                Some(status) => drop(write!(
                    stream,
                    "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                )),
                None => drop(held.send(stream)),
            }
        }
    });
    image
}

fn with_image(name: &str, image: &str) -> Value {
    ray_cluster(name, 0).with(&format!("{HEAD_CONTAINER}/image"), image)
}

#[test]
#[ignore = "slow"]
fn a_pull_fails_by_name_credentials_or_network_and_a_slow_one_is_no_fault() {
    let ns = Namespace::fresh();
    // A pod cannot be deleted while its pull hangs, so these connections must be dropped before the
    // namespace.
    let (held, _unanswered) = mpsc::channel();
    let registry = |status| registry(status, &held);
    let closed =
        format!("{}/ray:1", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let cases = [
        ("misspelt", "Ray Project".to_owned(), "not a valid image name"),
        ("absent", registry(Some("404 Not Found")), "no such image or tag"),
        ("private", registry(Some("401 Unauthorized")), "denies access"),
        ("cut-off", closed, "cannot reach the registry"),
    ];
    for (name, image, _) in &cases {
        ns.create(&with_image(name, image));
    }
    for (name, _, cause) in &cases {
        expect(&ns, RAY_CLUSTER, name, "image-unavailable", cause);
    }

    let slow = ns.create(&with_image("slow", &registry(None)));
    crate::support::wait_past(slow.text("/metadata/creationTimestamp"), 12);
    expect_no_warning(&ns, "slow");
}

#[test]
#[ignore = "slow"]
fn an_image_lacks_bash_or_ray_or_is_for_another_processor() {
    let ns = Namespace::fresh();
    ns.create(&with_image("no-bash", "lab/busybox:1"));
    ns.create(
        &ray_cluster("no-ray", 0)
            .with(&format!("{HEAD_CONTAINER}/env"), json!([{"name": "PATH", "value": "/usr/bin"}])),
    );
    // A text file gives the same exec format error as a binary for another architecture.
    ns.create(&config_map("foreign", json!({"ray": "not a program"})));
    ns.create(
        &idle("foreign")
            .with(
                &format!("{HEAD}/volumes/-"),
                json!({"name": "bin", "configMap": {"name": "foreign", "defaultMode": 0o755}}),
            )
            .with(
                &format!("{HEAD_CONTAINER}/volumeMounts/-"),
                json!({"name": "bin", "mountPath": "/foreign"}),
            )
            .with(&format!("{HEAD_CONTAINER}/command"), json!(["/foreign/ray"])),
    );
    ns.create(&running("other-tool", "no-such-tool"));

    expect(&ns, RAY_CLUSTER, "no-bash", "image-unsuitable", "has no /bin/bash");
    expect(&ns, RAY_CLUSTER, "no-ray", "image-unsuitable", "has no ray on its PATH");
    expect(&ns, RAY_CLUSTER, "foreign", "image-unsuitable", "another processor");
    expect(&ns, RAY_CLUSTER, "other-tool", "container-failing", "code 127");
}
