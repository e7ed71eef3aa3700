//! Gang schedulers and Kueue, which the tests simulate.

use super::*;

const VOLCANO: Kind = Kind("scheduling.volcano.sh/v1beta1", "podgroups");
const PLUGINS: Kind = Kind("scheduling.x-k8s.io/v1alpha1", "podgroups");

fn served_by(scheduler: &str) -> Served {
    let ns = Namespace::fresh();
    let account =
        Account::with_chart_values(&ns, "singleNamespaceInstall=true,batchScheduler.enabled=true");
    Served {
        operator: Operator::start_with(&account, |command| {
            command.args(["--batch-scheduler", scheduler])
        }),
        ns,
    }
}

/// The head, the two workers and the submitter of a job with these labels.
fn pods_of_a_job(ns: &Namespace, labels: Value) -> Vec<Value> {
    ns.create(&ray_job("job", "true", 2).with("/metadata/labels", labels));
    run_job(ns, "job");
    ns.wait_count(POD, "", 4)
}

#[test]
fn volcano_gets_one_group_for_a_job_and_none_while_it_is_suspended() {
    serve_foreign_kind(VOLCANO, "PodGroup");
    let Served { ns, operator: _operator } = &served_by("volcano");
    for pod in pods_of_a_job(ns, json!({"volcano.sh/queue-name": "ml"})) {
        assert_fields(
            &pod,
            json!({"spec": {"schedulerName": "volcano"}, "metadata": {"annotations": {"scheduling.k8s.io/group-name": "ray-job-pg"}}}),
        );
    }
    let group = ns.wait_count(VOLCANO, "", 1).remove(0);
    assert_eq!(
        group["spec"],
        json!({"queue": "ml", "minMember": 3, "minResources": {"cpu": "1250m", "memory": "1736Mi"}})
    );
    ns.patch(RAY_JOB, "job", json!({"spec": {"suspend": true, "shutdownAfterJobFinishes": true}}));
    ns.wait_count(VOLCANO, "", 0);

    ns.create(&ray_cluster("own", 1));
    ns.wait_until(VOLCANO, "ray-own-pg", "/spec/minMember", 2);
    ns.set(VOLCANO, "ray-own-pg", "/spec/queue", "default");
    ns.set(RAY_CLUSTER, "own", &format!("{GROUP}/replicas"), 4);
    ns.wait_for(VOLCANO, "ray-own-pg", "more members", |it| {
        it["spec"]["minMember"] == 5 && it["spec"]["queue"] == "default"
    });
}

#[test]
fn yunikorn_is_told_of_every_task_group() {
    let Served { ns, operator: _operator } = &served_by("yunikorn");
    let labels = json!({"ray.io/gang-scheduling-enabled": "true", "yunikorn.apache.org/app-id": "app", "yunikorn.apache.org/queue": "ml"});
    for pod in pods_of_a_job(ns, labels) {
        assert_eq!(
            [pod.text("/spec/schedulerName"), pod.label("applicationId"), pod.label("queue")],
            ["yunikorn", "app", "ml"]
        );
        let groups =
            pod.text("/metadata/annotations/yunikorn.apache.org~1task-groups").parse().unwrap();
        let head = json!({"name": "headgroup", "minMember": 1, "minResource": {"cpu": "250m", "memory": "512Mi"}});
        assert_fields(
            &groups,
            json!([head, {"name": "workers"}, {"name": "submittergroup", "minMember": 1}]),
        );
        assert!(
            !groups
                .named("", pod.text("/metadata/annotations/yunikorn.apache.org~1task-group-name"))
                .is_null()
        );
    }
}

#[test]
fn scheduler_plugins_gets_a_group_for_a_jobs_cluster() {
    serve_foreign_kind(PLUGINS, "PodGroup");
    let Served { ns, operator: _operator } = &served_by("scheduler-plugins");
    let pods = pods_of_a_job(ns, json!({"ray.io/gang-scheduling-enabled": "true"}));
    assert!(pods.iter().all(|pod| pod["spec"]["schedulerName"] == "scheduler-plugins-scheduler"));
    let group = ns.wait_count(PLUGINS, "", 1).remove(0);
    assert_eq!(group["spec"]["minMember"], 3);
    assert_eq!(ns.list(POD, &format!("scheduling.x-k8s.io/pod-group={}", group.name())).len(), 3);
}

#[test]
fn kai_gets_the_queue_on_every_pod() {
    let Served { ns, operator: _operator } = &served_by("kai-scheduler");
    for pod in pods_of_a_job(ns, json!({"kai.scheduler/queue": "ml"})) {
        assert_eq!(
            [pod.text("/spec/schedulerName"), pod.label("kai.scheduler/queue")],
            ["kai-scheduler", "ml"]
        );
    }
}

#[test]
fn kueue_admits_evicts_and_admits_a_job_to_another_flavour() {
    let Served { ns, operator: _operator } = &served();
    let queued = ray_job("job", "true", 1)
        .with("/metadata/labels/kueue.x-k8s.io~1queue-name", "ml")
        .with("/spec/shutdownAfterJobFinishes", true)
        .with("/spec/suspend", true);
    for flavour in [json!({"flavour": "spot"}), json!({"flavour": "reserved"})] {
        ns.apply(&queued);
        ns.wait_until(RAY_JOB, "job", STAGE, "Suspended");
        ns.wait_diagnosis(RAY_JOB, "job", "queued");
        assert_eq!(ns.list(RAY_CLUSTER, "").len(), 0);

        let selector = "/spec/rayClusterSpec/workerGroupSpecs/0/template/spec/nodeSelector";
        ns.apply(&queued.clone().with("/spec/suspend", false).with(selector, flavour.clone()));
        let cluster = run_job(ns, "job");
        assert_eq!(
            ns.list(POD, &format!("{WORKERS},ray.io/cluster={cluster}"))[0]["spec"]["nodeSelector"],
            flavour
        );
        assert_fields(
            &ns.get(RAY_JOB, "job")["status"],
            json!({"rayClusterStatus": {"state": "ready"}, "diagnosis": null}),
        );
    }
}
