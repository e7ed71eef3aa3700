//! PyTorchJob, JobSet and RayJob benchmarks.

use std::collections::BTreeSet;
use std::time::Duration;

use heliostat_tests::*;

use crate::contender::Contender;
use crate::limit::Children;
use crate::load::{count, poll, wait_for_count};
use crate::{record, seconds_for};

const INDEX: &str = "training.kubeflow.org~1replica-index";

pub fn many_ranks(contender: &Contender) {
    let (_operator, ns) =
        (contender.concurrency.is_none().then(|| contender.start()), Namespace::fresh());
    let create = |name: &str, workers: usize| {
        let job = sleeping_pytorch_job(name, workers as u32);
        let children =
            Children::of(&job, contender, |rendered| with_all_workers(rendered, workers));
        let wanted = [POD, SERVICE].map(|kind| (kind, count(kind) + workers + 1));
        seconds_for(|| {
            let job = ns.create(&job);
            contender.concurrency.inspect(|threads| children.post_all(&job, *threads));
            wanted.into_iter().for_each(|(kind, count)| wait_for_count(kind, count));
        })
    };
    create("warm-up", 1);
    record(
        "PyTorchJob of 1000 workers: applied to all pods and Services created, s",
        create("job", 1000),
    );
}

/// `render` prints only the first ranks of a large job.
fn with_all_workers(rendered: &[Value], workers: usize) -> Vec<Value> {
    let named = |ending: &'static str| {
        rendered.iter().filter(move |it| it.name().ends_with(ending)).cloned()
    };
    let for_rank = |child: Value, index: String| {
        let name = child.name().replace("-worker-0", &format!("-worker-{index}"));
        let child =
            child.with("/metadata/name", name).with(&format!("/metadata/labels/{INDEX}"), &*index);
        if child["kind"] == "Service" {
            child.with(&format!("/spec/selector/{INDEX}"), index)
        } else {
            child
        }
    };
    let workers = (0..workers)
        .flat_map(|index| named("-worker-0").map(move |it| for_rank(it, index.to_string())));
    named("-master-0").chain(workers).collect()
}

pub fn large_job_set(contender: &Contender) {
    let (_operator, ns) = (contender.start(), Namespace::fresh());
    let wait_for_pods = |name: &str, attempt: u32, jobs: u32| {
        let labels = format!(
            "jobset.sigs.k8s.io/jobset-name={name},jobset.sigs.k8s.io/restart-attempt={attempt}"
        );
        let query = format!("?resourceVersion=0&labelSelector={}", labels.replace('=', "%3D"));
        let changes = api::watch(&(JOB.path(&ns.name) + &query));
        let mut full = BTreeSet::new();
        let mut filled = changes.filter(|it| {
            it.at("/object/status/active") == 10 && full.insert(it["object"].name().to_owned())
        });
        assert!(filled.nth(jobs as usize - 1).is_some());
    };
    let create = |name: &str, jobs: u32| {
        ns.create(&job_set(name, jobs, 10).with("/spec/failurePolicy/maxRestarts", 1));
        wait_for_pods(name, 0, jobs);
    };
    create("warm-up", 1);
    record(
        "JobSet of 1000 pods: applied to all pods created, s",
        seconds_for(|| create("set", 100)),
    );
    let pod = &ns.list(POD, "job-name=set-workers-0")[0];
    let restart = seconds_for(|| {
        ns.end_pod(pod, 1, "");
        wait_for_pods("set", 1, 100);
    });
    record("JobSet of 1000 pods: a failure to all pods created again, s", restart);
}

pub fn on_real_ray(contender: &Contender) {
    let _operator = contender.start();
    let run = |name: &str| {
        let ns = Namespace::fresh();
        seconds_for(|| {
            ns.create(&ray_job(name, "python -c pass", 1));
            poll("the job to complete", || {
                let job = ns.get(RAY_JOB, name);
                assert_ne!(job.text("/status/jobDeploymentStatus"), "Failed", "{}", job["status"]);
                (job.text("/status/jobDeploymentStatus") != "Complete")
                    .then_some(Duration::from_millis(100))
            });
        })
    };
    // The warm-up also loads Ray's files into the page cache.
    run("warm-up");
    (0..3).for_each(|_| record("RayJob on real Ray: applied to Complete, s", run("trivial")));
}
