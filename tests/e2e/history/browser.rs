//! The morning after, on the command line and in a real browser.

use super::*;
use crate::support::{OperatorAway, RayNamespace};

const TUNE: &str = r#"python -c "
import os, time
print('waiting for the gate')
while not os.path.exists('/tmp/gate'): time.sleep(0.2)
raise KeyError('no such trial')""#;

#[test]
#[ignore = "slow"]
fn failed_jobs_are_explained_after_they_their_pods_and_the_operator_have_gone() {
    let ns = Namespace::exclusive();
    let kubeconfig = Account::of_user(&ns, &["view"]);
    let browser = Browser::start();
    ns.create(
        &ray_job("tune", TUNE, 0)
            .with("/spec/shutdownAfterJobFinishes", true)
            .with("/spec/rayClusterSpec/authOptions/mode", "token"),
    );
    ns.wait_running("tune");
    while_it_runs(&ns, &browser);
    ns.kubectl(&["exec", ns.node("head").name(), "--", "touch", "/tmp/gate"]).run().ok();
    ns.create(&training_job("train", TRAIN));
    for (kind, name) in [(RAY_JOB, "tune"), (PYTORCH_JOB, "train")] {
        let run = ns.wait_run(name, "Failed");
        assert!(
            kind.1 != RAY_JOB.1 || run.at("/status/seconds/starting").as_u64() > Some(3),
            "{run}"
        );
        ns.delete(kind, name);
    }
    ns.wait_count(POD, "", 0);
    drop(OperatorAway::begin());

    let as_viewer = |args: &[&str]| heliostat(args).env("KUBECONFIG", &kubeconfig).run();
    let page = Background::start(heliostat(&["ui", "--no-browser"]).env("KUBECONFIG", &kubeconfig));
    let url = page.wait_line("http://");
    for (job, code, error) in [
        ("rayjob/tune", "job-failed", "KeyError: 'no such trial'"),
        ("pytorchjob/train", "container-failing", "ValueError: <b>shard 7</b> is corrupt"),
    ] {
        let doctor = as_viewer(&["doctor", job]);
        assert_eq!(doctor.code, Some(1), "{doctor:?}");
        for part in [code, "log: Traceback", error] {
            assert_contains(&doctor.stdout, part);
        }
        assert_contains(&as_viewer(&["logs", job]).ok(), error);
        let timeline = as_viewer(&["history", job]).ok();
        println!("{timeline}{}", doctor.stdout);
        for part in ["attempt 1: Failed", "running ", "on node1", code] {
            assert_contains(&timeline, part);
        }

        browser.open(&format!("{url}workloads/{}/{job}", ns.name));
        browser.wait_text(".notice.error", code);
        browser.wait_text(".attempts li", "on node1");
        assert_eq!(browser.texts(".log .cause"), [error]);
        assert_ne!(
            browser.evaluate("document.querySelector('.attempts rect.running')"),
            Value::Null
        );
        browser.screenshot(&job.replace('/', "-"));
    }
    assert_eq!(browser.errors(), Vec::<Value>::new());
}

/// The live log, the stacks, and Ray's dashboard behind its token.
fn while_it_runs(ns: &Namespace, browser: &Browser) {
    let page = Background::start(&mut ns.heliostat(&["ui", "--no-browser"]));
    let url = format!("{}workloads/{}/rayjob/tune", page.wait_line("http://"), ns.name);
    browser.open(&url);
    browser.wait_text(".log div", "waiting for the gate");
    browser.press("/for the gate");
    let are_matches = |lines: &Vec<String>| {
        !lines.is_empty() && lines.iter().all(|it| it.contains("for the gate"))
    };
    eventually("the search to apply", || browser.texts(".log div"), are_matches);
    browser.evaluate("document.querySelector('#stacks button').click()");
    browser.wait_text("#stacks .result strong", "");
    browser.emulate(1280, 1100, "light");
    browser.screenshot("live");
    assert_eq!(browser.errors(), Vec::<Value>::new());

    browser.open(&format!("{url}/ray"));
    browser.wait_text("body", "Recent jobs");
    browser.screenshot("dashboard");
    let origin = browser.evaluate("location.origin");
    assert_eq!(web::get(&format!("{}/api/jobs/", origin.text(""))).code, 403);
    assert_eq!(
        browser.evaluate("fetch('/api/jobs/').then(it => it.json()).then(it => it[0].status)"),
        "RUNNING"
    );
    browser.open("about:blank");
    // Ray's page asks for a Grafana that is not there.
    browser.errors();
}
