//! Nothing in the cluster keeps the operator from starting, or from serving what it can.

use std::net::TcpListener;
use std::time::Duration;

use super::*;

const PROMISED: Duration = Duration::from_secs(10);

/// Asserts one new warning after the first `earlier`, and that RayClusters are still served.
fn assert_carries_on(ns: &Namespace, operator: &Operator, earlier: usize, cause: &str, fix: &str) {
    eventually("a warning", || operator.warnings(), |warnings| warnings.len() > earlier);
    let name = format!("cluster-{earlier}");
    ns.create(&ray_cluster(&name, 1));
    ns.run_cluster(&name);
    let refused = || {
        operator
            .account
            .requests()
            .iter()
            .filter(|it| it.resource == "rayjobs" && it.code >= 400)
            .count()
    };
    let so_far = refused();
    eventually("another try", refused, |&count| count > so_far);

    let warnings = operator.warnings().split_off(earlier);
    assert_eq!(warnings.len(), 1, "{warnings:#?}");
    assert_contains(warnings[0].text("/message"), cause);
    assert_contains(warnings[0].text("/fix"), fix);
    assert_eq!(operator.http("health", "/readyz").0, 200);
    assert_eq!(operator.metric(r#"heliostat_watch_up{resource="rayjobs.ray.io"}"#), 0.0);
}

fn assert_serves_jobs_soon(ns: &Namespace, name: &str) {
    ns.create(&ray_job(name, "true", 0));
    eventually_within(
        PROMISED,
        "the job to be served",
        || ns.get(RAY_JOB, name),
        |job| job.at(STAGE) == "Initializing",
    );
    cluster_of(ns, name);
}

#[test]
#[ignore = "slow"]
fn a_missing_or_deleted_crd_is_named_once_and_served_when_it_comes() {
    let ns = &Namespace::exclusive();
    let crd = Crd::borrow(ns, "rayjobs");
    crd.remove();
    let operator = Operator::start(ns);
    let mut earlier = 0;
    for round in 0..2 {
        crd.remove();
        assert_carries_on(
            ns,
            &operator,
            earlier,
            "the CRD rayjobs.ray.io is not installed",
            "heliostat crds",
        );
        crd.serve(&crd.shipped());
        assert_serves_jobs_soon(ns, &format!("job-{round}"));
        // For a while, the API server may have refused children whose owner's CRD was just
        // installed.
        earlier = operator.warnings().len();
    }
}

fn without(role: &Value, resource: &str) -> Value {
    let narrowed = |rule: &Value| {
        let others: Vec<_> = rule.items("/resources").iter().filter(|it| *it != resource).collect();
        (!others.is_empty()).then(|| rule.clone().with("/resources", json!(others)))
    };
    role.items("/rules").iter().filter_map(narrowed).collect()
}

#[test]
fn a_missing_permission_is_named_once_and_used_when_it_comes() {
    let ns = &Namespace::fresh();
    let (account, role) = (Account::of(ns), ns.get(ROLE, &ns.name));
    ns.set(ROLE, &ns.name, "/rules", without(&role, "rayjobs"));
    account.wait_until_allowed("list", "ray.io", "rayjobs", false);
    let operator = Operator::start_with(&account, |command| command);
    assert_carries_on(ns, &operator, 0, "may not watch rayjobs.ray.io", "Grant");
    ns.set(ROLE, &ns.name, "/rules", role["rules"].clone());
    assert_serves_jobs_soon(ns, "job");
}

#[test]
fn a_child_that_cannot_be_watched_holds_up_only_those_who_need_it() {
    let ns = &Namespace::fresh();
    let (account, role) = (Account::of(ns), ns.get(ROLE, &ns.name));
    ns.set(ROLE, &ns.name, "/rules", without(&role, "ingresses"));
    account.wait_until_allowed("list", "networking.k8s.io", "ingresses", false);
    let _operator = Operator::start_with(&account, |command| command);
    ns.create(&ray_cluster("web", 0).with("/spec/headGroupSpec/enableIngress", true));
    ns.create(&ray_cluster("plain", 0));
    ns.run_cluster("plain");
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "web", "operator-forbidden").text("/summary"),
        "ingresses",
    );

    ns.set(ROLE, &ns.name, "/rules", role["rules"].clone());
    assert_eq!(*ns.run_cluster("web").at("/status/diagnosis"), Value::Null);
}

#[test]
fn healthz_answers_before_the_first_api_call_does() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let ns = Namespace::fresh();
    let account = Account::of(&ns);
    let config = documents(&std::fs::read_to_string(&account.kubeconfig).unwrap()).remove(0);
    let server = format!("https://{}", silent.local_addr().unwrap());
    std::fs::write(
        &account.kubeconfig,
        config.with("/clusters/0/cluster/server", server).to_string(),
    )
    .unwrap();

    let mut operator = Operator::spawn(&account, |command| command);
    let _unanswered = eventually("the first API call", || silent.accept(), Result::is_ok);
    assert_eq!(operator.http("health", "/healthz").0, 200);
    assert_eq!(operator.http("health", "/readyz").0, 503);
    assert_eq!(operator.http("metrics", "/metrics").0, 200);
    operator.stop();
}

#[test]
fn start_up_makes_the_same_requests_with_300_unrelated_crds() {
    let ns = &Namespace::exclusive();
    let account = Account::of(ns);
    let requests_of_a_start = || {
        let earlier = account.requests().len();
        let mut operator =
            Operator::start_with(&account, |command| command.arg("--enable-leader-election=false"));
        // The last request of a start. A stop would cut it off.
        let has_runs = |all: &Vec<Request>| {
            all[earlier..].iter().any(|it| it.resource == "runs" && it.code == 200)
        };
        eventually("the list of Runs", || account.requests(), has_runs);
        operator.stop();
        // Ignore 429s, which the API server returns while its own watch caches fill.
        let mut requests: Vec<_> =
            account.requests().split_off(earlier).into_iter().filter(|it| it.code != 429).collect();
        requests.sort();
        requests
    };
    let with_none = requests_of_a_start();
    assert!(with_none.iter().any(|it| it.resource == "rayjobs"), "{with_none:#?}");
    let discovery: Vec<_> =
        with_none.iter().map(|it| &it.resource).filter(|path| path.starts_with("/api")).collect();
    assert_eq!(discovery, ["/apis/route.openshift.io/v1"]);

    for index in 0..300 {
        let group = format!("group-{index}.example.com");
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}, "versions": [version]});
        let metadata = json!({"name": format!("things.{group}"), "labels": {"unrelated": "yes"}});
        api::call("POST", CRDS, api::JSON, &json!({"metadata": metadata, "spec": spec}));
    }
    let groups = || {
        api::get("/apis")
            .items("/groups")
            .iter()
            .filter(|it| it.text("/name").starts_with("group-"))
            .count()
    };
    eventually("all to be served", groups, |&count| count == 300);
    let with_many = requests_of_a_start();
    api::call("DELETE", &format!("{CRDS}?labelSelector=unrelated"), api::JSON, &Value::Null);
    eventually_within(4 * *TIMEOUT, "all to go", groups, |&count| count == 0);
    assert_eq!(with_many, with_none);
}
