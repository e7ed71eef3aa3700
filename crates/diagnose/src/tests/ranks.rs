//! Training jobs, whose ranks fail within milliseconds of each other.

use super::*;

const LOST_PEER: &str =
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.7]:4211";

fn job(states: impl IntoIterator<Item = Value>) -> Fixture {
    let pods =
        states.into_iter().enumerate().map(|(rank, state)| pod(&format!("job-{rank}"), state));
    Fixture::of(Kind::PYTORCH_JOB, pods.collect::<Vec<_>>())
}

#[test]
fn the_rank_that_failed_first_is_named_although_its_peers_ended_sooner() {
    let logs = [("job-2/", json!("ValueError: the loss is nan")), ("log of", json!(LOST_PEER))];
    let report = job([ended(1, 10), ended(1, 10), ended(1, 11)]).report(&logs);
    assert_finding(
        &report,
        "Error container-failing",
        "of pod job-2 exited with code 1 (ValueError)",
    );
}

#[test]
fn the_next_pod_of_a_rank_is_not_judged_by_the_cached_log_or_spec_of_the_last() {
    let mut out_of_memory = ended(137, 10);
    out_of_memory["terminated"]["reason"] = json!("OOMKilled");
    for end in [ended(1, 10), out_of_memory] {
        let mut fixture = job([end]);
        let first = fixture.report(&[]).queries;
        fixture.pods[0]["metadata"]["uid"] = json!("next");
        assert!(!first.is_empty() && first.is_disjoint(&fixture.report(&[]).queries), "{first:?}");
    }
}

#[test]
fn with_many_ranks_few_logs_are_read_and_an_unusual_exit_code_is_preferred() {
    let states = (0..200).map(|rank| ended(if rank == 150 { 139 } else { 1 }, 10));
    let report = job(states)
        .report(&[("job-150/", json!("Segmentation fault")), ("log of", json!(LOST_PEER))]);
    assert_finding(&report, "Error container-failing", "pod job-150 exited with code 139");
    assert_eq!(report.queries.len(), 8);
}

#[test]
fn a_rank_that_lost_its_peer_is_reported_only_if_no_other_rank_fails() {
    let fixture = Fixture { second: 11, ..job([ended(1, 10), running()]) };
    let early = fixture.report(&[("log of", json!(LOST_PEER))]);
    assert_eq!(
        (summaries(&early), early.is_partial, early.recheck_at),
        (String::new(), true, Some(at(15)))
    );
    let late = Fixture { second: 15, ..fixture }.report(&[("log of", json!(LOST_PEER))]);
    assert_finding(&late, "Error container-failing", "pod job-0");
    assert!(!late.is_partial);
}

#[test]
fn a_crash_is_read_for_its_cause() {
    let with_log = |log: &str| job([running(), ended(1, 10)]).report(&[("log of", json!(log))]);
    assert_finding(
        &with_log("ssh: Could not resolve hostname job-worker-0"),
        "Error dns-failure",
        "pod job-1",
    );
    assert_finding(
        &with_log("ssh: Could not resolve hostname example.com"),
        "Error container-failing",
        "",
    );
    assert_finding(
        &with_log("DataLoader worker is killed by signal: Bus error."),
        "Error shared-memory-full",
        "",
    );
    assert_finding(&with_log("No module named 'ray'"), "Error missing-module", "module ray");
}

#[test]
fn a_wait_for_the_master_is_a_fault_unless_it_only_has_yet_to_listen() {
    let fixture = Fixture::of(
        Kind::PYTORCH_JOB,
        [pod("job-master-0", running()), in_init_container("a", "init-pytorch")],
    );
    let with_log = |log: &str| fixture.report(&[("log of", json!(log))]);
    assert_finding(
        &with_log(";; connection timed out; no servers could be reached"),
        "Error dns-failure",
        "pod job-master-0 is up",
    );
    assert_finding(
        &with_log("wait-for-peer: port-timeout: no answer"),
        "Error peer-unreachable",
        "pod job-master-0 is up",
    );
    assert_eq!(summaries(&with_log("wait-for-peer: port-closed: refused")), "");
}

#[test]
fn a_sidecar_is_not_blamed_for_its_rank() {
    let mut fixture = job([ended(1, 10)]);
    fixture.pods[0]["spec"]["initContainers"] =
        json!([{"name": "shipper", "restartPolicy": "Always"}]);
    fixture.pods[0]["status"]["initContainerStatuses"] =
        json!([{"name": "shipper", "state": ended(2, 5)}]);
    assert_finding(
        &fixture.report(&[("log of", json!("a line"))]),
        "Error container-failing",
        "container main of pod job-0",
    );
}

/// A rank that the kubelet has restarted, and that is ready again.
fn restarted(name: &str, node: &str, failed_at: i64) -> Value {
    let mut pod = pod(name, running());
    pod["spec"]["nodeName"] = json!(node);
    let main = &mut pod["status"]["containerStatuses"][0];
    (main["lastState"], main["restartCount"]) = (ended(1, failed_at), json!(1));
    pod
}

#[test]
fn a_time_out_on_several_nodes_is_reported_although_the_ranks_that_waited_run_again() {
    let pods = [restarted("job-0", "b", 10), restarted("job-1", "c", 25), pod("job-2", running())];
    let log = json!("RuntimeError: Timed out waiting 1800000ms for recv operation to complete");
    for second in [70, 95] {
        let fixture = Fixture { second, ..Fixture::of(Kind::PYTORCH_JOB, pods.clone()) };
        let report = fixture.report(&[("log of", log.clone())]);
        assert_finding(&report, "Error collective-failed", "; pod job-2 did not arrive");
    }
}

#[test]
fn the_first_cause_outlasts_its_victims_crashes_and_the_time_between_them() {
    let cause = "container main of pod job-0 exited with code 1 (ValueError)";
    let at_second = |second| {
        let pods = [restarted("job-0", "a", 40), restarted("job-1", "a", 100)];
        let mut fixture = Fixture { second, ..Fixture::of(Kind::PYTORCH_JOB, pods) };
        let diagnosis = json!({
            "code": "container-failing", "severity": "error", "summary": cause, "fix": "", "since": at(5),
        });
        fixture.object["status"] = json!({"diagnosis": diagnosis});
        summaries(&fixture.report(&[("log of", json!(LOST_PEER))]))
    };
    assert_eq!(at_second(110), format!("Error container-failing: {cause}"));
    assert_eq!(at_second(200), format!("Warning container-failing: {cause}"));
    assert_eq!(at_second(700), "");
}

#[test]
fn only_a_number_of_nodes_that_the_job_cannot_have_is_an_error() {
    for (flag, is_wrong) in
        [("4", true), ("2", true), ("4:8", true), ("3", false), ("2:8", false), ("$N", false)]
    {
        let command = json!(["torchrun", format!("--nnodes={flag}"), "a.py"]);
        let template = json!({"spec": {"containers": [{"name": "pytorch", "command": command}]}});
        let mut fixture = job([]);
        fixture.object["spec"] =
            json!({"pytorchReplicaSpecs": {"Worker": {"replicas": 3, "template": template}}});
        let report = summaries(&fixture.report(&[]));
        assert_eq!(report.starts_with("Error rendezvous-failed"), is_wrong, "{flag}: {report}");
    }
}
