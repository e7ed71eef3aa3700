//! The store is bounded, and its trouble never reaches a job.

use super::*;

fn recorded(ns: &Namespace) -> Vec<String> {
    ns.list(RUN, "").iter().map(|run| run.text("/spec/name").to_owned()).collect()
}

#[test]
fn a_full_namespace_gives_up_its_oldest_success_and_a_restart_brings_none_back() {
    let ns = Namespace::fresh();
    let start =
        |account| Operator::start_with(account, |it| it.arg("--history-max-runs-per-namespace=3"));
    let account = Account::of(&ns);
    let mut operator = start(&account);
    for (name, exit_code, result) in
        [("a", 1, "Failed"), ("b", 0, "Succeeded"), ("c", 1, "Failed"), ("d", 0, "Succeeded")]
    {
        finish(&ns, &job(name), exit_code);
        ns.wait_run(name, result);
    }
    assert_eq!(recorded(&ns), ["a", "c", "d"]);

    operator.stop();
    let expired = stored_run("expired")
        .with("/metadata/annotations/heliostat.dev~1updated", "2020-01-01T00:00:00Z");
    ns.create(&expired);
    let operator = start(&account);
    ns.wait_gone(RUN, expired.name());
    operator.settle(&ns, PYTORCH_JOB, "b");
    assert_eq!(
        (recorded(&ns), operator.metric("heliostat_history_runs")),
        (["a", "c", "d"].map(String::from).into(), 3.0)
    );
}

#[test]
fn a_store_that_refuses_every_write_holds_up_no_job() {
    let Served { ns, operator } = &served();
    let spec = json!({"hard": {"count/runs.heliostat.dev": "0"}});
    ns.create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": spec}));
    finish(ns, &job("job").with("/spec/runPolicy/ttlSecondsAfterFinished", 0), 0);
    ns.wait_gone(PYTORCH_JOB, "job");
    assert_contains(operator.wait_log("run history is not saved").text("/error"), "quota");
    assert_eq!((recorded(ns).len(), operator.metric("heliostat_history_failures_total")), (0, 1.0));
}
