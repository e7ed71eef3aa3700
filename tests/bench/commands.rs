//! The command line, beside kubectl and a bare client.

use heliostat_tests::api::JSON;
use heliostat_tests::*;

use crate::clusters::Fleet;
use crate::contender::Contender;
use crate::{record, seconds_for};

const SAMPLES: usize = 5;
const FILES: usize = 1000;

/// The folder is changed before each run, so that its code is copied each time.
pub fn run_a_folder(contender: &Contender) {
    let (_operator, ns) = (contender.start(), Namespace::fresh());
    let project = Project::empty(cluster_folder().join("admin.conf"));
    let source = include_str!("contender.rs");
    for number in 1..FILES {
        // Without this, the files would pack far better than real ones.
        let own = source.replace('e', &format!("{number:x}"));
        project.write(&format!("package{}/module{number}.py", number % 40), own);
    }
    let run = |flags: String| {
        let words = format!("run -n {} --image={RAY_IMAGE} --nodes=2 {flags} -- train.py", ns.name);
        project.heliostat(&words).run().ok()
    };
    for sample in 0..=SAMPLES {
        project.write("train.py", format!("print({sample})"));
        let manifest = run(format!("--dry-run --name=applied-{sample}"));
        let applied =
            seconds_for(|| drop(ns.kubectl(&["apply", "-f", "-"]).run_with_input(&manifest).ok()));
        let ran = seconds_for(|| drop(run(format!("--detach --name=run-{sample}"))));
        // The first sample fills kubectl's cache.
        if sample > 0 {
            record("A folder of 1000 files: kubectl apply, s", applied);
            record("A folder of 1000 files: run --detach, s", ran);
            record("A folder of 1000 files: time added, s", ran - applied);
        }
    }
}

pub fn read_a_fleet(contender: &Contender) {
    let (_operator, fleet) = (contender.start(), Fleet::new(contender));
    fleet.create_ready(contender, 1000);
    let time = |what: &str, work: &dyn Fn()| {
        record(&format!("Reading 10000 pods: {what}, s"), seconds_for(work))
    };
    for _ in 0..3 {
        time("a bare list", &|| {
            for path in ["/apis/ray.io/v1/rayclusters", "/api/v1/services", "/api/v1/pods"] {
                api::send("GET", path, JSON, &Value::Null).unwrap();
            }
        });
        time("status -A", &|| {
            assert_contains(&heliostat(&["status", "-A"]).run().ok(), "cluster-999")
        });
        time("doctor -A", &|| {
            assert_contains(&heliostat(&["doctor", "-A"]).run().stdout, "workloads")
        });
        time("the page's first view", &|| {
            let page = Background::start(&mut heliostat(&["ui", "--no-browser"]));
            assert_contains(&web::get(&page.wait_line("http://")).body, "cluster-");
        });
    }
}
