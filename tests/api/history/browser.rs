//! The page in a real browser, on a large fleet. The screenshots stay in the cluster's `log` folder.

use std::time::{Duration, Instant};

use super::page::start;
use super::*;
use heliostat_tests::proxy::{Proxy, Refusal};

const HOSTILE: &str = "<img src=x onerror=\"document.title='run'\">";

fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let work = &work;
            scope.spawn(move || (thread..count).step_by(8).for_each(work));
        }
    });
}

fn with_status(ns: &Namespace, name: &str, stage: &str, diagnosis: Value) -> Value {
    ns.create(&job(name));
    let status = json!({"conditions": [{"type": stage, "status": "True"}], "replicaStatuses": {}, "diagnosis": diagnosis});
    ns.patch(PYTORCH_JOB, &format!("{name}/status"), json!({"status": status}))
}

fn diagnosis(code: &str, summary: &str) -> Value {
    json!({"code": code, "severity": "error", "summary": summary, "fix": "Read the whole log:\nkubectl logs it", "since": now()})
}

/// Eight ranks on each node. Rank 613 has crashed.
fn create_ranks(ns: &Namespace, owner: &Value) {
    in_parallel(1000, |index| {
        let labels = json!({"training.kubeflow.org/replica-type": "worker", "training.kubeflow.org/replica-index": index.to_string()});
        let metadata = json!({"name": format!("{}-worker-{index}", owner.name()), "labels": labels, "ownerReferences": owned_by(owner)});
        let container = json!({"name": "pytorch", "image": "torch", "resources": {"limits": {"nvidia.com/gpu": 1}}});
        let spec = json!({"nodeName": format!("gpu-{:03}", index / 8), "containers": [container]});
        let pod = ns.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        );
        if index == 613 { ns.end_pod(&pod, 1, "") } else { ns.run_pod(&pod) }
    });
}

#[test]
#[ignore = "slow"]
fn the_page_stays_quick_and_readable_on_a_large_fleet() {
    let ns = Namespace::exclusive();
    in_parallel(5000, |number| drop(ns.create(&job(&format!("sweep-{number}")))));
    in_parallel(300, |number| drop(ns.create(&stored_run(&format!("past-{number}")))));
    with_status(&ns, "hostile", "Failed", diagnosis("job-failed", HOSTILE));
    let large = with_status(
        &ns,
        "large",
        "Running",
        diagnosis("container-failing", "pod large-worker-613 exited with code 1"),
    );
    create_ranks(&ns, &large);

    let proxy = Proxy::new(&ns);
    let user = format!("--user={}", proxy.account.user());
    ns.kubectl(&["create", "rolebinding", "all", "--clusterrole=cluster-admin", &user]).run().ok();
    proxy.account.wait_until_allowed("watch", "heliostat.dev", "runs", true);
    let (server, url) = start(&proxy.account.kubeconfig, &["-n", &ns.name]);
    let browser = Browser::start();
    browser.open(&url);
    assert_eq!(browser.texts("a[data-row]")[..2], ["large", "hostile"]);
    assert_contains(&browser.texts(".why")[1], HOSTILE);
    browser.wait_text(".chips a", "All 5002");
    for path in
        ["", "?q=sweep-4999", "runs", "time", &format!("workloads/{}/pytorchjob/large", ns.name)]
    {
        let began = Instant::now();
        assert_eq!(web::get(&format!("{url}{path}")).code, 200);
        println!("{path:?} took {:?}", began.elapsed());
        assert!(began.elapsed() < Duration::from_secs(2), "{path}");
    }

    // A change arrives by itself, and leaves the focus where it was.
    browser.press("jj");
    with_status(
        &ns,
        "new",
        "Running",
        diagnosis("image-unavailable", "image torch:9 does not exist"),
    );
    browser.wait_text("a[data-row]", "new");
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "hostile");
    browser.screenshot("workloads");

    browser.press("/613");
    eventually("the filter to apply", || browser.texts("a[data-row]"), |names| names.len() == 6);
    browser.press(&Browser::ENTER.repeat(2));
    browser.wait_text(".legend", "999 running");
    assert_eq!(
        (browser.texts(".node small")[0].as_str(), browser.texts(".node .cell").len()),
        ("gpu-076", 1000)
    );
    browser.screenshot("ranks");
    for (key, title) in [("2", "Runs"), ("3", "Where the time went")] {
        browser.press(key);
        browser.wait_text("h1", title);
        browser.screenshot(&format!("section-{key}"));
    }
    browser.wait_text(".ranking", "Preempted");

    browser.emulate(375, 740, "dark");
    for (name, path) in [
        ("workloads", ""),
        ("runs", "runs"),
        ("time", "time"),
        ("run", &format!("runs/{}/past-1-0", ns.name)),
        ("ranks", &format!("workloads/{}/pytorchjob/large", ns.name)),
    ] {
        browser.open(&format!("{url}{path}"));
        browser.screenshot(&format!("phone-{name}"));
    }
    assert_eq!(
        (browser.errors(), browser.evaluate("document.images.length")),
        (Vec::new(), json!(1))
    );

    browser.open(&url);
    proxy.refuse(|_| {
        Some(Refusal { code: 503, message: "the server is restarting", retry_after: 0 })
    });
    proxy.cut("");
    browser.wait_text("[role=alert]", "Disconnected from the cluster");
    browser.screenshot("disconnected");
    proxy.heal();
    eventually("the page to reconnect", || browser.texts("[role=alert]"), Vec::is_empty);
    drop(server);
    browser.wait_text("[role=alert]", "This page has lost heliostat ui");
    for kind in [PYTORCH_JOB, POD, RUN] {
        while api::send(
            "DELETE",
            &kind.path(&ns.name),
            api::JSON,
            &json!({"gracePeriodSeconds": 0}),
        )
        .is_err()
        {}
    }
}
