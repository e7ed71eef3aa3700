//! A head runs its tenant's code, and so may answer the operator with anything.

use std::io::{ErrorKind, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n";

fn endless(stream: &mut TcpStream) -> Result<()> {
    write!(stream, "{OK}\r\n")?;
    loop {
        stream.write_all(&[b'['; 1 << 16])?;
    }
}

fn huge(stream: &mut TcpStream) -> Result<()> {
    write!(stream, "{OK}Content-Length: {}\r\n\r\n", 1024 * MEBIBYTE)?;
    (0..1024).try_for_each(|_| stream.write_all(&vec![b' '; MEBIBYTE]))
}

/// A reply that is within the size limit as text, but takes hundreds of megabytes once parsed.
fn dense(stream: &mut TcpStream) -> Result<()> {
    let json = format!("[{}0]", r#"{"status":0},"#.repeat(MEBIBYTE / 4));
    write!(stream, "{OK}Content-Length: {}\r\n\r\n{json}", json.len())
}

fn dripping(stream: &mut TcpStream) -> Result<()> {
    write!(stream, "{OK}\r\n")?;
    loop {
        stream.write_all(b" ")?;
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Starts a cluster with an idle timeout, so that the operator polls this fake head.
fn run_head(
    ns: &Namespace,
    name: &str,
    answer: impl Fn(&mut TcpStream) -> Result<()> + Copy + Send + 'static,
) {
    let address = answer_as_a_pod(answer);
    let ports = json!([{"name": "dashboard", "containerPort": address.port()}]);
    let cluster = ray_cluster(name, 0).with(&format!("{HEAD_CONTAINER}/ports"), ports);
    ns.create(&cluster.with("/metadata/annotations", json!({"heliostat.dev/idle-timeout": "1h"})));
    ns.run_pod_at(&ns.wait_count(POD, &format!("ray.io/cluster={name}"), 1)[0], address.ip());
}

fn assert_replies_are_bounded(tenants: &Tenants) {
    let ns = &tenants.offender;
    let elsewhere: TcpListener = listen_as_a_pod();
    let target = elsewhere.local_addr().unwrap();
    run_head(ns, "redirecting", move |stream| {
        write!(
            stream,
            "HTTP/1.1 307 Temporary Redirect\r\nLocation: http://{target}/\r\nContent-Length: 0\r\n\r\n"
        )
    });
    run_head(ns, "endless", endless);
    run_head(ns, "huge", huge);
    run_head(ns, "dense", dense);
    run_head(ns, "dripping", dripping);

    // On a busy machine, a flood may hit the deadline before the size limit.
    let (too_long, too_slow) = ("longer than 4 MiB", "no answer within 5 s");
    for (name, causes) in [
        ("redirecting", ["HTTP 307"; 2]),
        ("endless", [too_long, too_slow]),
        ("huge", [too_long, too_slow]),
        ("dense", ["more than 8 MiB once it is decoded", too_slow]),
        ("dripping", [too_slow; 2]),
    ] {
        let diagnosis = ns.wait_diagnosis(RAY_CLUSTER, name, "ray-unreachable");
        assert!(
            causes.iter().any(|cause| diagnosis.text("/summary").contains(cause)),
            "{name}: {diagnosis}"
        );
    }
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(
        elsewhere.accept().map(drop).map_err(|error| error.kind()),
        Err(ErrorKind::WouldBlock)
    );
    tenants.assert_neighbour_is_served();
}

#[test]
fn replies_through_the_api_server_are_bounded_and_never_followed() {
    assert_replies_are_bounded(&Tenants::new());
}

#[test]
fn replies_to_an_operator_in_a_pod_are_bounded_and_never_followed() {
    let server =
        kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]).run().ok();
    let host = server.trim_start_matches("https://").rsplit_once(':').unwrap().0;
    let tenants = Tenants::with_variables(&[("KUBERNETES_SERVICE_HOST", host)]);
    assert_eq!(tenants.operator.wait_log("started")["ray_by_proxy"], false);
    assert_replies_are_bounded(&tenants);
}
