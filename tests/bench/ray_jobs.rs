//! A trivial job on real Ray.

use std::time::Duration;

use heliostat_tests::api::JSON;
use heliostat_tests::*;

use crate::contender::Contender;
use crate::limit::Children;
use crate::load::poll;
use crate::{record, seconds_for};

const ENTRYPOINT: &str = "python -c pass";
const PAUSE: Duration = Duration::from_millis(100);

pub fn on_real_ray(contender: &Contender) {
    let _operator = contender.concurrency.is_none().then(|| contender.start());
    for sample in 0..4 {
        let ns = Namespace::fresh();
        let figures = match contender.concurrency {
            Some(_) => by_hand(&ns, contender),
            None => as_ray_jobs(&ns),
        };
        // The first sample loads Ray's files into the page cache.
        for (measure, seconds) in figures.into_iter().filter(|_| sample > 0) {
            record(&format!("RayJob on real Ray: {measure}, s"), seconds);
        }
    }
}

fn as_ray_jobs(ns: &Namespace) -> Vec<(&'static str, f64)> {
    let run = |job: &Value| {
        seconds_for(|| {
            ns.create(job);
            poll("the job to complete", || {
                let status = ns.get(RAY_JOB, job.name())["status"].take();
                assert_ne!(status["jobDeploymentStatus"], "Failed", "{status}");
                (status["jobDeploymentStatus"] != "Complete").then_some(PAUSE)
            });
        })
    };
    let when = |kind: Kind, pointer: &str| {
        let mut changes = api::watch(&(kind.path(&ns.name) + "?resourceVersion=0"));
        assert!(changes.any(|change| !change["object"].at(pointer).is_null()));
        Resumable::now()
    };
    let (first, completed_at, [reported_at, counted_at]) = std::thread::scope(|scope| {
        let steps = [
            scope.spawn(|| when(POD, "/status/containerStatuses/0/state/terminated")),
            scope.spawn(|| when(JOB, "/status/completionTime")),
        ];
        let first = run(&ray_job("first", ENTRYPOINT, 1));
        (first, Resumable::now(), steps.map(|step| step.join().unwrap()))
    });
    let log = ns.kubectl(&["logs", "job/first", "--timestamps", "--tail=1"]).run().ok();
    let logged_at: jiff::Timestamp = log.split(' ').next().unwrap().parse().unwrap();
    let ended_at = api::get(&jobs_path(ns))[0]["end_time"].as_f64().unwrap() / 1000.0;
    let selector = json!({"ray.io/cluster": ns.list(RAY_CLUSTER, "")[0].name()});
    let second = ray_job("second", ENTRYPOINT, 1)
        .with("/spec/rayClusterSpec", ())
        .with("/spec/clusterSelector", selector);
    vec![
        ("applied to Complete", first),
        (
            "SUCCEEDED to the submitter's last line",
            logged_at.as_duration().as_secs_f64() - ended_at,
        ),
        ("SUCCEEDED to the kubelet's report of its exit", reported_at - ended_at),
        ("SUCCEEDED to the end of its Job", counted_at - ended_at),
        ("SUCCEEDED to Complete", completed_at - ended_at),
        ("applied to Complete on a running cluster", run(&second)),
    ]
}

/// Posts the same pods, and submits to the head as soon as they are ready.
fn by_hand(ns: &Namespace, contender: &Contender) -> Vec<(&'static str, f64)> {
    let cluster = ray_cluster("cluster", 1);
    let children = Children::of(&cluster, contender, <[_]>::to_vec);
    let run = || {
        let submitted = api::call("POST", &jobs_path(ns), JSON, &json!({"entrypoint": ENTRYPOINT}));
        let job = jobs_path(ns) + submitted.text("/submission_id");
        poll("the job to succeed", || (api::get(&job)["status"] != "SUCCEEDED").then_some(PAUSE));
    };
    let first = seconds_for(|| {
        children.post_all(&ns.create(&cluster), 3);
        let is_ready = |pod: &Value| pod.condition("Ready")["status"] == "True";
        poll("the pods to be ready", || (!ns.list(POD, "").iter().all(is_ready)).then_some(PAUSE));
        run();
    });
    vec![
        ("applied to Complete", first),
        ("applied to Complete on a running cluster", seconds_for(run)),
    ]
}

fn jobs_path(ns: &Namespace) -> String {
    format!("{}:8265/proxy/api/jobs/", ns.path(POD, ns.list(POD, HEADS)[0].name()))
}
