//! Startup and failover times, and memory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use heliostat_tests::api::JSON;
use heliostat_tests::*;
use rustix::process::Signal;

use crate::clusters::{Fleet, restart};
use crate::contender::{Contender, Process};
use crate::history::{WAVES, Waves};
use crate::load::{CLIENTS, count, in_parallel, poll, wait_for_count};
use crate::record;

const SAMPLES: usize = 5;
const FAILOVERS: usize = 3;

pub fn start(contender: &Contender) {
    in_parallel(CLIENTS, 300, |number| {
        let (group, schema) =
            (format!("group-{number}.example.com"), json!({"openAPIV3Schema": {"type": "object"}}));
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"plural": "things", "kind": "Thing"}, "versions": [version]});
        api::call(
            "POST",
            CRDS,
            JSON,
            &json!({"metadata": {"name": format!("things.{group}")}, "spec": spec}),
        );
    });
    kubectl(&["wait", "--for=condition=Established", "--timeout=300s", "crd", "--all"]).run().ok();
    // The API server sets up a kind's storage at the first request for it.
    contender.start().stop();

    let members = a_tenth_of_a_core();
    for _ in 0..SAMPLES {
        let mut throttled = Command::new("sh");
        throttled.args(["-c", r#"echo $$ >"$0" && exec "$@""#]).arg(&members);
        let began = Instant::now();
        let operator = contender.start_through(throttled, "");
        record("Start to ready at 100m CPU with 300 CRDs, s", began.elapsed().as_secs_f64());
        assert_eq!(fs::read_to_string(&members).unwrap(), format!("{}\n", operator.id()));
        operator.stop();
    }
}

/// Creates a cgroup limited to 100m CPU, and returns the file for adding a process to it. It is
/// named so that `stop.sh` removes it with the cluster.
fn a_tenth_of_a_core() -> PathBuf {
    let name = format!("heliostat-{}", cluster_folder().file_name().unwrap().display());
    let (root, file, quota) = match Path::new("/sys/fs/cgroup/cgroup.controllers").exists() {
        true => ("/sys/fs/cgroup", "cpu.max", "10000 100000"),
        false => ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000"),
    };
    let group = Path::new(root).join(name);
    fs::create_dir_all(&group).unwrap();
    fs::write(group.join(file), quota).unwrap();
    group.join("cgroup.procs")
}

/// Times failover with 1,000 clusters. Each leader stops just after a renewal, the worst case.
pub fn failover(contender: &Contender) {
    let leads = |operator: &Process| operator.metric("leader_election_master_status") == 1.0;
    let wait_to_lead =
        |it: &Process| poll("a leader", || (!leads(it)).then_some(Duration::from_millis(10)));
    let mut leader = contender.start();
    let (fleet, home) = (Fleet::new(contender), Namespace::fresh());
    fleet.create_ready(contender, 1000);
    for (ending, signal) in [("a clean stop", Signal::TERM), ("a crash", Signal::KILL)] {
        for _ in 0..FAILOVERS {
            let standby = contender.start();
            let renewals =
                api::watch(&(LEASE.path(&contender.account.namespace) + "?resourceVersion=0"));
            assert!(
                renewals.take(2).any(|change| change["type"] == "MODIFIED") && !leads(&standby)
            );
            let (pods, began) = (count(POD), Instant::now());
            leader.signal(signal);
            wait_to_lead(&standby);
            record(&format!("A standby leads after {ending}, s"), began.elapsed().as_secs_f64());
            home.create(&ray_cluster(&format!("after-{pods}"), 0));
            wait_for_count(POD, pods + 1);
            record(
                &format!("A standby creates a pod after {ending}, s"),
                began.elapsed().as_secs_f64(),
            );
            leader = standby;
        }
    }
}

/// The memory of an operator with 100 clusters, with and without the CRDs of JobSet and TrainJob.
pub fn unused_kinds(contender: &Contender) {
    let (mut operator, fleet) = (contender.start(), Fleet::new(contender));
    fleet.create_ready(contender, 100);
    for crds in ["with", "without"] {
        if crds == "without" {
            let trainer = ["trainjobs", "trainingruntimes", "clustertrainingruntimes"];
            let names = trainer.map(|plural| format!("{plural}.trainer.kubeflow.org"));
            kubectl(&["delete", "crd", "jobsets.jobset.x-k8s.io"]).args(names).run().ok();
        }
        for _ in 0..SAMPLES {
            operator = restart(operator, contender, 100);
            record(
                &format!("Memory {crds} the CRDs of JobSet and TrainJob, MiB"),
                operator.peak_mebibytes(),
            );
        }
    }
}

pub fn large_fleet(contender: &Contender) {
    const CLUSTERS: usize = 5000;
    // The pods of a larger batch would be overdue before the fake kubelet has reached them.
    const BATCH: usize = 1000;
    let (operator, mut namespaces) = (contender.start(), Vec::new());
    for earlier in (0..CLUSTERS).step_by(BATCH) {
        let mut fleet = Fleet::new(contender);
        fleet.add_ready(contender, earlier, BATCH);
        namespaces.append(&mut fleet.namespaces);
    }
    let waves = Waves { operator: &operator, namespaces: &namespaces };
    for wave in 0..WAVES {
        waves.create(wave);
        waves.end(wave);
    }
    // The nodes come last, since Kubernetes would soon mark nodes without a kubelet as lost.
    in_parallel(CLIENTS, 5000, |number| {
        let name = format!("node-{number}");
        let mut labels = Value::from_iter(
            (0..30).map(|it| (format!("example.com/label-{it}"), format!("value-{}", number % 4))),
        );
        labels["kubernetes.io/hostname"] = json!(name);
        let resources = json!({"cpu": "96", "memory": "1Ti", "pods": "110", "nvidia.com/gpu": "8"});
        let status = json!({"allocatable": resources, "capacity": resources, "conditions": [{"type": "Ready", "status": "True"}]});
        api::call(
            "POST",
            "/api/v1/nodes",
            JSON,
            &json!({"metadata": {"name": name, "labels": labels}, "status": status}),
        );
    });
    let record = |measure: &str, value| {
        record(&format!("50000 pods, 5000 nodes, 10000 finished jobs: {measure}, MiB"), value)
    };
    record("peak memory", operator.peak_mebibytes());
    record("peak memory after a restart", restart(operator, contender, CLUSTERS).peak_mebibytes());
}
