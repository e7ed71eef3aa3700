use super::*;

const NAME: &str = Resumable::NAME;

/// Waits for a step of which `is_there` holds, and returns the first such step.
#[track_caller]
fn wait_step(
    ns: &Namespace,
    job: &Resumable,
    what: &str,
    is_there: impl Fn(&Step) -> bool,
) -> Step {
    let look = || {
        assert_no_retry_spent(&ns.get(PYTORCH_JOB, NAME));
        job.steps().into_iter().find(&is_there)
    };
    eventually(what, look, Option::is_some).unwrap()
}

/// Applies `fault` to the node of `pod`, and waits until training resumes from the checkpoint.
/// Returns the node and the seconds from the fault to the next step.
#[track_caller]
fn survive(ns: &Namespace, job: &Resumable, pod: &str, fault: impl FnOnce(&str)) -> (String, f64) {
    let (node, before) = (node_of(ns, pod), *job.steps().last().unwrap());
    let began = Resumable::now();
    fault(&node);
    let first = wait_step(ns, job, "training to resume", |step| step.run > before.run);
    // Rank 0 may be stopped between saving a step and logging it.
    let last = job.steps().into_iter().rfind(|step| step.run == before.run).unwrap();
    assert!((1..=2).any(|gap| first.number == last.number + gap), "{first:?} follows {last:?}");
    assert_ne!(node_of(ns, pod), node);
    wait_step(ns, job, "training to go on", |step| step.number > first.number + 5);
    (node, first.time - began)
}

#[test]
#[ignore = "slow"]
fn ddp_resumes_after_a_power_cut_a_drain_and_a_preemption() {
    let ns = Namespace::exclusive();
    let nodes = Nodes::add(&ns, 3);
    let job = Resumable::create(&ns, &nodes, |job| job);
    wait_step(&ns, &job, "training to begin", |step| step.number > 5);

    let (node, power_cut) = survive(&ns, &job, Resumable::WORKER, |node| nodes.crash(node));
    eprintln!("The next step came {power_cut:.1} s after a power cut");
    ns.wait_diagnosis_with(PYTORCH_JOB, NAME, "node-lost", &node);
    nodes.boot(&node);
    nodes.wait_schedulable(&node);

    let (node, drain) = survive(&ns, &job, Resumable::MASTER, |node| nodes.drain(node));
    eprintln!("The next step came {drain:.1} s after a drain");
    ns.wait_diagnosis_with(PYTORCH_JOB, NAME, "preempted", &format!("evicted from node {node}"));
    nodes.vacate(&node);

    let (node, preemption) = survive(&ns, &job, Resumable::WORKER, |node| nodes.preempt(node));
    eprintln!("The next step came {preemption:.1} s after a preemption");
    ns.wait_diagnosis_with(PYTORCH_JOB, NAME, "preempted", &format!("preempted on node {node}"));

    assert_eq!(job.starts(), 2 * 4, "each fault restarts each rank once");
    assert!(job.steps().is_sorted_by(|a, b| a.number < b.number), "a step was saved twice");
    assert!(power_cut < 90.0 && drain < 20.0 && preemption < 20.0, "a recovery was too slow");
}

#[test]
#[ignore = "slow"]
fn ddp_on_a_node_that_is_cut_off_runs_on_with_no_second_copy() {
    let ns = Namespace::exclusive();
    let mut nodes = Nodes::add(&ns, 1);
    let job = Resumable::create(&ns, &nodes, |job| {
        Resumable::TEMPLATES.iter().fold(job, |job, template| {
            job.with(&format!("{template}/spec/affinity/podAntiAffinity"), ())
        })
    });
    wait_step(&ns, &job, "training to begin", |step| step.number > 5);
    let pods = ns.list(POD, "");
    // A second copy would have room here.
    nodes.add_one();

    nodes.cut("node2");
    let lost = ns.wait_diagnosis_with(PYTORCH_JOB, NAME, "node-lost", "node2");
    assert_contains(lost.text("/summary"), Resumable::MASTER);
    assert_contains(lost.text("/summary"), "when the toleration ends");
    // These steps outlast the 10 s after which a rank with a peer on a healthy node is given up.
    let noticed = job.steps().last().unwrap().number;
    wait_step(&ns, &job, "training to go on", |step| step.number > noticed + 100);

    nodes.heal("node2");
    nodes.wait_schedulable("node2");
    ns.wait_until(PYTORCH_JOB, NAME, "/status/diagnosis", ());
    let healed = job.steps().last().unwrap().number;
    wait_step(&ns, &job, "training to go on", |step| step.number > healed + 10);
    let after = ns.list(POD, "");
    assert_eq!(uids(&after), uids(&pods));
    assert!(after.iter().all(|pod| pod.at("/metadata/deletionTimestamp").is_null()));
    assert_eq!(job.starts(), 2);
}
