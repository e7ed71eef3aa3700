//! `check --server`

use super::*;

#[track_caller]
pub(super) fn check(ns: &Namespace, manifests: &[&Value]) -> Report {
    let input = json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string();
    Report::of(&mut heliostat(&["check", "--server", "-n", &ns.name, "-f", "-"]), &input)
}

/// The codes of the errors. Warnings are left out, since this cluster's lack of nodes causes one.
fn errors(report: &Report) -> Vec<&str> {
    let errors =
        report.json.items("/findings").iter().filter(|finding| finding["severity"] == "error");
    errors.map(|finding| finding.text("/code")).collect()
}

#[test]
fn pod_security_is_found_before_apply_and_nothing_is_stored() {
    let ns = &Namespace::fresh();
    let job = ray_job("job", "true", 1);
    let report = check(ns, &[&job]);
    assert_eq!((report.exit, report.unchecked()), (0, "[]".to_owned()), "{report:#?}");
    assert_contains(&report.json.to_string(), "the cluster has no nodes");

    restrict(ns);
    let report = check(ns, &[&job]);
    assert_eq!((report.exit, errors(&report)), (1, vec!["admission-denied"]));
    let mut fixed = job;
    for line in
        report.finding("admission-denied", "violates PodSecurity").text("/fix").lines().skip(1)
    {
        let (path, context) = line.split_once(": ").unwrap();
        let pointer = format!("/{}", path.replace(['.', '['], "/").replace(']', ""));
        fixed = fixed.with(&pointer, context.parse::<Value>().unwrap());
    }
    assert_eq!(errors(&check(ns, &[&fixed])), [""; 0]);
    for kind in [RAY_JOB, RAY_CLUSTER, POD, SERVICE, JOB] {
        assert_eq!(ns.list(kind, ""), [Value::Null; 0]);
    }
}

#[test]
fn a_quota_must_hold_the_whole_workload() {
    let ns = &Namespace::fresh();
    quota(ns, json!({"requests.memory": "2Gi"}));
    check(ns, &[&ray_cluster("a", 4)])
        .finding("quota-exceeded", "requests.memory: asked 2560Mi, used 0, allowed 2Gi");
    assert_eq!(errors(&check(ns, &[&ray_cluster("a", 3)])), [""; 0]);
}

#[test]
fn references_must_exist_in_the_cluster_or_in_the_input() {
    let ns = &Namespace::fresh();
    let variable =
        json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "a"}}});
    let cluster = ray_cluster("a", 0).with(&format!("{HEAD_CONTAINER}/env/-"), variable);
    check(ns, &[&cluster]).finding("missing-reference", "Secret \"keys\" does not exist");
    ns.create(&object("Secret", "keys").with("/stringData/b", "hunter2"));
    check(ns, &[&cluster]).finding("missing-reference", "has no key \"a\"");
    ns.patch(Kind("v1", "secrets"), "keys", json!({"stringData": {"a": "hunter2"}}));

    let cluster = cluster.with(&format!("{HEAD}/serviceAccountName"), "runner");
    check(ns, &[&cluster]).finding("missing-reference", "ServiceAccount \"runner\"");
    let account = object("ServiceAccount", "runner");
    let selecting = ray_job("job", "true", 0)
        .with("/spec/rayClusterSpec", ())
        .with("/spec/clusterSelector/ray.io~1cluster", "a");
    check(ns, &[&selecting]).finding("missing-reference", "/a does not exist");
    assert_eq!(errors(&check(ns, &[&cluster, &account, &selecting])), [""; 0]);
}

#[test]
fn a_workload_that_runs_is_not_in_its_own_way() {
    let Served { ns, operator: _operator } = &served();
    quota(ns, json!({"pods": "2"}));
    let cluster = ray_cluster("a", 1);
    ns.create(&cluster);
    ns.run_cluster("a");
    assert_eq!(errors(&check(ns, &[&cluster])), [""; 0]);
}
