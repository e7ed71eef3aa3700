//! Rolling updates and idleness, where the clock and Ray's answers decide.

use jiff::SignedDuration;
use model::annotations::{DRAIN_TIMEOUT, IDLE_TIMEOUT, MAX_UNAVAILABLE, UPGRADE_STRATEGY};
use model::ray::dashboard::{Answer, Reply};

use super::*;
use crate::Action;

/// Passes for that many seconds, with Ray giving this reply to whatever it is asked.
fn pass_for(seconds: u32, reply: &Reply, world: &mut World) {
    for _ in 0..seconds {
        if let Some(question) = world.plan().asks.pop() {
            world.answers = vec![Answer { question, at: world.now, reply: reply.clone() }];
        }
        world.pass(usize::MAX);
        world.finish_deletions();
    }
}

fn edit_head(world: &mut World) {
    world.cluster["spec"]["headGroupSpec"]["rayStartParams"] = json!({"num-cpus": "1"});
}

#[test]
fn the_head_waits_for_its_jobs_or_the_timeout_and_workers_wait_for_the_head() {
    let jobs = |status: &str| Reply::Read(vec![json!([{"status": status}])]);
    for (last_reply, wait) in [(jobs("SUCCEEDED"), 4), (jobs("RUNNING"), 12), (Reply::Unreachable(String::new()), 12)] {
        let mut world = running(&[group("small", 1, 1)]);
        let before = [names(&world, "headgroup"), names(&world, "small")];
        world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate", DRAIN_TIMEOUT: "20s"});
        world.cluster["spec"]["workerGroupSpecs"][0]["labels"] = json!({"a": "b"});
        edit_head(&mut world);
        pass_for(10, &jobs("PENDING"), &mut world);
        assert_eq!(names(&world, "headgroup"), before[0]);
        pass_for(wait, &last_reply, &mut world);
        assert_ne!(names(&world, "headgroup"), before[0]);
        world.converge();
        assert_eq!(names(&world, "small"), before[1]);
        world.run_pods();
        world.converge();
        assert_ne!(names(&world, "small"), before[1]);
    }
}

#[test]
fn a_failing_sidecar_does_not_make_a_pod_free_to_replace() {
    let mut world = running(&[group("small", 3, 1)]);
    world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate"});
    let only_ray =
        json!({"phase": "Running", "podIP": "192.0.2.1", "containerStatuses": [{"name": "ray", "ready": true}]});
    let fail_sidecars = |world: &mut World, group: &str| {
        let pods = world.children.iter_mut().filter(|it| it["metadata"]["labels"]["ray.io/group"] == group);
        pods.for_each(|pod| pod["status"] = only_ray.clone());
        names(world, group)
    };
    let workers = fail_sidecars(&mut world, "small");
    world.cluster["spec"]["workerGroupSpecs"][0]["labels"] = json!({"a": "b"});
    world.converge();
    assert_eq!(names(&world, "small")[..2], workers[1..]);

    let head = fail_sidecars(&mut world, "headgroup");
    edit_head(&mut world);
    pass_for(10, &Reply::Read(vec![json!([{"status": "RUNNING"}])]), &mut world);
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
    world.cluster["spec"]["suspend"] = json!(true);
    assert_eq!(graces(&world), [None; 3]);

    let drains_until = json!(world.now + SignedDuration::from_secs(300));
    world.children.last_mut().unwrap()["metadata"]["deletionTimestamp"] = drains_until;
    assert_eq!(graces(&world), [None, None, Some(30)]);
}

#[test]
fn only_a_cluster_that_ray_calls_idle_for_the_whole_timeout_is_suspended() {
    let actors = |class: &str| json!({"data": {"result": {"result": [{"class_name": class}]}}});
    let idle = vec![
        json!([{"status": "FAILED"}]),
        json!({"driver": {"is_active": "INACTIVE"}}),
        Value::Null,
        actors("ProxyActor"),
    ];
    let busy = [
        json!([{"status": "PENDING"}]),
        json!({"driver": {"is_active": "ACTIVE"}}),
        json!({"applications": {"app": {}}}),
        actors("Counter"),
    ];
    let with = |(index, read): (usize, Value)| Reply::Read([&idle[..index], &[read], &idle[index + 1..]].concat());
    let unreadable = [Reply::Unreachable(String::new()), Reply::Read(vec![Value::Null; 4])];
    for interruption in busy.into_iter().enumerate().map(with).chain(unreadable) {
        let mut world = running(&[]);
        world.cluster["metadata"]["annotations"] = json!({IDLE_TIMEOUT: "20s"});
        let idle = Reply::Read(idle.clone());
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
                writes => drop(world.pass(writes)),
            }
            let is_serving = |pod: &&Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
            let serving = world.pods_of("small").into_iter().filter(is_serving).count() as u32;
            prop_assert!(serving >= replicas.saturating_sub(share) * hosts);
        }
        prop_assert!(names(&world, "small").iter().all(|name| !before.contains(name)));
    }
}
