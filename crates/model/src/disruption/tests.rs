use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::nodes::{NodeAccess, Nodes};
use crate::view::{Health, Node, Proof};

fn at(second: i64) -> Time {
    Timestamp::from_second(second).unwrap().into()
}

/// A pod on node `a` that never restarts. `changes` are JSON Pointers with their values.
fn pod(changes: &[(&str, Value)]) -> Arc<Pod> {
    let toleration = json!({"key": "node.kubernetes.io/unreachable", "tolerationSeconds": 300});
    let mut pod = json!({
        "metadata": {"name": "p", "uid": "u"},
        "spec": {"nodeName": "a", "restartPolicy": "Never", "containers": [{"name": "c"}], "tolerations": [toleration]},
        "status": {"phase": "Running", "conditions": []},
    });
    for (pointer, value) in changes {
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        pod.pointer_mut(parent).unwrap()[field] = value.clone();
    }
    serde_json::from_value(pod).unwrap()
}

type Changes = Vec<(&'static str, Value)>;

fn exit(code: i32, reason: &str, second: i64) -> Changes {
    let end = json!({"exitCode": code, "reason": reason, "finishedAt": at(second)});
    vec![
        ("/status/phase", json!(if code == 0 { "Succeeded" } else { "Failed" })),
        ("/status/containerStatuses", json!([{"name": "c", "state": {"terminated": end}}])),
    ]
}

fn deleted(second: i64) -> Changes {
    vec![
        ("/metadata/deletionTimestamp", json!(at(second + 30))),
        ("/metadata/deletionGracePeriodSeconds", json!(30)),
    ]
}

fn target(reason: &str, second: i64) -> Changes {
    let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": at(second)});
    vec![("/status/conditions", json!([condition]))]
}

fn kubelet(reason: &str, message: &str) -> Changes {
    vec![("/status/reason", json!(reason)), ("/status/message", json!(message))]
}

#[test]
fn a_pods_own_exit_is_told_from_what_was_done_to_it() {
    use Outcome::*;
    let low = "The node was low on resource: memory. ";
    let greedy = format!(
        "{low}Container c was using 9Gi, request is 1Gi, has larger consumption of memory."
    );
    let over_limit = "Pod ephemeral local storage usage exceeds the total limit of containers 1Mi.";
    let by_kubelet = || target("TerminationByKubelet", 20);
    let cases = [
        (vec![], Active),
        (vec![exit(0, "Completed", 5)], Finished),
        (vec![exit(137, "OOMKilled", 5)], Failed),
        (vec![deleted(5)], Deleted),
        (vec![deleted(5), exit(0, "Completed", 5)], Deleted),
        (vec![deleted(6), exit(0, "Completed", 5)], Finished),
        // The eviction was never carried out.
        (vec![target("EvictionByEvictionAPI", 5)], Active),
        (vec![target("EvictionByEvictionAPI", 5), exit(0, "Completed", 9)], Finished),
        (vec![target("EvictionByEvictionAPI", 5), deleted(5)], Disrupted(Cause::Evicted)),
        (vec![target("EvictionByEvictionAPI", 6), deleted(6), exit(1, "Error", 5)], Failed),
        (
            vec![target("PreemptionByScheduler", 5), deleted(5), exit(0, "Completed", 7)],
            Disrupted(Cause::Preempted),
        ),
        (vec![target("DeletionByTaintManager", 5), deleted(5)], Disrupted(Cause::Tainted)),
        (
            vec![target("DeletionByPodGC", 5), vec![("/status/phase", json!("Failed"))]],
            Disrupted(Cause::NodeLost),
        ),
        // The kubelet's condition is later than the exit that it caused.
        (
            vec![by_kubelet(), kubelet("Terminated", ""), exit(0, "Completed", 5)],
            Disrupted(Cause::NodeShutdown),
        ),
        (
            vec![by_kubelet(), kubelet("Evicted", low), exit(137, "Error", 5)],
            Disrupted(Cause::NodePressure),
        ),
        (vec![by_kubelet(), kubelet("Evicted", &greedy), exit(0, "Completed", 5)], Failed),
        (vec![kubelet("Evicted", "The node was low on resource: pids."), exit(137, "", 5)], Failed),
        (vec![kubelet("Evicted", over_limit), exit(0, "Completed", 5)], Failed),
        (
            vec![kubelet("UnexpectedAdmissionError", ""), exit(137, "", 5)],
            Disrupted(Cause::Refused),
        ),
        (vec![kubelet("OutOfnvidia.com/gpu", ""), exit(137, "", 5)], Disrupted(Cause::Refused)),
        (vec![kubelet("SysctlForbidden", "Pod was rejected"), exit(137, "", 5)], Failed),
        (vec![exit(255, "Unknown", 5)], Disrupted(Cause::NodeRestarted)),
        (
            vec![exit(255, "Unknown", 5), target("DeletionByPodGC", 9), deleted(9)],
            Disrupted(Cause::NodeRestarted),
        ),
        (
            vec![exit(255, "Unknown", 5), target("EvictionByEvictionAPI", 9), deleted(9)],
            Disrupted(Cause::NodeRestarted),
        ),
        (vec![exit(255, "Error", 5)], Failed),
    ];
    for (changes, expected) in cases {
        let changes = changes.concat();
        assert_eq!(pod(&changes).outcome(), expected, "{changes:?}");
    }
}

/// Nodes `a`, `b` and so on.
fn nodes(health: &[Health]) -> Nodes {
    let node = |(name, &health): (char, _)| Node { name: name.into(), health, ..Node::default() };
    ('a'..).zip(health).map(node).collect()
}

fn release(pod: &Arc<Pod>, nodes: &Nodes, timeout: Option<i64>) -> Option<Release> {
    let hold = |_: &Pod, claim: &str| Some(Hold::Volume(claim.to_owned()));
    let lost = lost_pods(
        [pod],
        nodes,
        timeout.map(SignedDuration::from_secs),
        &hold,
        at(1000).timestamp(),
    );
    lost.first().map(|lost| lost.release.clone())
}

#[test]
fn a_pod_on_a_silent_node_keeps_its_place_until_there_is_a_reason() {
    let (up, silent) = (Health::Reporting, Health::Silent(at(1000)));
    let (plain, one_silent) = (pod(&[]), nodes(&[silent, up]));
    let tolerated = Some(Release::Toleration(at(1300).timestamp()));
    assert_eq!(release(&plain, &nodes(&[up, silent]), None), None);
    assert_eq!(release(&plain, &one_silent, None), tolerated);
    assert_eq!(release(&plain, &one_silent, Some(900)), tolerated);
    assert_eq!(
        release(&plain, &one_silent, Some(20)),
        Some(Release::Timeout(at(1020).timestamp()))
    );

    let patient = pod(&[("/spec/tolerations", json!([{"operator": "Exists"}]))]);
    assert_eq!(release(&patient, &one_silent, None), Some(Release::Never));

    let outage = nodes(&[silent, silent, up]);
    assert_eq!(release(&plain, &outage, Some(1)), Some(Release::Held(Hold::Outage)));
    let long_dead = Health::Silent(at(0));
    assert_eq!(release(&plain, &nodes(&[silent, long_dead, up]), None), tolerated);

    let writer = pod(&[("/spec/volumes", json!([{"persistentVolumeClaim": {"claimName": "d"}}]))]);
    let held = Some(Release::Held(Hold::Volume("d".to_owned())));
    assert_eq!(release(&writer, &one_silent, Some(1)), held);
    let off = nodes(&[Health::Stopped(Proof::OutOfService), silent, silent]);
    assert_eq!(release(&writer, &off, None), Some(Release::Stopped(Proof::OutOfService)));
}

#[test]
fn a_missing_node_is_off_only_if_it_was_seen_to_go() {
    let mut nodes = nodes(&[Health::Reporting]);
    assert_eq!(release(&pod(&[("/spec/nodeName", json!("new"))]), &nodes, None), None);
    nodes.remove("a", at(10));
    assert_eq!(release(&pod(&[]), &nodes, None), Some(Release::Stopped(Proof::Deleted)));
    let later = pod(&[("/metadata/creationTimestamp", json!(at(11)))]);
    assert_eq!(release(&later, &nodes, None), None);
}

#[test]
fn without_nodes_the_pods_conditions_tell() {
    let unready = |reason: &str| {
        let ready = json!({"type": "Ready", "status": "False", "reason": reason, "lastTransitionTime": at(7)});
        pod(&[(
            "/status/conditions",
            json!([ready, {"type": "ContainersReady", "status": "True"}]),
        )])
    };
    let (denied, pending) = (Nodes::default(), Nodes::unknown(NodeAccess::Pending));
    assert_eq!(release(&unready("ReadinessGatesNotReady"), &denied, None), None);
    let evicted =
        |second| pod(&[target("DeletionByTaintManager", second), deleted(second)].concat());
    assert_eq!(release(&evicted(950), &denied, None), None);
    assert_eq!(
        release(&evicted(900), &denied, None),
        Some(Release::Toleration(at(1230).timestamp()))
    );
    assert_eq!(release(&unready(""), &denied, None), Some(Release::AfterEviction));
    assert_eq!(release(&unready(""), &denied, Some(3)), Some(Release::Timeout(at(10).timestamp())));
    assert_eq!(release(&unready(""), &pending, Some(3)), Some(Release::Held(Hold::NodesUnknown)));
}

#[test]
fn pods_that_are_lost_together_count_once() {
    let mut record = Disruptions::default();
    let mut add = |name: &str, created, lost| {
        record.add(Disruption::vanished(name.to_owned(), at(lost)), at(created));
        record.count
    };
    let counts = [
        add("a", 0, 100),
        add("b", 0, 130),
        add("a", 0, 100),
        add("new", 105, 110),
        add("c", 0, 200),
    ];
    assert_eq!(counts, [1, 1, 1, 2, 3]);
}

#[test]
fn a_node_is_suspect_from_its_second_failure_for_a_day_and_the_list_is_bounded() {
    let mut record = Disruptions::default();
    let suspects = |record: &Disruptions, second| record.suspects(at(second)).count();
    record.add_failure("a", at(0));
    record.add_failure("b", at(0));
    assert_eq!(suspects(&record, 0), 0);
    record.add_failure("a", at(10));
    assert_eq!([suspects(&record, 10), suspects(&record, 10 + 24 * 3600)], [1, 0]);

    let suspect_all = |record: &mut Disruptions| {
        (0..99)
            .for_each(|it| record.suspect(&it.to_string(), Suspicion::Hardware("x".into()), at(20)))
    };
    suspect_all(&mut record);
    let full = record.clone();
    suspect_all(&mut record);
    assert_eq!((suspects(&record, 20), &record), (16, &full));
}

/// Later releases must read this.
#[test]
fn the_stored_record_never_changes() {
    let stored = json!({
        "count": 2,
        "latest": {"cause": "Refused", "pod": "p", "uid": "u", "node": "a", "at": at(5), "detail": "d"},
        "refusals": {"count": 1, "at": at(5), "cause": ""},
        "nodes": [
            {"node": "a", "why": {"refusal": "OutOfcpu"}, "at": at(5)},
            {"node": "b", "why": {"failures": 2}, "at": at(5)},
            {"node": "c", "why": {"hardware": "KernelDeadlock=True"}, "at": at(5)},
        ],
    });
    let record: Disruptions = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!((json!(record), record.suspects(at(5)).count()), (stored, 3));
}

#[test]
fn a_replacement_made_in_the_second_of_a_loss_is_lost_by_itself() {
    let lost = |name: &str, when| Disruption {
        cause: Cause::NodeLost,
        node: format!("node-of-{name}"),
        ..Disruption::vanished(name.to_owned(), at(when))
    };
    let mut record = Disruptions::default();
    record.add(lost("first", 100), at(0));
    record.add(lost("peer", 110), at(0));
    assert_eq!(record.count, 1);
    record.add(lost("second", 137), at(100));
    assert_eq!((record.count, record.latest), (2, Some(lost("second", 137))));
}
