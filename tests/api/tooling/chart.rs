//! The chart's values and roles. The end-to-end tests install it.

use super::*;

#[test]
fn the_hook_may_write_every_crd_and_no_other() {
    let roles = rendered(json!({"rbacEnable": false}), "ClusterRole");
    let mut granted: Vec<_> =
        roles[0].items("/rules/0/resourceNames").iter().map(|it| it.text("")).collect();
    let crds = documents(&heliostat(&["crds"]).run().ok());
    let mut shipped = names(&crds);
    granted.sort();
    shipped.sort();
    assert_eq!((roles.len(), granted), (1, shipped));
}

#[test]
fn the_hook_leaves_disabled_kinds_alone_and_has_the_pods_annotations() {
    let annotations = json!({"sidecar.istio.io/inject": "false"});
    let values = json!({"disabledKinds": ["training", "RayCronJob"], "annotations": annotations});
    let hook = rendered(values, "Job")[0]["spec"]["template"].take();
    assert_eq!(hook["metadata"]["annotations"], annotations);
    let arguments = hook
        .items("/spec/containers/0/args")
        .iter()
        .map(|it| it.text(""))
        .filter(|it| *it != "--apply");
    let crds = documents(&heliostat(&arguments.collect::<Vec<_>>()).run().ok());
    assert_eq!(
        names(&crds),
        [
            "rayclusters.ray.io",
            "rayjobs.ray.io",
            "rayservices.ray.io",
            "runs.heliostat.dev",
            "runlogs.heliostat.dev"
        ]
    );
}

#[test]
fn a_kustomization_renames_the_image_wherever_it_stands() {
    let overlay = cluster_folder().join("overlay");
    std::fs::create_dir_all(&overlay).unwrap();
    std::process::Command::new("cp")
        .arg("-r")
        .arg(checkout().join("deploy"))
        .arg(&overlay)
        .run()
        .ok();
    let images = json!([{"name": "localhost/heliostat", "newName": "registry.example/heliostat"}]);
    let kustomization = json!({"resources": ["deploy"], "images": images});
    std::fs::write(overlay.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    let built = kubectl(&["kustomize"]).arg(&overlay).run().ok();
    assert_eq!(
        ["localhost/", "registry.example/"].map(|registry| built.matches(registry).count()),
        [0, 2],
        "{built}"
    );
}

#[test]
fn kuberays_values_take_effect_but_its_image_is_refused() {
    let values = json!({
        "componentOverride": "ray",
        "metrics": {"enabled": false},
        "singleNamespaceInstall": true,
        "crNamespacedRbacEnable": false,
        "reconcileConcurrency": 4,
        "env": null,
    });
    let operator = rendered(values.clone(), "Deployment")[0]["spec"]["template"].take();
    assert_eq!(operator.label("app.kubernetes.io/component"), "ray");
    assert!(operator.items("/spec/containers/0/args").contains(&json!("--enable-metrics=false")));
    assert_eq!(names(&rendered(values, "Role")), ["heliostat-leader"]);
    assert_contains(
        &render(json!({"image": {"repository": "mirror.example/kuberay/operator"}})).stderr,
        "KubeRay's image",
    );
}

#[test]
fn viewers_may_read_workloads_and_editors_write_them() {
    let ns = &Namespace::fresh();
    let roles = rendered(json!({"fullnameOverride": ns.name}), "ClusterRole");
    for role in
        roles.iter().filter(|role| role.name().ends_with("-view") || role.name().ends_with("-edit"))
    {
        kubectl(&["create", "-f", "-"]).run_with_input(&role.to_string()).ok();
    }
    for role in ["view", "edit", "admin"] {
        ns.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role])
            .run()
            .ok();
    }
    let may = |user, action: &[&str]| {
        ns.kubectl(&["auth", "can-i", "--as", user]).args(action).run().code == Some(0)
    };
    for (user, action) in [
        ("view", ["list", "rayjobs"]),
        ("edit", ["create", "pytorchjobs"]),
        ("admin", ["delete", "rayservices"]),
    ] {
        eventually(
            &format!("{user} to be allowed to {action:?}"),
            || may(user, &action),
            |is_allowed| *is_allowed,
        );
    }
    assert!(
        !may("view", &["create", "rayjobs"])
            && !may("admin", &["patch", "rayjobs", "--subresource=status"])
    );
}

#[test]
fn a_misspelt_value_and_one_that_would_stop_the_operator_are_refused() {
    let cases = [
        (json!({"watchNamespaces": ["a"]}), "watchNamespaces"),
        (json!({"metrics": {"serviceMonitor": {"enable": true}}}), "enable"),
        (json!({"training": {"restartScope": "job"}}), "restartScope"),
        (json!({"defaults": {"drainTimout": "5m"}}), "drainTimout"),
        (json!({"defaults": {"startDeadline": "0s"}}), "startDeadline"),
        (json!({"defaults": {"idleTimeout": "1d"}}), "idleTimeout"),
        (json!({"defaults": {"maxUnavailable": "120%"}}), "maxUnavailable"),
        (json!({"batchScheduler": {"name": "vulcano"}}), "batchScheduler"),
        (json!({"featureGates": [{"name": "RayCronjob", "enabled": true}]}), "featureGates"),
        (json!({"featureGates": [{"name": "KubernetesWAS", "enabled": true}]}), "featureGates"),
        (json!({"configuration": {"defaultPodLabel": {}}}), "defaultPodLabel"),
        (json!({"env": [{"name": "ENABLE_LOGIN_SHELL", "value": "yes"}]}), "/env/0"),
        (json!({"disabledKinds": ["MPI"]}), "disabledKinds"),
        (json!({"disabledKinds": ["RayCluster"]}), "needs RayCluster"),
        (json!({"disabledKinds": ["JobSet"]}), "needs JobSet"),
        (json!({"disabledKinds": ["ray", "training"]}), "every kind"),
    ];
    for (values, named) in cases {
        assert_contains(&render(values).stderr, named);
    }
}

#[test]
fn the_operator_takes_every_setting_that_the_schema_lists() {
    let schema =
        std::fs::read_to_string(checkout().join("deploy/helm/heliostat/values.schema.json"))
            .unwrap();
    let schema = serde_json::from_str::<Value>(&schema).unwrap()["properties"].take();
    let gates = schema.items("/featureGates/items/properties/name/enum").iter();
    let mut values = json!({
        "featureGates": gates.map(|name| json!({"name": name, "enabled": false})).collect::<Value>(),
        "defaults": {"startDeadline": 600, "maxUnavailable": "25%", "drainTimeout": false, "idleTimeout": "1h30m"},
        "training": {"finishTimeout": "1.5m"},
        "disabledKinds": ["mxjobs", "RayCronJob"],
        "logsInStatus": true,
    });
    let account = Account::of(&Namespace::fresh());
    let choices = [
        "/defaults/upgradeStrategy",
        "/defaults/authMode",
        "/training/restartScope",
        "/batchScheduler/name",
    ];
    let options =
        |path: &str| schema.items(&format!("/{}/enum", path[1..].replace('/', "/properties/")));
    for round in 1..choices.iter().map(|path| options(path).len()).max().unwrap() {
        for path in choices {
            values = values.with(path, options(path)[round % options(path).len()].clone());
        }
        let pod = rendered(values.clone(), "Deployment")[0]["spec"]["template"].take();
        let arguments: Vec<_> =
            pod.items("/spec/containers/0/args")[1..].iter().map(|it| it.text("")).collect();
        assert!(arguments.contains(&"--default-drain-timeout=off"), "{arguments:?}");
        Operator::start_with(&account, |command| command.args(&arguments)).stop();
    }
}

#[test]
fn a_disabled_family_brings_no_permission() {
    let granted = |disabled: &[&str]| {
        let values = json!({"disabledKinds": disabled, "useKubernetesProxy": true});
        rendered(values, "ClusterRole")
            .iter()
            .filter(|role| !role.name().ends_with("-researcher"))
            .map(|role| role["rules"].to_string())
            .collect::<String>()
    };
    let all = granted(&[]);
    let cases: [(&[&str], &[&str]); 5] = [
        (&["ray"], &["ray", "pods/proxy", "pods/resize", "networking"]),
        (
            &["ray", "TrainJob", "JobSet"],
            &["secrets", "batch", "trainer", "pods/status", "podgroups"],
        ),
        (&["ray", "MPIJob"], &["rolebindings", "serviceaccounts", "cert-manager", "routes"]),
        (&["training"], &["kubeflow", "jobset", "pods/exec", "configmaps", "autoscaling"]),
        (&["RayService", "raycronjobs"], &["rayservices", "gateway", "raycronjobs"]),
    ];
    for (disabled, words) in cases {
        let fewer = granted(disabled);
        for word in words {
            assert!(
                all.contains(word) && !fewer.contains(word),
                "{word} without {disabled:?}: {fewer}"
            );
        }
    }
}

#[test]
fn each_family_is_served_with_its_own_permissions_alone() {
    let (ns, other) = (&Namespace::fresh(), &Namespace::fresh());
    let account = Account::with_chart_values(ns, "singleNamespaceInstall=true,disabledKinds={ray}");
    let training = Operator::start_with(&account, |command| command.arg("--disable=ray"));
    ns.create(&sleeping_pytorch_job("job", 1));
    ns.wait_count(POD, "", 2);

    let values = "singleNamespaceInstall=true,disabledKinds={training,RayService,RayCronJob}";
    let account = Account::with_chart_values(other, values);
    let ray = Operator::start_with(&account, |command| {
        command.arg("--disable=training,RayService,RayCronJob")
    });
    other.create(&ray_job("job", "true", 1));
    run_job(other, "job");
    assert_eq!([training.warnings(), ray.warnings()].concat(), [] as [Value; 0]);
}

/// Helm really installs and uninstalls here; without a node, the operator's pod never runs.
#[test]
fn owners_keep_their_rights_after_an_uninstall_unless_those_were_switched_off() {
    let ns = &Namespace::fresh();
    let release = |arguments: &[&str]| helm(arguments).args(["--namespace", &ns.name]).run().ok();
    let chart = checkout().join("deploy/helm/heliostat");
    let install = |is_aggregated: bool| {
        let values =
            format!("fullnameOverride={},replicas=0,aggregateRoles={is_aggregated}", ns.name);
        release(&[
            "upgrade",
            "--install",
            "own",
            chart.to_str().unwrap(),
            "--no-hooks",
            "--set",
            &values,
        ])
    };
    let role = |suffix| {
        api::find(&format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{}{suffix}", ns.name))
    };
    install(true);
    release(&["uninstall", "own"]);
    assert_eq!(role(""), None);
    assert_contains(&role("-edit").unwrap()["rules"].to_string(), "delete");
    assert_contains(&role("-view").unwrap()["rules"].to_string(), "rayjobs");

    install(true);
    install(false);
    assert_eq!(role("-edit").unwrap().items("/rules"), [] as [Value; 0]);
    release(&["uninstall", "own"]);
    assert_eq!([role("-view"), role("-edit")], [None, None]);
}
