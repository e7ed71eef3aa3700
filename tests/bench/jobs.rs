//! PyTorchJob and JobSet benchmarks.

use std::collections::BTreeSet;

use heliostat_tests::*;

use crate::contender::Contender;
use crate::limit::Children;
use crate::load::{count, in_parallel, run_all_pods, wait_for_count};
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

pub fn restart_of_many_ranks(contender: &Contender) {
    const WORKERS: usize = 1000;
    let (_operator, ns) =
        (contender.concurrency.is_none().then(|| contender.start()), Namespace::fresh());
    let job = sleeping_pytorch_job("job", WORKERS as u32)
        .with("/metadata/annotations/heliostat.dev~1restart-scope", "Job")
        .with("/spec/runPolicy/backoffLimit", 1);
    // Kubernetes matches each changed pod against every Service, so the bare client needs them too.
    let [pods, services] = ["Pod", "Service"].map(|kind| {
        Children::of(&job, contender, |it| {
            with_all_workers(it, WORKERS).into_iter().filter(|it| it["kind"] == kind).collect()
        })
    });
    let job = ns.create(&job);
    if let Some(threads) = contender.concurrency {
        [&services, &pods].iter().for_each(|children| children.post_all(&job, threads));
    }
    wait_for_count(POD, WORKERS + 1);
    run_all_pods();
    if contender.concurrency.is_none() {
        ns.wait_until(PYTORCH_JOB, "job", "/status/replicaStatuses/Worker/active", WORKERS);
        wait_for_count(SERVICE, WORKERS + 2);
    }
    let old = ns.list(POD, "");
    let seconds = seconds_for(|| {
        ns.end_pod(&old[1], 1, "");
        match contender.concurrency {
            Some(threads) => {
                in_parallel(threads, old.len(), |at| pods.delete(&ns.path(POD, old[at].name())));
                pods.post_all(&job, threads);
            }
            None => {
                ns.wait_for(POD, old[0].name(), "a new master", |it| it.uid() != old[0].uid());
                wait_for_count(POD, WORKERS + 1);
            }
        }
    });
    let old = BTreeSet::from_iter(uids(&old));
    assert!(ns.list(POD, "").iter().all(|pod| !old.contains(pod.uid())));
    record("PyTorchJob of 1000 workers: a failure to all pods created again, s", seconds);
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
        // The server ends a watch that falls behind.
        let changes = (0..100).flat_map(|_| api::watch(&(JOB.path(&ns.name) + &query)));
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
