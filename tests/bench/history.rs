//! What the run history costs, on a cluster with no node.

use std::time::Duration;

use heliostat_tests::*;

use crate::contender::{Contender, Process};
use crate::load::{CLIENTS, count, in_parallel, poll, wait_for_count};
use crate::{record, seconds_for};

pub const WAVES: usize = 10;
const JOBS_EACH: usize = 1000;
const NAMESPACES: usize = 10;

/// One-pod jobs, of which a seventh fail.
pub struct Waves<'a> {
    pub operator: &'a Process,
    pub namespaces: &'a [Namespace],
}

impl Waves<'_> {
    fn for_each_job(&self, wave: usize, task: impl Fn(&Namespace, String, usize) + Sync) {
        in_parallel(CLIENTS, JOBS_EACH, |number| {
            let ns = &self.namespaces[number % self.namespaces.len()];
            task(ns, format!("job-{wave}-{number}"), number)
        });
    }

    pub fn create(&self, wave: usize) {
        let wanted = count(POD) + JOBS_EACH;
        self.for_each_job(wave, |ns, name, _| drop(ns.create(&lone_master(&name))));
        wait_for_count(POD, wanted);
    }

    pub fn end(&self, wave: usize) {
        let template = lone_master("job").at("/spec/pytorchReplicaSpecs/Master/template").clone();
        self.for_each_job(wave, |ns, name, number| {
            let pod = template.clone().with("/metadata/name", name + "-master-0");
            ns.end_pod(&pod, i32::from(number % 7 == 0), "");
        });
        poll("the jobs to end", || {
            let ended = ["successful", "failed"]
                .map(|it| self.operator.metric(&format!("training_operator_jobs_{it}_total")));
            (ended.iter().sum::<f64>() < ((wave + 1) * JOBS_EACH) as f64)
                .then_some(Duration::from_millis(200))
        });
    }

    fn wait_for_rest(&self) {
        let writes = || {
            let of = |method| format!(r#"method="{method}""#);
            ["POST", "PATCH", "DELETE"]
                .map(|it| self.operator.metric_with("rest_client_requests_total", &of(it)))
        };
        poll("the operator to rest", || {
            let before = writes();
            std::thread::sleep(Duration::from_millis(500));
            (writes() != before).then_some(Duration::ZERO)
        });
    }
}

/// Two operators take turns, each in its own namespaces, since a machine's speed can drift by more
/// than the history costs. A turn ends one wave and at once creates the next, while the records are
/// still being written.
pub fn many_finished_jobs(contender: &Contender) {
    let sides = [true, false].map(|has_history| {
        let namespaces = Vec::from_iter((0..NAMESPACES).map(|_| Namespace::fresh()));
        let names = Vec::from_iter(namespaces.iter().map(|ns| &*ns.name)).join(",");
        let flags = format!(
            "--history={has_history} --enable-leader-election=false --watch-namespace={names}"
        );
        (contender.start_with(&flags), namespaces)
    });
    let sides = sides.each_ref().map(|(operator, namespaces)| Waves { operator, namespaces });
    let (mut creating, mut ending) = ([0.0; 2], [0.0; 2]);
    for turn in 0..=WAVES {
        for side in [turn % 2, 1 - turn % 2] {
            if turn > 0 {
                ending[side] += seconds_for(|| sides[side].end(turn - 1));
            }
            if turn < WAVES {
                creating[side] += seconds_for(|| sides[side].create(turn));
            }
            sides[side].wait_for_rest();
        }
    }
    for (side, name) in ["10000 jobs", "10000 jobs without history"].into_iter().enumerate() {
        record(&format!("{name}: applied to all pods created, s"), creating[side]);
        record(&format!("{name}: pods ended to jobs ended, s"), ending[side]);
        record(&format!("{name}: peak memory, MiB"), sides[side].operator.peak_mebibytes());
    }
    let runs = Vec::from_iter(sides[0].namespaces.iter().flat_map(|ns| ns.list(RUN, "")));
    let bytes: usize = runs.iter().map(|run| run.to_string().len()).sum();
    // Records that are lost would make the figures look better.
    let failures = "heliostat_history_failures_total";
    let lost = ["record", "backlog"].map(|it| sides[0].operator.metric_with(failures, it));
    assert_eq!((sides[0].operator.metric("heliostat_runs_total"), lost), (10_000.0, [0.0; 2]));
    record("10000 jobs: Runs kept", runs.len() as f64);
    record("10000 jobs: Runs kept, MiB", bytes as f64 / f64::from(1 << 20));
}
