//! Real DDP under a fixed schedule of faults.

use std::time::Duration;

use heliostat_tests::*;

use crate::contender::Contender;
use crate::record;

type Fault = fn(&Nodes, &str);

/// Each fault hits the worker's node, and is followed by this many seconds without another. The
/// power cut is last, because an operator may never recover from it. Its time covers the 50 s that
/// Kubernetes needs to notice and the pod's toleration of 300 s.
const SCHEDULE: [(&str, Fault, f64); 3] = [
    ("a drain", |nodes, node| nodes.drain(node), 90.0),
    ("a preemption", |nodes, node| nodes.preempt(node), 90.0),
    ("a power cut", |nodes, node| nodes.crash(node), 400.0),
];
const CALM_SECONDS: f64 = 20.0;
/// A step takes 0.2 s. A longer gap than this is a stall.
const STALL_SECONDS: f64 = 2.0;

pub fn ddp(contender: &Contender, ns: &Namespace) {
    // Two ranks, and a spare node for each fault.
    let nodes = Nodes::add(ns, 2 + SCHEDULE.len());
    let _operator = contender.start();
    // Without a limit, an operator that counts disruptions as failures can go on too.
    let job = Resumable::create(ns, &nodes, |job| job.with("/spec/runPolicy", ()));
    let began = eventually("a first step", || job.steps(), |steps| !steps.is_empty())[0].time;

    let (mut end, mut unrecovered) = (began + CALM_SECONDS, 0);
    for (name, fault, seconds) in SCHEDULE {
        sleep_until(end);
        let (run, hit_at) = (job.steps().last().unwrap().run, Resumable::now());
        let worker = ns.find(POD, Resumable::WORKER).unwrap_or_default();
        // A job that has ended may have no worker left to hit.
        if let Some(node) = worker.at("/spec/nodeName").as_str() {
            fault(&nodes, node);
        }
        end += seconds;
        sleep_until(end);
        let next = job.steps().into_iter().find(|step| step.run > run);
        unrecovered += u8::from(next.is_none());
        let measure = format!("DDP: {name} to the next step, s");
        record(&measure, next.map_or(seconds, |step| step.time - hit_at));
    }
    record("DDP: faults with no next step, whose whole wait is counted", unrecovered.into());

    let steps = job.steps();
    let gaps = steps.windows(2).map(|pair| pair[1].time.min(end) - pair[0].time.min(end));
    let trained: f64 = gaps.filter(|gap| *gap < STALL_SECONDS).sum();
    record("DDP under faults: time spent training, %", 100.0 * trained / (end - began));
}

fn sleep_until(time: f64) {
    std::thread::sleep(Duration::from_secs_f64((time - Resumable::now()).max(0.0)));
}
