//! The command line, beside kubectl.

use heliostat_tests::*;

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
