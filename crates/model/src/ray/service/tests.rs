use serde_json::{Value, json};

use super::RayServiceSpec;
use crate::workload::{Stored, Violation};

fn violations(edit: impl FnOnce(&mut Value)) -> Vec<Violation> {
    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}});
    let mut service =
        json!({"metadata": {}, "spec": {"rayClusterConfig": {"headGroupSpec": head}}});
    edit(&mut service);
    let stored: Stored = serde_json::from_str(&service.to_string()).unwrap();
    stored.validate::<RayServiceSpec>().err().unwrap_or_default()
}

fn last_fields(edit: impl FnOnce(&mut Value)) -> Vec<String> {
    violations(edit).iter().map(|it| it.path.rsplit('.').next().unwrap().to_owned()).collect()
}

#[test]
fn a_serve_config_that_does_not_parse_is_reported_with_its_line() {
    let found =
        violations(|it| it["spec"]["serveConfigV2"] = json!("applications:\n- name: a\n  args: ["));
    assert_eq!(found[0].path, "spec.serveConfigV2");
    assert!(found[0].problem.contains("line 3"), "{found:?}");
}

#[test]
fn the_timeout_is_empty_or_a_positive_duration() {
    let count = |text| {
        violations(|it| it["metadata"]["annotations"] = json!({super::INITIALIZING_TIMEOUT: text}))
            .len()
    };
    assert_eq!(["", "90", "1h30m", "0", "soon"].map(count), [0, 0, 0, 1, 1]);
}

#[test]
fn an_unknown_strategy_names_the_known_ones() {
    let found = violations(|it| it["spec"]["upgradeStrategy"] = json!({"type": "Rolling"}));
    assert!(found[0].problem.contains("NewClusterWithIncrementalUpgrade"), "{found:?}");
}

#[test]
fn an_incremental_upgrade_needs_autoscaling_and_sound_steps() {
    let with = |options: Value, autoscales: bool| {
        last_fields(|it| {
            it["spec"]["rayClusterConfig"]["enableInTreeAutoscaling"] = json!(autoscales);
            it["spec"]["upgradeStrategy"] = json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options});
        })
    };
    let steps = |surge, step, interval, class| json!({"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": interval, "gatewayClassName": class});
    assert_eq!(with(steps(20, 20, 1, "istio"), true), [""; 0]);
    assert_eq!(with(Value::Null, false), ["enableInTreeAutoscaling", "clusterUpgradeOptions"]);
    assert_eq!(with(steps(101, 5, 1, "istio"), true), ["maxSurgePercent"]);
    assert_eq!(
        with(steps(20, 21, 0, ""), true),
        ["stepSizePercent", "intervalSeconds", "gatewayClassName"]
    );
}

#[test]
fn a_service_that_could_never_serve_is_refused() {
    assert_eq!(
        last_fields(|it| it["spec"]["excludeHeadPodFromServeSvc"] = json!(true)),
        ["excludeHeadPodFromServeSvc"]
    );
    let no_dashboard = json!({"include-dashboard": "false"});
    let found = last_fields(|it| {
        it["spec"]["rayClusterConfig"]["headGroupSpec"]["rayStartParams"] = no_dashboard
    });
    assert_eq!(found, ["include-dashboard"]);
}
