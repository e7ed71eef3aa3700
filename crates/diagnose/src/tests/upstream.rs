//! KubeRay's pods, which wait for their head differently from Heliostat's.

use super::*;

fn waiting() -> Fixture {
    let worker = ray_node("worker", in_init_container("w", "wait-gcs-ready"));
    Fixture::of(Kind::RAY_CLUSTER, [ray_node("head", pod("h", running())), worker])
}

#[test]
fn grpc_errors_distinguish_dns_from_a_firewall() {
    let cases = [
        (
            "DNS resolution failed for h:6379: C-ares status is not ARES_SUCCESS: Timeout while \
             contacting DNS servers",
            "dns-failure",
            "time out",
        ),
        (
            "DNS resolution failed for h.team.svc.cluster.local:6379: Domain name not found",
            "dns-failure",
            "cannot find it",
        ),
        (
            "failed to connect to all addresses; last error: UNKNOWN: Timeout occurred: FD \
             Shutdown",
            "peer-unreachable",
            "cannot connect",
        ),
    ];
    for (line, code, part) in cases {
        assert_finding(
            &waiting().report(&[("log of", json!(line))]),
            &format!("Error {code}"),
            part,
        );
    }
}

#[test]
fn a_silent_wait_is_no_fault_until_it_is_overdue() {
    let log = [("log of", json!("41 seconds elapsed: Waiting for GCS to be ready."))];
    assert_eq!(summaries(&waiting().report(&log)), "");
    let overdue = Fixture { second: 400, ..waiting() }.report(&log);
    assert_finding(
        &overdue,
        "Warning no-progress",
        "container wait-gcs-ready runs and is not ready",
    );
}

#[test]
fn a_name_may_lag_behind_its_head() {
    let log = [("log of", json!("wait-for-head: no-such-name: DNS does not know h"))];
    assert_eq!(summaries(&Fixture { second: 15, ..waiting() }.report(&log)), "");
    assert_finding(
        &Fixture { second: 25, ..waiting() }.report(&log),
        "Error dns-failure",
        "DNS does not know h",
    );
}
