//! Training jobs on real frameworks. A module gets the image that it is named after.

mod ending;
mod job_sets;
mod mpi;
mod mpi_v2;
mod node_faults;
mod pytorch;
mod train_jobs;
mod waiting;

use heliostat_tests::*;

/// Creates an example's ConfigMap, and returns its job.
fn example_job(ns: &Namespace, framework: &str) -> Value {
    let [code, job] = example(&format!("training/{framework}.yaml")).try_into().unwrap();
    ns.create(&code);
    job
}

#[track_caller]
fn wait_end(ns: &Namespace, job: &Value, expected: &str) -> Value {
    let plural = job.text("/kind").to_lowercase() + "s";
    let has_ended = |it: &Value| {
        ["Succeeded", "Failed"].iter().any(|end| it.condition(end)["status"] == "True")
    };
    let job =
        ns.wait_for(Kind(job.text("/apiVersion"), &plural), job.name(), "it to end", has_ended);
    assert_eq!(job.condition(expected)["status"], "True", "{}", job["status"]);
    job
}

#[track_caller]
fn wait_log(ns: &Namespace, pod: &str, container: &str, text: &str) -> String {
    eventually(
        &format!("{text:?} from {pod}"),
        || ns.logs(pod, container),
        |log| log.contains(text),
    )
}

/// Waits until the operator has stopped the pod. The pod and its log are kept.
#[track_caller]
fn wait_stopped(ns: &Namespace, pod: &str) {
    let pod = ns.wait_until(POD, pod, "/status/phase", "Failed");
    assert_eq!(pod.label("heliostat.dev/stopped"), "true");
}

/// Runs the last line of a fix, as someone who pastes it would.
fn paste(fix: &str) -> Output {
    std::process::Command::new("bash").args(["-c", fix.lines().last().unwrap_or_default()]).run()
}

/// Checks that the ranks communicate: neither could learn this slope from its own data.
#[track_caller]
fn learns_together(framework: &str, container: &str, ranks: [&str; 2]) {
    let ns = Namespace::fresh();
    let job = wait_end(&ns, &ns.create(&example_job(&ns, framework)), "Succeeded");
    let pods = ranks.map(|rank| format!("{}-{rank}", job.name()));
    let logs = pods.map(|pod| wait_log(&ns, &pod, container, "learned")).concat();
    for rank in 0..2 {
        assert_contains(&logs, &format!("rank {rank} of 2 learned the slope 1.500"));
    }
}

macro_rules! examples {
    ($($framework:ident: $ranks:expr;)*) => {$(
        mod $framework {
            #[test]
            #[ignore = "slow"]
            fn the_example_learns_from_both_ranks() {
                super::learns_together(stringify!($framework), stringify!($framework), $ranks);
            }
        }
    )*};
}

examples! {
    tensorflow: ["worker-0", "worker-1"];
    xgboost: ["master-0", "worker-0"];
    jax: ["worker-0", "worker-1"];
    paddle: ["worker-0", "worker-1"];
    mxnet: ["worker-0", "worker-1"];
}
