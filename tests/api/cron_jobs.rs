//! RayCronJob. The tests simulate downtime with a `lastScheduleTime` in the past.

use jiff::{Timestamp, tz};

use super::*;

fn cron_job(schedule: &str) -> Value {
    let spec = json!({"schedule": schedule, "jobTemplate": ray_job("", "true", 0)["spec"]});
    json!({"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": {"name": "nightly"}, "spec": spec})
}

#[test]
fn after_downtime_only_the_latest_missed_run_starts() {
    let Served { ns, operator } = &mut served();
    ns.create(
        &cron_job("0 0 1 1 *").with("/spec/timeZone", "Asia/Tokyo").with("/spec/suspend", true),
    );
    ns.patch(
        RAY_CRON_JOB,
        "nightly/status",
        json!({"status": {"lastScheduleTime": "2001-01-01T00:00:00Z"}}),
    );
    operator.settle(ns, RAY_CRON_JOB, "nightly");
    assert_eq!(ns.list(RAY_JOB, "").len(), 0);

    ns.set(RAY_CRON_JOB, "nightly", "/spec/suspend", false);
    let year = tz::offset(9).to_datetime(Timestamp::now()).year();
    let due: Timestamp = format!("{year}-01-01T00:00:00+09:00").parse().unwrap();
    ns.wait_until(RAY_CRON_JOB, "nightly", "/status/lastScheduleTime", due.to_string());
    let name = format!("nightly-{}", due.as_second() / 60);
    assert_eq!(names(&ns.list(RAY_JOB, "ray.io/cronjob-name=nightly")), [&name]);

    ns.delete(RAY_JOB, &name);
    ns.wait_gone(RAY_JOB, &name);
    operator.restart();
    operator.settle(ns, RAY_CRON_JOB, "nightly");
    assert_eq!(ns.list(RAY_JOB, "").len(), 0);
}

#[test]
fn a_run_starts_by_the_clock_and_its_trouble_climbs() {
    let Served { ns, operator: _operator } = &served();
    let account = "/spec/jobTemplate/rayClusterSpec/headGroupSpec/template/spec/serviceAccountName";
    ns.create(&cron_job("@every 1h").with(account, "absent"));
    let last = Timestamp::from_second(Timestamp::now().as_second() - 3597).unwrap();
    ns.patch(
        RAY_CRON_JOB,
        "nightly/status",
        json!({"status": {"lastScheduleTime": last.to_string()}}),
    );
    let job = ns.wait_count(RAY_JOB, "", 1).remove(0);
    assert!(
        job.text("/metadata/creationTimestamp").parse::<Timestamp>().unwrap().as_second()
            >= last.as_second() + 3600
    );
    assert_contains(
        ns.wait_diagnosis(RAY_CRON_JOB, "nightly", "missing-reference").text("/summary"),
        job.name(),
    );
}

#[test]
fn a_bad_schedule_zone_or_template_is_named() {
    let Served { ns, operator: _operator } = &served();
    let cases = [
        ("schedule", json!("0 0 30 2 *")),
        ("timeZone", json!("Mars/Olympus")),
        ("jobTemplate/backoffLimit", json!(-1)),
    ];
    for (field, value) in cases {
        ns.apply(&cron_job("@daily").with(&format!("/spec/{field}"), value));
        let path = format!("spec.{} ", field.replace('/', "."));
        ns.wait_for(RAY_CRON_JOB, "nightly", &path, |it| {
            it.text("/status/diagnosis/summary").starts_with(&path)
        });
    }
}
