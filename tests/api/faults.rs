//! Leaders that die or freeze, and an API server that goes away, all in the middle of work.

mod throttling;
mod watches;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

const LEASE_NAME: &str = "heliostat-leader";
const PODS_IN_A_LOAD: usize = 3 * 10 + 10;

/// Creates three clusters and a training job, and returns once the operator has created a first
/// pod.
fn add_load(ns: &Namespace, round: usize) {
    ns.create(&sleeping_pytorch_job(&format!("job-{round}"), 9));
    (0..3)
        .for_each(|number| drop(ns.create(&ray_cluster(&format!("cluster-{round}-{number}"), 9))));
    ns.wait_list(POD, &format!("ray.io/cluster=cluster-{round}-0"), "a first pod", |pods| {
        !pods.is_empty()
    });
}

/// Checks the pod count and the deletes: a duplicate pod would either remain or have been deleted.
fn assert_each_pod_was_made_once(Served { ns, operator }: &Served, loads: usize) {
    ns.wait_count(POD, "", loads * PODS_IN_A_LOAD);
    operator.settle(ns, RAY_CLUSTER, "cluster-0-0");
    assert_eq!(
        (ns.list(POD, "").len(), ns.list(POD, HEADS).len()),
        (loads * PODS_IN_A_LOAD, loads * 3)
    );
    assert_eq!(
        operator.account.writes().into_iter().filter(|it| it.verb == "delete").collect::<Vec<_>>(),
        []
    );
}

#[test]
fn a_leader_that_is_killed_again_and_again_doubles_and_loses_no_pod() {
    const KILLS: usize = 5;
    let served = &mut served();
    for round in 0..KILLS {
        add_load(&served.ns, round);
        served.operator.kill();
        served.ns.set(LEASE, LEASE_NAME, "/spec/leaseDurationSeconds", 2);
        served.operator = Operator::start_with(&served.operator.account, |command| command);
    }
    assert_each_pod_was_made_once(served, KILLS);
    assert_eq!(served.ns.get(LEASE, LEASE_NAME)["spec"]["leaseTransitions"], KILLS);
}

/// Freezes the leader after `begin`, and thaws it once a standby has made `workers`. Returns its
/// writes from then on.
fn writes_after_a_freeze(
    begin: impl FnOnce(&Namespace),
    meanwhile: impl FnOnce(&Namespace),
    workers: usize,
) -> Vec<Request> {
    let Served { ns, operator: leader } = &served();
    leader.wait_log("leading");
    // Run the standby as the admin, whose requests are not in the audit log.
    let standby = Operator::start_with(&leader.account, |command| {
        command
            .env("KUBECONFIG", cluster_folder().join("admin.conf"))
            .args(["--leader-election-namespace", &ns.name])
    });
    begin(ns);
    leader.signal(Signal::STOP);
    meanwhile(ns);
    standby.wait_log("leading");
    ns.wait_count(POD, WORKERS, workers);

    let before = leader.account.writes().len();
    leader.signal(Signal::CONT);
    leader.wait_log("standing by");
    standby.settle(ns, RAY_CLUSTER, "cluster");
    ns.wait_count(POD, WORKERS, workers);
    assert_eq!(ns.list(POD, HEADS).len(), 1);
    leader.account.writes().split_off(before)
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_starts_no_write() {
    let create = |ns: &Namespace| drop(ns.create(&ray_cluster("cluster", 5)));
    assert_eq!(writes_after_a_freeze(|_| (), create, 5), []);
}

#[test]
fn a_leader_that_was_frozen_in_a_batch_does_not_finish_it() {
    const MOST_IN_FLIGHT: usize = 32;
    let begin = |ns: &Namespace| {
        let changes = api::watch(&(POD.path(&ns.name) + "?resourceVersion=0"));
        ns.create(&ray_cluster("cluster", 100));
        assert_eq!(changes.take(3).count(), 3);
    };
    // Only requests that were already in flight can still arrive.
    let writes = writes_after_a_freeze(begin, |_| (), 100);
    assert!(writes.len() <= MOST_IN_FLIGHT, "{writes:?}");
}

fn restart_api_server(ns: &Namespace) {
    let pid_of =
        |daemon| std::fs::read_to_string(cluster_folder().join(format!("{daemon}.pid"))).unwrap();
    let restart = |daemon| {
        let old = pid_of(daemon);
        kill_process(Pid::from_raw(old.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        eventually("its successor", || pid_of(daemon), |new| *new != old);
    };
    restart("kube-apiserver");
    eventually(
        "the API server",
        || kubectl(&["get", "--raw", "/readyz"]).run().code,
        |code| *code == Some(0),
    );
    // Restart the controller manager too, or its watches back off for up to 30 s and delay later
    // tests.
    restart("kube-controller-manager");
    ns.delete(SERVICE_ACCOUNT, "default");
    ns.wait_for(SERVICE_ACCOUNT, "default", "the controllers to be back", |_| true);
}

#[test]
#[ignore = "slow"]
fn an_api_server_that_restarts_and_watches_that_expire_cost_no_pod() {
    let ns = Namespace::exclusive();
    let served @ Served { ns, operator } = &Served { operator: Operator::start(&ns), ns };
    add_load(ns, 0);
    restart_api_server(ns);
    assert_each_pod_was_made_once(served, 1);

    // A restarted API server has an empty watch cache, so a watch that missed events must relist.
    let lists = || {
        operator
            .account
            .requests()
            .iter()
            .filter(|it| it.verb == "list" && it.resource == "pods")
            .count()
    };
    let lists_before = lists();
    operator.signal(Signal::STOP);
    let lost = [&ns.list(POD, HEADS)[0], &ns.list(POD, WORKERS)[0], &ns.get(POD, "job-0-worker-3")]
        .map(|pod| {
            ns.delete(POD, pod.name());
            pod.uid().to_owned()
        });
    let kept = ns.wait_count(POD, "", PODS_IN_A_LOAD - lost.len());
    restart_api_server(ns);
    operator.signal(Signal::CONT);
    assert_each_pod_was_made_once(served, 1);
    assert!(uids(&kept).iter().all(|uid| uids(&ns.list(POD, "")).contains(uid)));
    eventually("the pods to be listed anew", lists, |lists| *lists > lists_before);
}
