//! Running Ray workloads, as KubeRay leaves them.

use super::*;

const VERSION: &str = "/metadata/annotations/ray.io~1kuberay-version";
const DIGESTS: &str = "/metadata/annotations/heliostat.dev~1digests";

fn head_labels(cluster: &str) -> Value {
    json!({
        "app.kubernetes.io/created-by": "kuberay-operator",
        "app.kubernetes.io/name": "kuberay",
        "ray.io/cluster": cluster,
        "ray.io/identifier": format!("{cluster}-head"),
        "ray.io/node-type": "head",
    })
}

fn origin(owner: &Value) -> Value {
    json!({"ray.io/originated-from-cr-name": owner.name(), "ray.io/originated-from-crd": owner["kind"]})
}

/// Creates a ready cluster with two workers. One is from a release that gave them no index.
fn running_cluster(ns: &Namespace, manifest: &Value) -> Value {
    let (cluster, name) = (ns.create(manifest), manifest.name());
    let labels = head_labels(name);
    headless_service(ns, &cluster, &format!("{name}-head-svc"), &labels, &labels);
    let head = format!("{name}-head-zqd9n");
    running_pod(
        ns,
        &cluster,
        &head,
        &labels.clone().with("/ray.io~1group", "headgroup"),
        "ray-head",
    );
    let stamp = json!({"ray.io/kuberay-version": "v1.7.0", "ray.io/upgrade-strategy-recreate-hash": "FPL8V2ALH1"});
    ns.set(POD, &head, "/metadata/annotations", stamp);

    let old = labels.with("/ray.io~1group", "workers").with("/ray.io~1node-type", "worker");
    let new = old.clone().with("/ray.io~1worker-group-replica-index", "0");
    for (suffix, labels) in [("jggk4", old), ("t47xq", new)] {
        running_pod(
            ns,
            &cluster,
            &format!("{name}-workers-worker-{suffix}"),
            &labels,
            "ray-worker",
        );
    }
    let provisioned = true_since_long("RayClusterProvisioned", "AllPodRunningAndReadyFirstTime");
    set_status(
        ns,
        RAY_CLUSTER,
        name,
        json!({"state": "ready", "head": {"podName": head}, "conditions": [provisioned]}),
    )
}

fn cluster_owned_by(owner: &Value) -> Value {
    let name = format!("{}-t56qv", owner.name());
    child(owner, "ray.io/v1", "RayCluster", &name, &origin(owner))
        .with("/spec", ray_cluster("", 2)["spec"].take())
}

#[test]
fn a_cluster_is_adopted_without_a_write_to_its_pods_and_is_then_kept_whole() {
    let ns = &Namespace::fresh();
    let version =
        running_cluster(ns, &ray_cluster("old", 2)).text("/metadata/resourceVersion").to_owned();
    let mut changes =
        api::watch(&format!("{}?resourceVersion={version}", RAY_CLUSTER.path(&ns.name)));
    let pods = ns.list(POD, "");
    let operator = Operator::start(ns);
    assert_eq!(changes.next().unwrap().text("/object/status/endpoints/dashboard"), "8265");
    let cluster = ns.wait_until(RAY_CLUSTER, "old", "/status/readyWorkerReplicas", 2);
    operator.settle(ns, RAY_CLUSTER, "old");
    assert_eq!((ns.list(POD, ""), comings_and_goings(&operator)), (pods, vec![]));
    assert_eq!(cluster.condition("RayClusterProvisioned")["lastTransitionTime"], LONG_AGO);
    assert_fields(
        &ns.get(RAY_CLUSTER, "old")["status"],
        json!({"state": "ready", "diagnosis": null}),
    );

    ns.delete(POD, "old-head-zqd9n");
    let head = ns
        .wait_list(POD, HEADS, "a new head", |it| it.len() == 1 && it[0].name() != "old-head-zqd9n")
        .remove(0);
    // The new head matches the old Service's selector. Its version annotation makes KubeRay
    // re-annotate it instead of comparing hashes.
    assert_fields(head.at("/metadata/labels"), head_labels("old"));
    assert_eq!(head.at(VERSION), "heliostat");
}

#[test]
fn under_recreate_adopted_pods_stay_until_the_next_edit() {
    let ns = &Namespace::fresh();
    running_cluster(ns, &ray_cluster("old", 2).with("/spec/upgradeStrategy/type", "Recreate"));
    let operator = Operator::start(ns);
    let pods =
        ns.wait_list(POD, "", "digests", |pods| pods.iter().all(|pod| pod.at(DIGESTS).is_string()));
    operator.settle(ns, RAY_CLUSTER, "old");
    assert_eq!(comings_and_goings(&operator), []);
    assert_eq!(pods[0].at(VERSION), "heliostat");

    ns.set(RAY_CLUSTER, "old", &format!("{GROUP}/template/spec/containers/0/image"), "newer");
    let is_new = |pod: &Value| !uids(&pods).contains(&pod.uid());
    ns.wait_list(POD, "", "all to be replaced", |now| now.len() == 3 && now.iter().all(is_new));
}

#[test]
fn a_running_job_keeps_its_attempt_and_its_submitter() {
    let ns = &Namespace::fresh();
    let job = ns.create(
        &ray_job("job", "true", 2).with("/metadata/finalizers", json!(["ray.io/rayjob-finalizer"])),
    );
    let cluster = running_cluster(ns, &cluster_owned_by(&job));
    headless_service(ns, &job, "job-head-svc", &origin(&job), &head_labels(cluster.name()));
    let labels = origin(&job).with("/app.kubernetes.io~1created-by", "kuberay-operator");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "ray-job-submitter", "image": "as-it-was"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    ns.create(&child(&job, "batch/v1", "Job", "job", &labels).with("/spec/template", template));
    let attempt = json!({
        "jobDeploymentStatus": "Running",
        "jobStatus": "RUNNING",
        "jobId": "job-xw84p",
        "rayClusterName": cluster.name(),
        "startTime": LONG_AGO,
    });
    set_status(ns, RAY_JOB, "job", attempt.clone());

    let operator = Operator::start(ns);
    ns.wait_until(RAY_JOB, "job", "/status/rayClusterStatus/readyWorkerReplicas", 2);
    operator.settle(ns, RAY_JOB, "job");
    assert_fields(&ns.get(RAY_JOB, "job")["status"], attempt);
    assert_eq!(comings_and_goings(&operator), []);
    ns.delete(RAY_JOB, "job");
    ns.wait_gone(RAY_JOB, "job");
}

#[test]
fn a_service_keeps_its_cluster_its_address_and_the_autoscalers_count() {
    let ns = &Namespace::fresh();
    let spec = json!({"serveConfigV2": "applications: []", "rayClusterConfig": ray_cluster("", 1)["spec"]});
    let service =
        ns.create(&ray_cluster("shop", 0).with("/kind", "RayService").with("/spec", spec));
    let cluster = running_cluster(ns, &cluster_owned_by(&service).with(VERSION, "v1.7.0"));
    headless_service(
        ns,
        &service,
        "shop-head-svc",
        &origin(&service),
        &head_labels(cluster.name()),
    );
    let selector = json!({"ray.io/cluster": cluster.name(), "ray.io/serve": "true"});
    let spec = json!({"selector": selector, "ports": [{"name": "serve", "port": 8000, "appProtocol": "tcp"}]});
    let serve = ns.create(
        &child(&service, "v1", "Service", "shop-serve-svc", &origin(&service)).with("/spec", spec),
    );
    let active = json!({"rayClusterName": cluster.name()});
    let conditions = [true_since_long("Ready", "NonZeroServeEndpoints")];
    let status =
        json!({"observedGeneration": 1, "activeServiceStatus": active, "conditions": conditions});
    set_status(ns, RAY_SERVICE, "shop", status);
    ns.set(
        POD,
        &format!("{}-workers-worker-t47xq", cluster.name()),
        "/metadata/labels/ray.io~1serve",
        "true",
    );

    let operator = Operator::start(ns);
    let adopted = ns.wait_until(
        RAY_CLUSTER,
        cluster.name(),
        "/metadata/labels/heliostat.dev~1managed",
        "true",
    );
    ns.wait_until(SERVICE, serve.name(), "/metadata/labels/heliostat.dev~1managed", "true");
    operator.settle(ns, RAY_SERVICE, "shop");
    assert_eq!(comings_and_goings(&operator), []);
    assert_eq!((&adopted["spec"], adopted.text(VERSION)), (&cluster["spec"], "v1.7.0"));
    assert_eq!(ns.get(SERVICE, serve.name())["spec"], serve["spec"]);
    let service = ns.get(RAY_SERVICE, "shop");
    assert_fields(service.at("/status/activeServiceStatus"), active);
    assert_eq!(service.condition("Ready")["lastTransitionTime"], LONG_AGO);
}

/// KubeRay treats a cluster without its annotations as up to date, but would replace a cluster
/// whose hash differs.
#[test]
fn a_services_own_cluster_carries_no_hash_that_kuberay_would_compare() {
    let Served { ns, operator: _operator } = &served();
    let spec = json!({"serveConfigV2": "applications: []", "rayClusterConfig": ray_cluster("", 0)["spec"]});
    ns.create(&ray_cluster("shop", 0).with("/kind", "RayService").with("/spec", spec));
    let cluster = ns.wait_count(RAY_CLUSTER, "", 1).remove(0);
    let annotations = cluster.at("/metadata/annotations").as_object().unwrap();
    assert!(annotations.keys().all(|key| key.starts_with("heliostat.dev/")), "{annotations:?}");
}

#[test]
fn a_run_that_kuberay_started_is_not_started_again() {
    let ns = &Namespace::fresh();
    let spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": ray_job("", "true", 0)["spec"]});
    let cron_job = ns
        .create(&ray_cluster("yearly", 0).with("/kind", "RayCronJob").with("/spec", spec.clone()));
    // KubeRay stopped between creating this year's run and recording it.
    let new_year = format!("{}-01-01T00:00:00Z", &now()[..4]);
    let name = format!("yearly-{}", new_year.parse::<jiff::Timestamp>().unwrap().as_second() / 60);
    let run = child(&cron_job, "ray.io/v1", "RayJob", &name, &json!({}))
        .with("/spec", spec["jobTemplate"].clone());
    ns.create(&run);
    set_status(ns, RAY_CRON_JOB, "yearly", json!({"lastScheduleTime": LONG_AGO}));

    let _operator = Operator::start(ns);
    ns.wait_for(RAY_CRON_JOB, "yearly", "the run on record", |it| {
        *it.text("/status/lastScheduleTime") >= *new_year
    });
    assert_eq!(names(&ns.list(RAY_JOB, "")), [name]);
}
