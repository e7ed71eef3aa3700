//! RayCluster benchmarks, on a cluster with no node.

use std::time::Duration;

use heliostat_tests::*;

use crate::contender::{Contender, Process};
use crate::limit::Children;
use crate::load::{
    CLIENTS, count, in_parallel, poll, run_all_pods, wait_for_count, wait_for_ready_clusters,
};
use crate::{record, seconds_for};

const PODS_EACH: usize = 10;
const NAMESPACES: usize = 10;
const IDLE_TIME: Duration = Duration::from_secs(300);
const UNRELATED: usize = 10_000;

/// Clusters of one size, spread over several namespaces.
pub struct Fleet {
    pub namespaces: Vec<Namespace>,
    children: Children,
}

impl Fleet {
    pub fn new(contender: &Contender) -> Fleet {
        let children = Children::of(&manifest("any"), contender, <[_]>::to_vec);
        Fleet { namespaces: (0..NAMESPACES).map(|_| Namespace::fresh()).collect(), children }
    }

    fn create_one(&self, prefix: &str, number: usize) -> Value {
        self.namespaces[number % NAMESPACES].create(&manifest(&format!("{prefix}-{number}")))
    }

    /// Creates each cluster and then its children, as the bare client.
    pub fn post(&self, prefix: &str, clusters: usize, threads: usize) {
        in_parallel(threads, clusters, |number| {
            self.children.post_all(&self.create_one(prefix, number), 1)
        });
    }

    /// Returns when all their pods exist.
    fn grow(&self, contender: &Contender, prefix: &str, clusters: usize) {
        let wanted = count(POD) + clusters * PODS_EACH;
        match contender.concurrency {
            Some(threads) => self.post(prefix, clusters, threads),
            None => in_parallel(CLIENTS, clusters, |number| drop(self.create_one(prefix, number))),
        }
        wait_for_count(POD, wanted);
    }

    /// The seconds taken to create the clusters and their pods, after one warm-up cluster.
    fn create(&self, contender: &Contender, clusters: usize) -> f64 {
        self.grow(contender, "warm-up", 1);
        seconds_for(|| self.grow(contender, "cluster", clusters))
    }

    pub fn create_ready(&self, contender: &Contender, clusters: usize) {
        self.create(contender, clusters);
        make_ready(clusters + 1);
    }

    /// Like [`Fleet::create_ready`], beside `earlier` clusters of other fleets.
    pub fn add_ready(&self, contender: &Contender, earlier: usize, clusters: usize) {
        self.grow(contender, "cluster", clusters);
        make_ready(earlier + clusters);
    }
}

fn manifest(name: &str) -> Value {
    ray_cluster(name, PODS_EACH as u32 - 1)
}

fn make_ready(clusters: usize) {
    run_all_pods();
    wait_for_ready_clusters(clusters);
    assert_eq!(count(POD), clusters * PODS_EACH);
}

/// Restarts the operator, and waits until it has reconciled every cluster.
pub fn restart(operator: Process, contender: &Contender, clusters: usize) -> Process {
    operator.stop();
    let operator = contender.start();
    poll("a reconcile of every cluster", || {
        let reconciles =
            operator.metric(r#"controller_runtime_reconcile_total{controller="raycluster""#);
        (reconciles < clusters as f64 || operator.metric("workqueue_depth") > 0.0)
            .then_some(Duration::from_millis(500))
    });
    operator
}

pub fn at_scale(contender: &Contender, clusters: usize) {
    let record = |measure: &str, value| record(&format!("{clusters} clusters: {measure}"), value);
    let operator = contender.concurrency.is_none().then(|| contender.start());
    record("applied to all pods created, s", Fleet::new(contender).create(contender, clusters));
    let Some(operator) = operator else { return };
    make_ready(clusters + 1);
    record("CPU until all are ready, s", operator.cpu_seconds());
    record("peak memory, MiB", operator.peak_mebibytes());
    record(
        "peak memory after a restart, MiB",
        restart(operator, contender, clusters).peak_mebibytes(),
    );
}

pub fn steady(contender: &Contender) {
    const CLUSTERS: usize = 1000;
    let (operator, fleet) = (contender.start(), Fleet::new(contender));
    fleet.create_ready(contender, CLUSTERS);
    let operator = restart(operator, contender, CLUSTERS);

    let (earlier, cpu) = (contender.account.requests().len(), operator.cpu_seconds());
    std::thread::sleep(IDLE_TIME);
    let requests = contender.account.requests().split_off(earlier);
    let tally = |is_counted: fn(&Request) -> bool| {
        requests.iter().filter(|it| is_counted(it)).count() as f64
    };
    record(
        "Idle for 5 minutes: writes but the lease",
        tally(|it| it.is_write() && it.resource != "leases"),
    );
    record("Idle for 5 minutes: lists", tally(|it| it.verb == "list"));
    record("Idle for 5 minutes: all requests", tally(|_| true));
    record("Idle for 5 minutes: CPU, s", operator.cpu_seconds() - cpu);

    let before = operator.peak_mebibytes();
    in_parallel(CLIENTS, UNRELATED, |number| {
        let object =
            json!({"apiVersion": "v1", "metadata": {"name": format!("unrelated-{number}")}});
        let (ns, spec) = (
            &fleet.namespaces[number % NAMESPACES],
            json!({"containers": [{"name": "a", "image": "a"}]}),
        );
        ns.create(&object.clone().with("/kind", "Pod").with("/spec", spec));
        ns.create(&object.with("/kind", "Secret").with("/stringData/key", "x".repeat(1024)));
    });
    record("Unrelated pods and Secrets: memory added, MiB", operator.peak_mebibytes() - before);
    let after_restart = restart(operator, contender, CLUSTERS).peak_mebibytes();
    record("Unrelated pods and Secrets: memory added after a restart, MiB", after_restart - before);
}

/// Times a small cluster while a huge one is being created in the same namespace, the harder case.
pub fn beside_a_giant(contender: &Contender) {
    const GIANT: u32 = 5000;
    let (_operator, ns) = (contender.start(), Namespace::fresh());
    ns.create(&ray_cluster("giant", GIANT - 1).with("/spec/workerGroupSpecs/0/maxReplicas", GIANT));
    wait_for_count(POD, 500);
    let seconds = seconds_for(|| {
        ns.create(&ray_cluster("small", 2));
        // Use a watch, because each list would scan all of the huge cluster's pods.
        let mut pods = api::watch(
            &(POD.path(&ns.name) + "?labelSelector=ray.io%2Fcluster%3Dsmall&resourceVersion=0"),
        );
        assert!(pods.by_ref().filter(|change| change["type"] == "ADDED").nth(2).is_some());
    });
    record("A small cluster beside a giant: applied to all pods created, s", seconds);
}
