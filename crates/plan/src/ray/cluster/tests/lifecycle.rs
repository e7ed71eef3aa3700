//! Rolling updates and the idle timeout, which depend on time and on Ray's replies.

use jiff::SignedDuration;
use model::annotations::{DRAIN_TIMEOUT, IDLE_TIMEOUT, MAX_UNAVAILABLE, UPGRADE_STRATEGY};
use model::ray::dashboard::{Answer, Reply};

use super::*;
use crate::Action;

/// Reconciles once a second, with Ray giving `reply` to every call.
fn pass_for(seconds: u32, reply: &Reply, world: &mut World) {
    for _ in 0..seconds {
        if let Some(call) = world.plan().ray_calls.pop() {
            world.answers = vec![Answer { call, at: world.now, reply: reply.clone() }];
        }
        world.reconcile(usize::MAX);
        world.finish_deletions();
    }
}

fn edit_head(world: &mut World) {
    world.cluster["spec"]["headGroupSpec"]["rayStartParams"] = json!({"num-cpus": "1"});
}

fn list(items: Value, total: u32) -> Value {
    json!({"data": {"result": {"result": items, "total": total}}})
}

/// The replies of a Ray that has run `jobs` jobs and has only its internal actors left.
fn idle_after(jobs: u32) -> Vec<Value> {
    let actors = ["ProxyActor", "TelemetryAgent", "_TelemetryAgent"]
        .map(|class| json!({"class_name": class}));
    vec![
        list(json!([]), jobs),
        json!({"driver": {"is_active": "INACTIVE"}}),
        Value::Null,
        list(json!(actors), 3),
    ]
}

/// One reply for each kind of work, followed by replies that cannot be read.
fn not_idle() -> Vec<Reply> {
    let busy = [
        (0, list(json!([{"status": "PENDING"}]), 1)),
        (1, json!({"driver": {"is_active": "ACTIVE"}})),
        (2, json!({"applications": {"app": {}}})),
        (3, list(json!([{"class_name": "Counter"}]), 1)),
        (
            3,
            json!({"data": {"result": {"result": [{"class_name": "ProxyActor"}], "num_filtered": 2}}}),
        ),
    ];
    let with = |(index, part): (usize, Value)| {
        let mut read = idle_after(1);
        read[index] = part;
        Reply::Read(read)
    };
    let unreadable = [Reply::Unreachable(String::new()), Reply::Read(vec![Value::Null; 4])];
    busy.into_iter().map(with).chain(unreadable).collect()
}

#[test]
fn the_head_waits_for_any_work_with_no_deadline_and_workers_wait_for_the_head() {
    for (reply, timeout) in
        not_idle().iter().flat_map(|reply| [(reply, None), (reply, Some("off"))])
    {
        let mut world = running(&[group("small", 1, 1)]);
        let before = [names(&world, "headgroup"), names(&world, "small")];
        world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate"});
        merge(&mut world.cluster["metadata"]["annotations"], &json!({DRAIN_TIMEOUT: timeout}));
        world.cluster["spec"]["workerGroupSpecs"][0]["labels"] = json!({"a": "b"});
        edit_head(&mut world);
        pass_for(3, reply, &mut world);
        world.now += SignedDuration::from_hours(24);
        pass_for(3, reply, &mut world);
        assert_eq!(names(&world, "headgroup"), before[0], "{reply:?} {timeout:?}");

        world.now += SignedDuration::from_secs(30);
        pass_for(3, &Reply::Read(idle_after(1)), &mut world);
        assert_ne!(names(&world, "headgroup"), before[0]);
        world.converge();
        assert_eq!(names(&world, "small"), before[1]);
        world.run_pods();
        world.converge();
        assert_ne!(names(&world, "small"), before[1]);
    }
}

#[test]
fn only_the_clusters_own_timeout_ends_a_busy_head_even_if_that_fails_its_probe() {
    let (mut world, busy) = (running(&[]), &not_idle()[0]);
    let head = names(&world, "headgroup");
    world.cluster["metadata"]["annotations"] =
        json!({UPGRADE_STRATEGY: "RollingUpdate", DRAIN_TIMEOUT: "20s"});
    edit_head(&mut world);
    pass_for(5, busy, &mut world);
    let unready = json!([{"name": "ray", "state": {"running": {}}}]);
    world.child(&head[0])["status"] =
        json!({"phase": "Running", "podIP": "192.0.2.1", "containerStatuses": unready});
    pass_for(13, busy, &mut world);
    assert_eq!(names(&world, "headgroup"), head);
    pass_for(4, busy, &mut world);
    assert_ne!(names(&world, "headgroup"), head);
}

#[test]
fn an_unready_head_is_asked_for_its_work_unless_it_was_never_ready() {
    for (unready_since, is_kept) in
        [("2020-01-01T00:09:00Z", true), ("2020-01-01T00:00:00Z", false)]
    {
        let mut world = running(&[]);
        let head = names(&world, "headgroup");
        let ray =
            json!({"name": "ray", "state": {"running": {"startedAt": "2020-01-01T00:00:05Z"}}});
        let ready =
            json!({"type": "Ready", "status": "False", "lastTransitionTime": unready_since});
        world.child(&head[0])["status"] = json!({"phase": "Running", "podIP": "192.0.2.1", "containerStatuses": [ray], "conditions": [ready]});
        world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate"});
        edit_head(&mut world);
        pass_for(5, &not_idle()[0], &mut world);
        assert_eq!(names(&world, "headgroup") == head, is_kept);
    }
}

#[test]
fn under_any_strategy_an_edit_replaces_the_pods_that_can_hold_no_work() {
    let states = [
        (json!({"waiting": {"reason": "ImagePullBackOff"}}), true),
        (json!({"waiting": {"reason": "CrashLoopBackOff"}}), true),
        (json!({}), true),
        (json!({"running": {}}), false),
    ];
    for ((state, is_replaced), group_name) in
        states.iter().flat_map(|it| [(it, "headgroup"), (it, "small")])
    {
        let mut world = running(&[group("small", 1, 1)]);
        let (before, pod) =
            (Vec::from_iter(world.pods().map(name_of)), names(&world, group_name).remove(0));
        world.child(&pod)["status"] =
            json!({"containerStatuses": [{"name": "ray", "state": state}]});
        world.cluster["spec"]["workerGroupSpecs"][0]["labels"] = json!({"a": "b"});
        edit_head(&mut world);
        world.converge();
        let gone = Vec::from_iter(
            before.into_iter().filter(|name| world.pods().all(|it| name_of(it) != *name)),
        );
        assert_eq!(
            (gone, world.pods().count()),
            (Vec::from_iter(is_replaced.then_some(pod)), 2),
            "{state}"
        );
    }
}

#[test]
fn a_failing_sidecar_does_not_make_a_pod_free_to_replace() {
    let mut world = running(&[group("small", 3, 1)]);
    world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate"});
    let only_ray = json!({"phase": "Running", "podIP": "192.0.2.1", "containerStatuses": [{"name": "ray", "ready": true}]});
    let fail_sidecars = |world: &mut World, group: &str| {
        let pods = world
            .children
            .iter_mut()
            .filter(|it| it["metadata"]["labels"]["ray.io/group"] == group);
        pods.for_each(|pod| pod["status"] = only_ray.clone());
        names(world, group)
    };
    let workers = fail_sidecars(&mut world, "small");
    world.cluster["spec"]["workerGroupSpecs"][0]["labels"] = json!({"a": "b"});
    world.converge();
    assert_eq!(names(&world, "small")[..2], workers[1..]);

    let head = fail_sidecars(&mut world, "headgroup");
    edit_head(&mut world);
    pass_for(10, &not_idle()[0], &mut world);
    assert_eq!(names(&world, "headgroup"), head);
}

#[test]
fn only_a_healthy_worker_gets_the_time_to_drain() {
    let mut world = running(&[group("small", 2, 1)]);
    let workers = names(&world, "small");
    world.set_phase(&workers[0], "Pending");
    world.cluster["spec"]["workerGroupSpecs"][0]["replicas"] = json!(0);
    let graces = |world: &World| {
        let targets = world.plan().actions.into_iter().flat_map(|action| match action {
            Action::Delete { targets, .. } => targets,
            _ => Vec::new(),
        });
        targets.map(|target| target.grace_seconds).collect::<Vec<_>>()
    };
    assert_eq!(graces(&world), [None, Some(300)]);
    for (timeout, grace) in [("off", Some(365 * 24 * 3600)), ("0s", None), ("5m", Some(300))] {
        world.cluster["metadata"]["annotations"] = json!({DRAIN_TIMEOUT: timeout});
        assert_eq!(graces(&world).last(), Some(&grace), "{timeout}");
    }
    world.cluster["spec"]["suspend"] = json!(true);
    assert_eq!(graces(&world), [None; 3]);

    let drains_until = json!(world.now + SignedDuration::from_secs(300));
    world.children.last_mut().unwrap()["metadata"]["deletionTimestamp"] = drains_until;
    assert_eq!(graces(&world), [None, None, Some(30)]);
}

#[test]
fn only_a_cluster_that_ray_calls_idle_for_the_whole_timeout_is_suspended() {
    // The final case is a job that started and ended between two polls.
    for interruption in not_idle().into_iter().chain([Reply::Read(idle_after(2))]) {
        let mut world = running(&[]);
        world.cluster["metadata"]["annotations"] = json!({IDLE_TIMEOUT: "20s"});
        let idle = Reply::Read(idle_after(1));
        pass_for(15, &idle, &mut world);
        pass_for(3, &interruption, &mut world);
        pass_for(15, &idle, &mut world);
        assert_eq!(world.pods().count(), 1, "{interruption:?}");
        world.now += SignedDuration::from_secs(6);
        pass_for(4, &idle, &mut world);
        assert_eq!((world.pods().count(), &world.cluster["spec"]["suspend"]), (0, &json!(true)));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn a_roll_never_takes_more_than_its_share(
        (replicas, hosts, share) in (1..5u32, 1..3u32, 1..3u32),
        steps in prop::collection::vec(0..6usize, 0..30),
    ) {
        let mut world = running(&[group("small", replicas, hosts)]);
        let before = names(&world, "small");
        world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate", MAX_UNAVAILABLE: share.to_string()});
        world.cluster["spec"]["workerGroupSpecs"][0]["labels"] = json!({"a": "b"});
        for step in steps.into_iter().chain([3, 4, 3, 5].repeat(10)) {
            match step {
                4 => world.finish_deletions(),
                5 => world.run_pods(),
                writes => drop(world.reconcile(writes)),
            }
            let is_serving = |pod: &&Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
            let serving = world.pods_of("small").into_iter().filter(is_serving).count() as u32;
            prop_assert!(serving >= replicas.saturating_sub(share) * hosts);
        }
        prop_assert!(names(&world, "small").iter().all(|name| !before.contains(name)));
    }
}
