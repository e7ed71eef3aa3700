//! `check`, `render` and `explain`, which need no cluster.

use super::*;

fn offline(arguments: &[&str]) -> Command {
    let mut command = heliostat(arguments);
    command.env("KUBECONFIG", "/nonexistent").current_dir(checkout());
    command
}

const MISSPELT: &str = "\
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: a}
spec:
  rayVerison: '2.55.1'
  headGroupSpec: {template: {spec: {containers: [{name: ray, image: ray}]}}}
";

#[test]
fn a_fault_is_shown_in_its_source() {
    let output = offline(&["check", "-f", "-"]).run_with_input(MISSPELT);
    let expected = "\
error[unknown-field]: spec.rayVerison is not a field
  --> <stdin>:5:3 (RayCluster a)
   |
 5 |   rayVerison: '2.55.1'
   |   ^^^^^^^^^^
fix: Did you mean `rayVersion`?

checked 1 workload: 1 error
For more, run `heliostat explain unknown-field`.
";
    assert_eq!((output.code, &*output.stdout), (Some(1), expected));
}

#[test]
fn a_broken_document_spoils_no_other_and_other_kinds_are_passed_over() {
    let input = format!("a: [\n---\n{}\n---\n{MISSPELT}", object("ConfigMap", "Any_Name"));
    let report = Report::of(&mut offline(&["check", "-f", "-"]), &input);
    assert_eq!((report.exit, report.codes()), (1, vec!["invalid-yaml", "unknown-field"]));
    assert_eq!(*report.json.at("/findings/1/location/line"), 9);
    for nothing in ["-", "absent.yaml"] {
        assert_eq!(Report::of(&mut offline(&["check", "-f", nothing]), "").exit, 2);
    }
}

#[test]
fn what_a_manifest_alone_shows_is_found() {
    let cluster = |pointer: &str, value: &str| ray_cluster("a", 1).with(pointer, value);
    let (memory, image) =
        (format!("{HEAD_CONTAINER}/resources/limits/memory"), format!("{HEAD_CONTAINER}/image"));
    let port = "/spec/headGroupSpec/rayStartParams/metrics-export-port";
    let job = |cpus: u32| ray_job("a", "true", 1).with("/spec/entrypointNumCpus", cpus);
    let cases = [
        ("out-of-memory", cluster(&memory, "512Mi"), cluster(&memory, "1Gi")),
        (
            "version-mismatch",
            cluster(&image, "rayproject/ray:2.9.0"),
            cluster(&image, "rayproject/ray:2.55.1-gpu"),
        ),
        ("port-conflict", cluster(port, "8265"), cluster(port, "9090")),
        ("demand-infeasible", job(2), job(1)),
        ("invalid-spec", job(1).with("/spec/ttlSecondsAfterFinished", -1), job(1)),
    ];
    let check =
        |manifest: Value| Report::of(&mut offline(&["check", "-f", "-"]), &manifest.to_string());
    for (code, fault, near_miss) in cases {
        assert_eq!(check(fault).codes().first(), Some(&code));
        assert_eq!(check(near_miss).codes(), [""; 0]);
    }
}

#[test]
fn the_examples_have_no_fault_and_have_children() {
    let report = Report::of(
        &mut offline(&["check", "-R", "-f", "examples", "-f", "deploy/runtimes.yaml"]),
        "",
    );
    assert_eq!(report.json, json!({"findings": [], "unchecked": []}));
    assert!(!documents(&offline(&["render", "-R", "-f", "examples"]).run().ok()).is_empty());
}

#[test]
fn render_prints_what_the_operator_creates_and_check_reads_what_kubectl_prints() {
    let Served { ns, .. } = &served();
    let manifest = ray_cluster("a", 2);
    let rendered = documents(
        &offline(&["render", "-n", &ns.name, "-f", "-"]).run_with_input(&manifest.to_string()).ok(),
    );
    ns.create(&manifest);
    let created = [ns.wait_count(POD, "", 3), ns.wait_count(SERVICE, "", 1)].concat();
    let essence = |objects: &[Value]| {
        let parts =
            ["/metadata/labels/ray.io~1node-type", "/spec/containers/0/args", "/spec/selector"];
        let mut all: Vec<_> =
            objects.iter().map(|it| json!(parts.map(|part| it.at(part))).to_string()).collect();
        all.sort();
        all
    };
    assert_eq!(essence(&rendered), essence(&created));

    let printed =
        ns.kubectl(&["get", "rayclusters,pods", "-o", "yaml", "--show-managed-fields"]).run().ok();
    let output = offline(&["check", "-f", "-"]).run_with_input(&printed);
    assert_eq!(output.ok(), "checked 1 workload: no problems found\n");
}

#[test]
fn every_code_has_a_page() {
    let list = offline(&["explain"]).run().ok();
    let manual = std::fs::read_to_string(checkout().join("docs/diagnoses.md")).unwrap();
    for code in list.lines().filter_map(|line| line.split(' ').next()) {
        assert_contains(&manual, &format!("\n## {code}\n"));
    }
    assert_contains(&offline(&["explain", "dns-failure"]).run().ok(), "masquerades");
    assert_contains(&offline(&["explain", "dns-falure"]).run().stderr, "Did you mean dns-failure?");
}

#[test]
fn quantities_that_cannot_be_meant_are_named() {
    let with = |path: &str, amount: Value| {
        let cluster = ray_cluster("a", 0).with(&format!("{HEAD_CONTAINER}/resources"), json!({}));
        let cluster = cluster.with(&format!("{HEAD_CONTAINER}/resources/{path}"), amount);
        Report::of(&mut offline(&["check", "-f", "-"]), &cluster.to_string())
    };
    let typo = with("limits/memory", json!("512m"));
    assert_eq!((typo.exit, typo.codes()[0]), (1, "implausible-quantity"));
    assert_contains(typo.finding("implausible-quantity", "memory is 512m").text("/fix"), "512Mi");
    with("requests/memory", json!(16)).finding("implausible-quantity", "means 16 bytes");
    with("requests/cpu", json!("500M")).finding("implausible-quantity", "500000000 processors");
    assert_eq!(with("requests/cpu", json!("500m")).codes(), [""; 0]);
}

#[test]
fn a_program_that_would_run_before_ray_is_pointed_out() {
    let with = |args: &[&str]| {
        let cluster = ray_cluster("a", 0).with(&format!("{HEAD_CONTAINER}/args"), json!(args));
        Report::of(&mut offline(&["check", "-f", "-"]), &cluster.to_string())
    };
    let report = with(&["python", "/code/prime_cache.py"]);
    assert_contains(
        report.finding("command-before-ray", "runs before `ray start`").text("/fix"),
        "RayJob",
    );
    for fine in ["pip install numpy", "ray start --head && python a.py"] {
        assert_eq!(with(&[fine]).codes(), [""; 0]);
    }
}
