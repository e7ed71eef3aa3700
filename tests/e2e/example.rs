//! The examples that the README points to.

use heliostat_tests::{Json, Namespace, POD, example};

use crate::support::RayNamespace;

#[test]
fn the_job_counts_primes_on_two_workers() {
    let ns = Namespace::fresh();
    for manifest in example("ray-job.yaml") {
        ns.create(&manifest);
    }
    let status = ns.wait_success("count-primes");
    assert_eq!([&status["succeeded"], &status["failed"]], [1, 0]);

    let log = ns.submitter_log("count-primes");
    assert!(log.contains("There are 50,847,534 primes below 1,000,000,000"), "{log}");
    for worker in ns.wait_count(POD, "ray.io/node-type=worker", 2) {
        assert!(log.contains(&format!("Pod {} sieved 50 segments", worker.name())), "{log}");
    }
}
