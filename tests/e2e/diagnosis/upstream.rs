use super::*;

/// The fake operator logs KubeRay's error for a missing CRD, and exits.
#[test]
#[ignore = "slow"]
fn an_upstream_operators_crash_is_explained_by_its_log() {
    let ns = Namespace::fresh();
    let last_words =
        r#"{"level":"error","error":"no matches for kind \"RayJob\" in version \"ray.io/v1\""}"#;
    let container = json!({
        "name": "kuberay-operator",
        "image": "lab/busybox:1",
        "command": ["sh", "-c", r#"echo "$0"; exit 1"#, last_words, "--watch-namespace", ns.name],
    });
    let template =
        json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
    ns.create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}));

    let look = || heliostat(&["doctor", "-n", &ns.name]).run().stdout;
    let text = eventually("the cause", look, |text| {
        text.contains("keeps failing: the CRD of RayJob is not installed")
    });
    assert_contains(
        &text,
        "error[operator-duplicated]: Heliostat (heliostat-system/heliostat) and KubeRay",
    );
}
