//! The commands plan with the settings of the operator that is installed.

use super::*;

/// A Deployment that only looks like the chart's, and watches its own namespace.
fn install(ns: &Namespace) {
    let defaults = "apiVersion: config.ray.io/v1alpha1\nkind: Configuration\ndefaultContainerEnvs: [{name: SITE, value: a}]";
    ns.create(&object("ConfigMap", "config").with("/data/config.yaml", defaults));
    let flags =
        ["--feature-gates=RayClusterNetworkPolicy=false", "--config=/etc/heliostat/config.yaml"];
    let container = json!({
        "name": "heliostat",
        "image": "heliostat",
        "args": ["operator", "--watch-namespace", ns.name, flags[0], flags[1]],
        "env": [{"name": "CLUSTER_DOMAIN", "value": "fleet.example"}],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/heliostat"}],
    });
    let pod = json!({"containers": [container], "volumes": [{"name": "config", "configMap": {"name": "config"}}]});
    let labels = json!({"app": "operator"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    ns.create(
        &object("Deployment", "heliostat").with("/apiVersion", "apps/v1").with("/spec", spec),
    );
}

#[test]
fn render_check_and_doctor_agree_with_the_installed_operator() {
    let ns = &Namespace::fresh();
    let isolated =
        ray_cluster("isolated", 0).with("/spec/networkPolicy", json!({"mode": "DenyAll"}));
    ns.create(&isolated);
    let is_refused = || {
        [check_server::check(ns, &[&isolated]), doctor(ns, &[])].map(|it| it.has("invalid-spec"))
    };
    assert_eq!(is_refused(), [false; 2]);

    install(ns);
    assert_eq!(is_refused(), [true; 2]);
    let render = |flags: &[&str]| {
        let mut render = heliostat(&["render", "-n", &ns.name, "-f", "-"]);
        let children = render.args(flags).run_with_input(&ray_cluster("small", 1).to_string()).ok();
        [".svc.fleet.example", "SITE"].map(|setting| children.contains(setting))
    };
    assert_eq!([render(&["--server"]), render(&[])], [[true; 2], [false; 2]]);
    ns.delete(DEPLOYMENT, "heliostat");
}
