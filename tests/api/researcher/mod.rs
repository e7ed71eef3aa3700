//! `heliostat run`, `rerun`, `wait` and `cancel`, with only the researcher's role.

mod ending;
mod starting;

use super::*;

fn project(ns: &Namespace) -> Project {
    apply_user_roles(ns);
    let project = Project::empty(Account::of_user(ns, &[&format!("{}-researcher", ns.name)]));
    project.write("heliostat.toml", "image = 'lab/busybox:1'");
    project.write("train.py", "print(1)");
    project
}

#[track_caller]
fn pod_of(ns: &Namespace, job: &str) -> Value {
    ns.wait_for(POD, &format!("{job}-master-0"), "it to exist", |_| true)
}
