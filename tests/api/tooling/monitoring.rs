//! The ServiceMonitor, and the alert rules under `promtool`.

use std::fs;
use std::process::Command;

use super::*;

#[test]
fn the_service_monitor_finds_the_operators_service() {
    let monitor = json!({"enabled": true, "namespace": "monitoring", "additionalLabels": {"release": "stack"}});
    let values = json!({"metrics": {"serviceMonitor": monitor}});
    let [monitor, service] =
        ["ServiceMonitor", "Service"].map(|kind| rendered(values.clone(), kind).remove(0));
    assert_fields(
        &monitor["metadata"],
        json!({"namespace": "monitoring", "labels": {"release": "stack"}}),
    );
    assert_fields(service.at("/metadata/labels"), monitor.at("/spec/selector/matchLabels").clone());
    assert_eq!(
        monitor.at("/spec/namespaceSelector/matchNames/0"),
        service.at("/metadata/namespace")
    );
    assert_eq!(monitor.at("/spec/endpoints/0/port"), service.at("/spec/ports/0/name"));
}

/// The series are a real operator's, so a renamed metric or label fails this.
#[test]
fn each_alert_fires_on_its_fault_and_none_without() {
    let Served { ns, operator } = &served();
    eventually(
        "it to lead",
        || operator.metric("leader_election_master_status"),
        |leads| *leads == 1.0,
    );
    let well = scrape(operator);
    ns.create(&stuck_job("stuck"));
    ns.wait_diagnosis(RAY_JOB, "stuck", "missing-reference");
    let is_counted = |series: &Vec<(String, String)>| {
        series.iter().any(|(name, _)| name.starts_with("heliostat_diagnoses{kind=\"RayJob\""))
    };
    let stuck = eventually("the diagnosis to be counted", || scrape(operator), is_counted);
    let with = |prefix: &str, edit: fn(&str) -> (String, String)| {
        well.iter()
            .map(|it| if it.0.starts_with(prefix) { edit(&it.0) } else { it.clone() })
            .collect::<Vec<_>>()
    };
    let zero = |name: &str| (name.to_owned(), "0x30".to_owned());
    let failing = |name: &str| (name.replace("code=\"200\"", "code=\"503\""), "0+60x30".to_owned());
    let diagnosis = stuck
        .iter()
        .find(|(name, _)| name.starts_with("heliostat_diagnoses{kind=\"RayJob\""))
        .unwrap();
    let diagnosed = |from: &str, to: &str, values: String| (diagnosis.0.replace(from, to), values);
    let alternating = vec![
        diagnosed("missing-reference", "container-failing", "1 stale ".repeat(15)),
        diagnosed(
            r#"missing-reference",severity="error"#,
            r#"restart-loop",severity="warning"#,
            "stale 1 ".repeat(15),
        ),
    ];
    let ended = vec![diagnosed("{", r#"{ended="true","#, "1x30".to_owned())];
    let growing = |name: &str, labels: &str, step: u32| {
        (format!(r#"heliostat_{name}_total{{job="heliostat",{labels}}}"#), format!("0+{step}x30"))
    };
    let spent = |running, lost| {
        let of = |activity| format!(r#"namespace="team",activity="{activity}""#);
        [("running", running), ("lost", lost)]
            .map(|(activity, step)| growing("accelerator_seconds", &of(activity), step))
    };
    let unsaved =
        |step| [growing("history_failures", &format!(r#"namespace="ops",step="{step}""#), 1)];
    let cases = [
        ([&well[..], &spent(10_000, 5000)].concat(), Some("HeliostatAcceleratorTimeWasted")),
        ([&well[..], &spent(90_000, 5000)].concat(), None),
        ([&well[..], &unsaved("bucket")].concat(), Some("HeliostatHistoryFailing")),
        ([&well[..], &unsaved("logs")].concat(), None),
        ([well.clone(), alternating].concat(), Some("HeliostatWorkloadError")),
        ([well.clone(), ended].concat(), None),
        (well.clone(), None),
        (stuck, Some("HeliostatWorkloadError")),
        (Vec::new(), Some("HeliostatDown")),
        (with("leader_election_master_status", zero), Some("HeliostatDown")),
        (with("heliostat_watch_up{resource=\"pods\"", zero), Some("HeliostatWatchDown")),
        (with("rest_client_requests_total{code=\"200\"", failing), Some("HeliostatApiFailing")),
    ];
    let tests = cases.map(|(series, alert)| {
        let firing = Vec::from_iter(alert.map(|name| json!({"labels": format!("{{alertname=\"{name}\"}}"), "value": 1})));
        let check = json!({"expr": "group by (alertname) (ALERTS{alertstate=\"firing\"})", "eval_time": "25m", "exp_samples": firing});
        let series: Value = series.iter().map(|(name, values)| json!({"series": name, "values": values})).collect();
        json!({"interval": "1m", "input_series": series, "promql_expr_test": [check]})
    });

    let [rules, suite] =
        ["rules", "suite"].map(|ending| operator.account.kubeconfig.with_extension(ending));
    let rule =
        rendered(json!({"metrics": {"prometheusRule": {"enabled": true}}}), "PrometheusRule")
            .remove(0);
    fs::write(&rules, rule["spec"].to_string()).unwrap();
    fs::write(&suite, json!({"rule_files": [rules], "tests": tests}).to_string()).unwrap();
    let promtool = std::env::var_os("HELIOSTAT_PROMTOOL").expect("run `cargo xtask test`");
    Command::new(&promtool).args(["check", "rules"]).arg(rules).run().ok();
    Command::new(&promtool).args(["test", "rules"]).arg(suite).run().ok();
}

/// Each series with the labels that Prometheus adds, and its value held for half an hour.
fn scrape(operator: &Operator) -> Vec<(String, String)> {
    let text = operator.http("metrics", "/metrics").1;
    let samples = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.rsplit_once("} "));
    let series = samples.filter(|(name, _)| !name.contains("_seconds")).map(|(name, value)| {
        let namespace = if name.contains("namespace=") { "" } else { ",namespace=\"ops\"" };
        (format!("{name},job=\"heliostat\"{namespace}}}"), format!("{value}+0x30"))
    });
    series.collect()
}

#[test]
fn the_diagnosis_of_a_job_that_has_ended_is_marked() {
    let Served { ns, operator } = &served();
    ns.create(
        &sleeping_pytorch_job("job", 1)
            .with("/spec/pytorchReplicaSpecs/Master/restartPolicy", "Never"),
    );
    ns.wait_count(POD, "", 2);
    ns.end_pod(&ns.get(POD, "job-master-0"), 1, "");
    let is_marked = |text: &String| text.contains(r#"severity="error",ended="true"} 1"#);
    eventually("the label", || operator.http("metrics", "/metrics").1, is_marked);
}

#[test]
fn the_dashboards_queries_are_valid_and_use_only_the_operators_metrics() {
    let Served { ns, operator } = &served();
    ns.create(&stuck_job("stuck"));
    ns.create(&sleeping_pytorch_job("job", 1));
    ns.wait_count(POD, RANKS, 2);
    ns.delete(PYTORCH_JOB, "job");
    let scrape = || operator.http("metrics", "/metrics").1;
    let metrics = eventually("a run", scrape, |it| {
        it.contains("heliostat_runs_total{") && it.contains("heliostat_diagnoses{")
    });

    let map = rendered(json!({"metrics": {"grafanaDashboard": {"enabled": true}}}), "ConfigMap")
        .remove(0);
    assert_eq!(map.label("grafana_dashboard"), "1");
    let dashboard: Value = serde_json::from_str(map.text("/data/heliostat.json")).unwrap();
    let queries =
        Vec::from_iter(dashboard.items("/panels").iter().map(|it| it.text("/targets/0/expr")));
    let words = queries.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words
        .filter(|it| it.starts_with("heliostat_"))
        .for_each(|name| assert_contains(&metrics, &format!("\n{name}{{")));

    let rule = |(index, query): (usize, &&str)| json!({"record": format!("panel{index}"), "expr": query.replace("$__range", "1d").replace("$__interval", "1h")});
    let rules = json!({"groups": [{"name": "panels", "rules": Value::from_iter(queries.iter().enumerate().map(rule))}]});
    let file = operator.account.kubeconfig.with_extension("rules");
    fs::write(&file, rules.to_string()).unwrap();
    let promtool = std::env::var_os("HELIOSTAT_PROMTOOL").unwrap();
    assert_contains(
        &Command::new(promtool).args(["check", "rules"]).arg(file).run().ok(),
        "10 rules found",
    );
}
