//! What the run history costs, on a cluster with no node.

use std::time::Duration;

use heliostat_tests::*;

use crate::contender::{Contender, Process};
use crate::load::{CLIENTS, count, in_parallel, poll, wait_for_count};
use crate::{record, seconds_for};

const WAVES: usize = 10;
const JOBS_EACH: usize = 1000;
const NAMESPACES: usize = 10;

/// Returns the seconds that the jobs took to be created, and to end. Each wave is created as soon
/// as the last has ended, while its records may still be written.
pub fn finish_many_jobs(operator: &Process, namespaces: &[Namespace]) -> (f64, f64) {
    let job = lone_master("job");
    let (mut creating, mut ending) = (0.0, 0.0);
    for wave in 0..WAVES {
        let place = |number: usize| {
            (&namespaces[number % namespaces.len()], format!("job-{wave}-{number}"))
        };
        let wanted = count(POD) + JOBS_EACH;
        creating += seconds_for(|| {
            in_parallel(CLIENTS, JOBS_EACH, |number| {
                let (ns, name) = place(number);
                ns.create(&job.clone().with("/metadata/name", name));
            });
            wait_for_count(POD, wanted);
        });
        ending += seconds_for(|| {
            in_parallel(CLIENTS, JOBS_EACH, |number| {
                let (ns, name) = place(number);
                let spec = job.at("/spec/pytorchReplicaSpecs/Master/template").clone();
                ns.end_pod(
                    &spec.with("/metadata/name", name + "-master-0"),
                    i32::from(number % 7 == 0),
                    "",
                );
            });
            poll("the jobs to end", || {
                let ended = ["successful", "failed"]
                    .map(|it| operator.metric(&format!("training_operator_jobs_{it}_total")));
                (ended.iter().sum::<f64>() < ((wave + 1) * JOBS_EACH) as f64)
                    .then_some(Duration::from_millis(200))
            });
        });
    }
    (creating, ending)
}

pub fn many_finished_jobs(contender: &Contender) {
    let record = |measure: &str, value| record(&format!("10000 jobs: {measure}"), value);
    let operator = contender.start();
    let namespaces = Vec::from_iter((0..NAMESPACES).map(|_| Namespace::fresh()));
    let (creating, ending) = finish_many_jobs(&operator, &namespaces);
    record("applied to all pods created, s", creating);
    record("pods ended to jobs ended, s", ending);
    poll("the operator to rest", || {
        let before = operator.metric("rest_client_requests_total");
        std::thread::sleep(Duration::from_secs(1));
        (operator.metric("rest_client_requests_total") > before + 2.0).then_some(Duration::ZERO)
    });
    record("peak memory, MiB", operator.peak_mebibytes());
    let runs = Vec::from_iter(namespaces.iter().flat_map(|ns| ns.list(RUN, "")));
    record("Runs recorded", operator.metric("heliostat_runs_total"));
    record("Runs kept", runs.len() as f64);
    let bytes: usize = runs.iter().map(|run| run.to_string().len()).sum();
    record("Runs kept, MiB", bytes as f64 / f64::from(1 << 20));
}
