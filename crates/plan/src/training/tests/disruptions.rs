use model::kind::Kind;
use model::time::Time;
use model::training::frameworks::*;
use model::training::{Framework, keys};
use model::view::{Health, Node, Proof};
use serde_json::{Value, json};

use super::world::World;

const ALL: [&str; 3] = ["j-master-0", "j-worker-0", "j-worker-1"];
const AFFINITY: &str =
    "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";

fn ddp(policy: &str, limit: Value) -> World<PyTorch> {
    let spec = json!({"runPolicy": {"backoffLimit": limit}});
    World::new(&[("Master", 1, policy), ("Worker", 2, policy)], spec).spread()
}

impl<F: Framework> World<F> {
    /// Starts each pod on a node that is named after it.
    fn spread(mut self) -> World<F> {
        self.settle();
        for name in self.names(Kind::POD) {
            self.set_health(&name, Health::Reporting);
            let spec = &mut self.pod(&name)["spec"];
            spec["nodeName"] = json!(format!("node-of-{name}"));
            spec["tolerations"] = json!([{"operator": "Exists", "tolerationSeconds": 300}]);
        }
        self.running()
    }

    fn set_health(&mut self, pod: &str, health: Health) {
        self.nodes.insert(Node { name: format!("node-of-{pod}"), health, ..Node::default() });
    }

    fn silence(&mut self, pod: &str) {
        self.set_health(pod, Health::Silent(self.now.into()));
    }

    /// The program handles SIGTERM, and exits with 0.
    fn preempt(&mut self, name: &str) {
        self.exit(name, 0);
        self.delete(name);
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "lastTransitionTime": Time::from(self.now)});
        self.pod(name)["status"]["conditions"] = json!([condition]);
    }

    fn refuse(&mut self, name: &str) {
        self.pod(name)["spec"]["nodeName"] = json!("bad");
        self.pod(name)["status"] = json!({"phase": "Failed", "reason": "UnexpectedAdmissionError"});
    }
}

#[test]
fn a_disruption_restarts_a_collective_for_free_unless_it_may_run_only_once() {
    for (policy, limit, expected) in [
        ("OnFailure", json!(null), "Restarting"),
        ("ExitCode", json!(1), "Restarting"),
        ("Never", json!(1), "Restarting"),
        ("Never", json!(null), "Failed"),
        ("OnFailure", json!(0), "Failed"),
    ] {
        let mut world = ddp(policy, limit);
        world.preempt("j-master-0");
        assert_eq!(world.settle(), expected, "{policy}");
        assert!(world.message().contains("preempted on node node-of-j-master-0"));
        assert_eq!((world.restarts(), world.disruptions().count), (0, 1));
        assert_eq!(world.deleted().len(), if expected == "Failed" { 1 } else { 3 });
    }
}

#[test]
fn a_drain_is_one_event_and_the_crashes_that_it_causes_are_free() {
    let mut world = ddp("ExitCode", json!(1));
    for count in 1..=3 {
        world.wait(5);
        world.preempt("j-worker-0");
        world.preempt("j-worker-1");
        world.exit("j-master-0", 1);
        assert_eq!(world.settle(), "Restarting");
        world.reap();
        world.wait(1);
        world = world.spread();
        assert_eq!((&*world.settle(), world.restarts()), ("Running", 0));
        assert_eq!((world.history().attempt, world.disruptions().count), (count, count));
    }
}

#[test]
fn a_failure_before_the_disruption_is_still_the_programs() {
    let mut world = ddp("ExitCode", json!(5));
    world.exit("j-master-0", 1);
    world.now += jiff::SignedDuration::from_secs(2);
    world.preempt("j-worker-0");
    assert_eq!(world.settle(), "Failed");
}

#[test]
fn a_crashed_rank_that_is_evicted_is_blamed_only_if_its_peers_nodes_still_report() {
    for (is_peer_lost, expected) in [(true, "Restarting"), (false, "Failed")] {
        let mut world = ddp("ExitCode", json!(5));
        let crash = {
            world.exit("j-master-0", 1);
            world.pod("j-master-0")["status"]["containerStatuses"].take()
        };
        world.now += jiff::SignedDuration::from_secs(2);
        world.preempt("j-master-0");
        world.pod("j-master-0")["status"]["containerStatuses"] = crash;
        assert_eq!(world.wait(45), "Running");
        if is_peer_lost {
            world.silence("j-worker-0");
        }
        assert_eq!((&*world.wait(15), world.restarts()), (expected, 0));
    }
}

#[test]
fn a_leader_that_exits_because_a_peer_was_preempted_has_not_succeeded() {
    let mut world = ddp("OnFailure", json!(null));
    world.preempt("j-worker-1");
    world.exit("j-master-0", 0);
    world.exit("j-worker-0", 0);
    assert_eq!(world.settle(), "Restarting");
    world.reap();
    world.settle();
    assert_eq!(world.names(Kind::POD), ALL);
}

#[test]
fn only_the_lost_pod_is_replaced_where_the_others_can_go_on() {
    let elastic = json!({"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3}});
    let mut elastic = World::<PyTorch>::new(&[("Worker", 3, "OnFailure")], elastic).spread();
    let mut independent = ddp("OnFailure", json!(1)).annotated(keys::RESTART_SCOPE, "Pod");
    for world in [&mut elastic, &mut independent] {
        world.preempt("j-worker-1");
        world.settle();
        assert_eq!(world.deleted(), ["j-worker-1"]);
        world.reap();
        assert_eq!((&*world.settle(), world.names(Kind::POD).len()), ("Running", 3));
        assert_eq!((world.restarts(), world.history().attempt), (0, 0));
    }
    let roles = [("PS", 1, "OnFailure"), ("Worker", 2, "OnFailure")];
    let mut with_servers = World::<TensorFlow>::new(&roles, json!({})).spread();
    with_servers.preempt("j-worker-1");
    with_servers.settle();
    assert_eq!(with_servers.deleted(), ["j-worker-1"]);
}

#[test]
fn an_mpi_job_follows_its_launchers_policy() {
    for (policy, pod, expected) in [
        ("Never", "j-launcher", "Failed"),
        ("Never", "j-worker-0", "Failed"),
        ("OnFailure", "j-worker-0", "Restarting"),
    ] {
        let roles = [("Launcher", 1, policy), ("Worker", 2, "")];
        let mut world = World::<Mpi>::new(&roles, json!({})).spread();
        world.preempt(pod);
        world.reap();
        assert_eq!(world.settle(), expected, "{policy} {pod}");
        assert_eq!(world.deleted().len(), if expected == "Failed" { 0 } else { 2 });
    }
}

#[test]
fn a_finished_rank_stays_finished() {
    for scope in ["Pod", "Job"] {
        let mut world = ddp("OnFailure", json!(null)).annotated(keys::RESTART_SCOPE, scope);
        world.exit("j-worker-0", 0);
        world.settle();
        world.remove("j-worker-0");
        world.departed.clear();
        // This one is collected before any reconcile has seen it end.
        world.exit("j-worker-1", 0);
        world.now += jiff::SignedDuration::from_secs(1);
        world.remove("j-worker-1");
        assert_eq!(world.settle(), "Running");
        world.departed.clear();
        world.settle();
        assert_eq!((world.names(Kind::POD), world.deleted()), (vec!["j-master-0".into()], vec![]));
        world.exit("j-master-0", 0);
        assert_eq!((&*world.settle(), world.history().unfinished), ("Succeeded", None));
    }
}

#[test]
fn a_pod_that_vanishes_unseen_never_runs_twice_under_never() {
    for (policy, expected) in [("Never", "Failed"), ("OnFailure", "Restarting")] {
        let mut world = ddp(policy, json!(null));
        world.remove("j-worker-0");
        world.departed.clear();
        assert_eq!(world.settle(), expected);
        assert!(!world.names(Kind::POD).contains(&"j-worker-0".to_owned()));
    }
}

#[test]
fn a_released_history_still_knows_which_ranks_had_pods() {
    let history = json!({"uid": "uid", "complete": {"master": 1, "worker": 2}}).to_string();
    let roles = [("Master", 1, "Never"), ("Worker", 2, "Never")];
    let mut world = World::<PyTorch>::new(&roles, json!({})).annotated(keys::HISTORY, &history);
    assert_eq!((&*world.settle(), world.names(Kind::POD)), ("Failed", vec![]));
}

#[test]
fn a_lost_rank_is_given_up_only_after_its_peers_have_stopped() {
    let mut world = ddp("OnFailure", json!(1));
    world.silence("j-worker-1");
    world.crash("j-master-0", false);
    assert_eq!((&*world.settle(), world.seconds_to_wake()), ("Running", Some(10)));
    assert_eq!((&*world.wait(10), world.deleted()), ("Restarting", ALL.map(String::from).into()));
    world.reap();
    assert_eq!(world.names(Kind::POD), ["j-worker-1"]);
    world.settle();
    assert_eq!((world.names(Kind::POD).len(), world.deleted().len()), (3, 0));
    assert_eq!((world.restarts(), world.history().attempt), (0, 1));
}

#[test]
fn a_job_that_may_be_advancing_waits_for_its_toleration() {
    let mut alone = World::<PyTorch>::new(&[("Master", 1, "OnFailure")], json!({})).spread();
    let (mut saving, mut once) = (ddp("OnFailure", json!(null)), ddp("Never", json!(null)));
    saving.exit("j-worker-0", 0);
    for (world, expected) in
        [(&mut alone, "Restarting"), (&mut saving, "Restarting"), (&mut once, "Failed")]
    {
        world.silence("j-master-0");
        assert_eq!((&*world.wait(299), world.deleted()), ("Running", vec![]));
        assert_eq!(world.wait(1), expected);
        assert!(world.message().contains("lost with node node-of-j-master-0"));
    }
}

#[test]
fn giving_up_one_of_the_lost_ranks_does_not_hurry_the_others() {
    let mut world = ddp("OnFailure", json!(null));
    ["a", "b", "c", "d"].into_iter().for_each(|it| world.set_health(it, Health::Reporting));
    world.silence(ALL[0]);
    world.wait(5);
    ALL[1..].iter().for_each(|pod| world.silence(pod));
    assert_eq!(world.wait(295), "Restarting");
    assert_eq!(world.names(Kind::POD), ALL[1..]);
    world.wait(5);
    assert_eq!(world.names(Kind::POD), ALL);
}

#[test]
fn a_node_that_returns_restarts_nothing_and_one_that_is_off_is_not_waited_for() {
    let mut world = World::<PyTorch>::new(&[("Master", 1, "OnFailure")], json!({})).spread();
    world.silence("j-master-0");
    world.wait(200);
    world.set_health("j-master-0", Health::Reporting);
    assert_eq!((&*world.wait(999), world.history().attempt), ("Running", 0));
    world.set_health("j-master-0", Health::Stopped(Proof::OutOfService));
    world.settle();
    assert_eq!((world.history().attempt, world.names(Kind::POD).len()), (1, 1));
    assert!(world.deleted().is_empty());
}

#[test]
fn a_suspended_job_releases_its_lost_rank_and_so_its_quota() {
    let mut world = ddp("Never", json!(null));
    world.job["spec"]["runPolicy"]["suspend"] = json!(true);
    world.silence("j-worker-1");
    world.wait(10);
    assert_eq!(world.names(Kind::POD), ALL);
    world.reap();
    assert_eq!((&*world.settle(), world.names(Kind::POD)), ("Suspended", vec![]));
    assert!(world.status.replica_statuses.values().all(|role| role.active == 0));
}

#[test]
fn refusals_back_off_and_later_pods_prefer_other_nodes() {
    let mut world = ddp("OnFailure", json!(1));
    for delay in [None, Some(2), Some(4)] {
        world.refuse("j-worker-0");
        world.settle();
        world.reap();
        world.settle();
        assert_eq!(world.seconds_to_wake(), delay);
        world.wait(delay.unwrap_or_default());
        world.now += jiff::SignedDuration::from_secs(1);
        world.pod("j-worker-0")["metadata"]["creationTimestamp"] = json!(world.now);
    }
    let other_node = json!({"key": "metadata.name", "operator": "NotIn", "values": ["bad"]});
    let preference = json!([{"weight": 100, "preference": {"matchFields": [other_node]}}]);
    assert_eq!(world.pod("j-master-0").pointer(AFFINITY), Some(&preference));
    assert_eq!(world.restarts(), 0);
}

#[test]
fn a_node_is_avoided_from_the_second_first_failure() {
    let mut world = ddp("OnFailure", json!(null)).annotated(keys::RESTART_SCOPE, "Job");
    for is_avoided in [false, true] {
        world.exit("j-worker-1", 137);
        world.settle();
        world.reap();
        world.wait(60);
        assert_eq!(world.pod("j-master-0").pointer(AFFINITY).is_some(), is_avoided);
        world = world.spread();
    }
}

#[test]
fn a_crash_that_follows_a_single_replacement_is_free_once() {
    for policy in ["ExitCode", "OnFailure"] {
        let roles = [("Chief", 1, policy), ("PS", 1, policy)];
        let spec = json!({"runPolicy": {"backoffLimit": 1}});
        let mut world = World::<TensorFlow>::new(&roles, spec).spread();
        let crash = |world: &mut World<_>| match policy {
            "ExitCode" => world.exit("j-chief-0", 1),
            _ => world.crash("j-chief-0", true),
        };
        world.wait(5);
        world.preempt("j-ps-0");
        world.wait(5);
        crash(&mut world);
        assert_eq!((&*world.settle(), world.deleted().len()), ("Restarting", 2));
        world.reap();
        world = world.spread();
        assert_eq!((&*world.settle(), world.restarts()), ("Running", 0));
        crash(&mut world);
        assert_eq!(world.settle(), "Failed");
    }
}

#[test]
fn an_eviction_from_a_held_node_does_not_make_the_peers_crashes_their_own() {
    let mut world = ddp("ExitCode", json!(1));
    world.pod("j-worker-1")["spec"]["volumes"] =
        json!([{"persistentVolumeClaim": {"claimName": "d"}}]);
    world.silence("j-worker-1");
    world.exit("j-master-0", 1);
    assert_eq!(world.wait(300), "Running");
    world.delete("j-worker-1");
    let condition =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"});
    world.pod("j-worker-1")["status"]["conditions"] = json!([condition]);
    assert_eq!(world.settle(), "Restarting");
    world.reap();
    world.wait(999);
    assert_eq!(world.names(Kind::POD), ["j-worker-1"]);
}

#[test]
fn a_rank_that_the_kubelet_restarted_after_a_reboot_is_disrupted() {
    for (limit, expected) in [(1, "Restarting"), (0, "Failed")] {
        let mut world = ddp("OnFailure", json!(limit));
        world.crash("j-worker-0", true);
        let end = &mut world.pod("j-worker-0")["status"]["containerStatuses"][0]["lastState"]["terminated"];
        (end["exitCode"], end["reason"]) = (json!(255), json!("Unknown"));
        assert_eq!((&*world.settle(), world.restarts()), (expected, 0));
    }
}

#[test]
fn no_reboot_of_an_independent_ranks_node_counts_against_the_limit() {
    let mut world = ddp("OnFailure", json!(1)).annotated(keys::RESTART_SCOPE, "Pod");
    for _ in 0..3 {
        world.wait(100);
        world.crash("j-worker-0", true);
        let end = &mut world.pod("j-worker-0")["status"]["containerStatuses"][0]["lastState"]["terminated"];
        (end["exitCode"], end["reason"]) = (json!(255), json!("Unknown"));
        assert_eq!(world.settle(), "Running");
    }
    world.crash("j-worker-0", true);
    assert_eq!(world.settle(), "Failed");
}

#[test]
fn a_rank_that_seemed_pending_runs_again_only_if_its_last_state_shows_that_it_never_ran() {
    for (last_phase, has_failed) in [(Some("Failed"), false), (Some("Pending"), true), (None, true)]
    {
        let mut world: World<PyTorch> = World::new(&[("Master", 1, "Never")], json!({}));
        world.settle();
        world.pod(ALL[0])["spec"]["nodeName"] = json!("cut-off");
        world.settle();
        world.delete(ALL[0]);
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
        world.pod(ALL[0])["status"] = json!({"phase": "Pending", "conditions": [condition]});
        world.settle();

        let mut last_state = world.children.remove(&(Kind::POD, ALL[0].to_owned())).unwrap();
        last_state["status"]["phase"] = json!(last_phase);
        world.departed.extend(last_phase.map(|_| last_state));
        assert_eq!(world.settle().contains("Failed"), has_failed);
        assert_eq!(world.names(Kind::POD).is_empty(), has_failed);
    }
}

#[test]
fn a_rank_that_ran_and_was_disrupted_before_it_was_recorded_restarts_its_peers() {
    let mut world: World<PyTorch> =
        World::new(&[("Master", 1, "OnFailure"), ("Worker", 2, "OnFailure")], json!({}));
    world.settle();
    world.start_all();
    world.preempt(ALL[1]);
    world.remove(ALL[1]);
    world.settle();
    assert_eq!((world.history().attempt, world.restarts()), (1, 0));
}

#[test]
fn an_independent_rank_is_replaced_and_waited_for_after_the_master_has_finished() {
    let mut world = ddp("OnFailure", json!(1)).annotated(keys::RESTART_SCOPE, "Pod");
    ALL[..2].iter().for_each(|name| world.exit(name, 0));
    world.wait(5);
    world.preempt(ALL[2]);
    world.settle();
    world.reap();
    world.settle();
    assert!(world.pod(ALL[2])["spec"]["initContainers"].is_null(), "it waits for the master");
    assert_eq!(world.wait(3600), "Running");
    world.exit(ALL[2], 0);
    assert_eq!((&*world.settle(), world.restarts()), ("Succeeded", 0));
}
