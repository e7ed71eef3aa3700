//! Faults that only real Ray shows.

use super::*;
use crate::support::on_cluster;

fn task_with(cpus: u32) -> String {
    format!(
        "python -c 'import ray, time; ray.get(ray.remote(num_cpus={cpus})(lambda: time.sleep(999)).remote())'"
    )
}

#[test]
#[ignore = "slow"]
fn a_worker_of_another_version_demand_that_fits_nowhere_and_a_head_out_of_reach() {
    let ns = Namespace::exclusive();
    let downgrade = "sed -i 's/^version = .*/version = \"2.9.0\"/' /opt/venv/lib/python3*/site-packages/ray/_version.py";
    // On a busy machine, the usual probes would kill a Ray that is still starting.
    let patient = json!({"exec": {"command": ["true"]}});
    let cluster = ray_cluster("shared", 1)
        .with("/spec/headGroupSpec/rayStartParams/num-cpus", "2")
        .with(&format!("{HEAD_CONTAINER}/livenessProbe"), patient.clone())
        .with(&format!("{WORKER_CONTAINER}/livenessProbe"), patient);
    ns.create(&cluster.with(&format!("{WORKER_CONTAINER}/args"), json!([downgrade])));
    expect(&ns, RAY_CLUSTER, "shared", "version-mismatch", "has Ray 2.9.0");
    ns.set(RAY_CLUSTER, "shared", "/spec/workerGroupSpecs/0/replicas", 0);
    expect_recovery(&ns, "shared");

    ns.create(&on_cluster("shared", "fits", "HTTPMode", &task_with(1)));
    let fits = ns.wait_until(RAY_JOB, "fits", "/status/jobStatus", "RUNNING");
    crate::support::wait_past(fits.text("/status/rayJobInfo/startTime"), 23);
    assert_eq!(*ns.get(RAY_JOB, "fits").at("/status/diagnosis"), Value::Null);
    ns.create(&on_cluster("shared", "too-big", "HTTPMode", &task_with(3)));
    expect(&ns, RAY_JOB, "too-big", "demand-infeasible", r#"{"CPU":3.0}"#);
    ns.delete(RAY_JOB, "too-big");
    ns.wait_gone(RAY_JOB, "too-big");

    let firewall = Firewall::dropping("FORWARD -p tcp --dport 8265");
    let diagnosis = expect(&ns, RAY_JOB, "fits", "ray-unreachable", "port 8265");
    assert!(diagnosis.text("/fix").contains("--use-kubernetes-proxy"), "{diagnosis}");
    drop(firewall);
    ns.wait_until(RAY_JOB, "fits", "/status/diagnosis", ());
}

#[test]
#[ignore = "slow"]
fn ray_is_installed_without_its_dashboard() {
    let ns = Namespace::fresh();
    let uninstall = "rm -r /opt/venv/lib/python3*/site-packages/aiohttp_cors";
    ns.create(
        &ray_cluster("minimal", 0).with(&format!("{HEAD_CONTAINER}/args"), json!([uninstall])),
    );
    let diagnosis = expect(&ns, RAY_CLUSTER, "minimal", "image-unsuitable", "dashboard");
    assert!(diagnosis.text("/fix").contains("ray[default]"), "{diagnosis}");
}
