//! Throttling with `Retry-After`, and conflicts on a busy ResourceQuota.

use std::time::{Duration, Instant};

use super::*;
use heliostat_tests::proxy::{Proxy, Refusal};

/// Longer than any of the operator's own first backoffs.
const RETRY_AFTER: Duration = Duration::from_secs(3);

/// Throttles the first request that `is_wanted` picks.
fn throttle_once(proxy: &Proxy, is_wanted: fn(&str) -> bool) {
    let mut refusal = Some(Refusal {
        code: 429,
        message: "too many requests",
        retry_after: RETRY_AFTER.as_secs(),
    });
    proxy.refuse(move |request| refusal.take_if(|_| is_wanted(request)));
}

#[track_caller]
fn assert_waited(arrivals: &[Instant]) {
    assert!(arrivals[1] - arrivals[0] >= RETRY_AFTER, "{arrivals:?}");
}

#[test]
fn a_throttled_list_goes_on_from_its_page_and_outlasts_a_throttled_watch() {
    let ns = &Namespace::fresh();
    let metadata = |number| json!({"name": format!("s-{number}"), "labels": {"heliostat.dev/managed": "true"}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "None"}});
    (0..101)
        .for_each(|number| drop(ns.create(&service.clone().with("/metadata", metadata(number)))));
    let proxy = Proxy::new(ns);
    let is_first_page = |it: &str| {
        it.contains("/services?") && it.contains("limit=100") && !it.contains("continue=")
    };
    let is_later_page = |it: &str| it.contains("/services?") && it.contains("continue=ey");
    let is_watch = |it: &str| it.contains("/services?") && it.contains("watch=true");
    for is_throttled in [is_later_page, is_watch] {
        let (lists, earlier) =
            (proxy.arrivals(is_first_page).len(), proxy.arrivals(is_throttled).len());
        throttle_once(&proxy, is_throttled);
        // Disable leader election, because a takeover would cause another list.
        Operator::start_with(&proxy.account, |command| {
            command.arg("--enable-leader-election=false")
        })
        .stop();
        assert_waited(&proxy.arrivals(is_throttled)[earlier..]);
        assert_eq!(proxy.arrivals(is_first_page).len(), lists + 1);
    }
}

#[test]
fn a_throttled_write_waits_as_long_as_it_is_told_however_often_its_workload_is_woken() {
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    let _operator = proxy.start_operator();
    let is_service = |it: &str| it.starts_with("POST") && it.contains("/services");
    let is_status = |it: &str| it.contains("/status");
    let is_event = |it: &str| it.starts_with("POST") && it.contains("/events");
    // Test Events first, because a later round could catch an earlier cluster's queued Events.
    for (number, is_throttled) in [is_event, is_service, is_status].into_iter().enumerate() {
        let (name, earlier) = (format!("cluster-{number}"), proxy.arrivals(is_throttled).len());
        throttle_once(&proxy, is_throttled);
        ns.create(&ray_cluster(&name, 0));
        let wake_and_look = || {
            ns.patch(
                RAY_CLUSTER,
                &name,
                json!({"metadata": {"labels": {"woken": ns.get(RAY_CLUSTER, &name)["metadata"]["resourceVersion"]}}}),
            );
            proxy.arrivals(is_throttled).split_off(earlier)
        };
        assert_waited(&eventually("a second try", wake_and_look, |arrivals| arrivals.len() > 1));
        ns.run_cluster(&name);
    }
}

#[test]
fn a_quotas_conflict_is_quoted_as_it_came() {
    const BUSY: &str =
        r#"Operation cannot be fulfilled on resourcequotas "team": the object has been modified"#;
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    let _operator = proxy.start_operator();
    let conflict = || Refusal { code: 409, message: BUSY, retry_after: 0 };
    proxy.refuse(move |request| {
        (request.starts_with("POST") && request.contains("/pods")).then(conflict)
    });
    ns.create(&ray_cluster("small", 0));
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "small", "child-rejected").text("/summary"),
        BUSY,
    );
    proxy.heal();
    ns.run_cluster("small");
}
