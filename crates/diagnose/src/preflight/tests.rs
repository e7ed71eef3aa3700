use serde_json::json;

use super::quota::Demand;
use super::*;
use crate::tests::catalog;

const CONTAINER: &str = "spec.headGroupSpec.template.spec.containers[0]";

fn cluster(mut container: Value) -> Value {
    let fields = container.as_object_mut().unwrap();
    fields.entry("name").or_insert(json!("ray"));
    fields.entry("image").or_insert(json!("ray:1"));
    json!({
        "metadata": {"name": "a"},
        "spec": {"headGroupSpec": {"template": {"spec": {"containers": [container]}}}},
    })
}

fn draft(object: Value) -> Draft {
    Draft::examine(catalog(), Kind::RAY_CLUSTER, Subject::new("RayCluster", "team", "a"), object)
}

/// Each finding as `CODE SUMMARY | FIX`.
fn faults(object: Value) -> Vec<String> {
    let shown =
        |it: &Finding| format!("{} {} | {}", it.code, it.summary, it.fix).replace(CONTAINER, "C");
    draft(object).findings.iter().map(shown).collect()
}

#[test]
fn each_fault_of_a_container_is_found_once() {
    let cases = [
        (
            json!({"env": [{"name": "A", "value": 1}]}),
            "invalid-spec C.env[0].value is a number, and must be a string | Put",
        ),
        (json!({"env": [{"value": "1"}]}), "invalid-spec C.env[0].name is missing"),
        (
            json!({"env": [{"nmae": "A"}]}),
            "unknown-field C.env[0].nmae is not a field | Did you mean `name`?",
        ),
        (json!({"env": [{"name": "A"}, {"name": "A"}]}), "invalid-spec C.env[1].name repeats"),
        (json!({"env": {"A": "1"}}), "invalid-spec C.env is a mapping, and must be a list"),
        (json!({"args": [null]}), "invalid-spec C.args[0] is empty"),
        (json!({"image": 2.5}), "invalid-spec C.image is a number"),
        (json!({"image": null}), "child-rejected C.image is missing"),
        (json!({"name": "Ray_Head"}), "child-rejected C.name is not a valid name"),
        (
            json!({"imagePullPolicy": "always"}),
            "child-rejected C.imagePullPolicy is \"always\" | Did you mean `Always`?",
        ),
        (
            json!({"ports": [{"containerPort": "80"}]}),
            "invalid-spec C.ports[0].containerPort is a string, and must be an integer | Remove \
             the quotes.",
        ),
        (
            json!({"ports": [{"containerPort": 1i64 << 31}]}),
            "invalid-spec C.ports[0].containerPort is 2147483648",
        ),
        (
            json!({"ports": [{"containerPort": 1}, {"containerPort": 1, "protocol": "TCP"}]}),
            "invalid-spec C.ports[1].containerPort repeats",
        ),
        (
            json!({"ports": [{"containerPort": 1, "name": "dashboard-agent-x"}]}),
            "child-rejected C.ports[0].name is not",
        ),
        (
            json!({"resources": {"limits": {"cpu": 0.5}}}),
            "invalid-spec C.resources.limits.cpu is a number",
        ),
        (
            json!({"resources": {"limits": {"memory": "4GB"}, "requests": {"memory": "1G"}}}),
            "invalid-spec C.resources.limits.memory is \"4GB\"",
        ),
        (
            json!({"resources": {"limits": {"cpu": 1}, "requests": {"cpu": "1001m"}}}),
            "child-rejected C.resources.requests.cpu is 1001m",
        ),
        (
            json!({"resources": {"limits": {"gpu": 1}}}),
            "child-rejected C.resources.limits.gpu is not a resource",
        ),
        (
            json!({"volumeMounts": [{"name": "data", "mountPath": "/d"}]}),
            "child-rejected C.volumeMounts[0].name is \"data\"",
        ),
        (
            json!({"limits": {}}),
            "unknown-field C.limits is not a field | Move it to C.resources.limits;",
        ),
        (
            json!({"tolerations": []}),
            "unknown-field C.tolerations is not a field | Move it to \
             spec.headGroupSpec.template.spec.tolerations;",
        ),
        (
            json!({"volume_mounts": []}),
            "unknown-field C.volume_mounts is not a field | Did you mean `volumeMounts`?",
        ),
    ];
    for (container, start) in cases {
        let found = faults(cluster(container));
        assert!(found.len() == 1 && found[0].starts_with(start), "{found:#?} is not {start}");
    }
}

#[test]
fn near_misses_are_silent() {
    let container = json!({
        "env": [{"name": "A", "value": null}],
        "args": null,
        "ports": [
            {"containerPort": 1},
            {"containerPort": 1, "protocol": "UDP", "name": "dashboard-agent"},
        ],
        "resources": {
            "limits": {"cpu": 1, "nvidia.com/gpu": 1},
            "requests": {"cpu": "1000m", "memory": "0.5Gi"},
        },
        "volumeMounts": [{"name": "shared-mem", "mountPath": "/shm"}],
    });
    let mut object = cluster(container);
    object["metadata"] = json!({
        "generateName": "a-",
        "uid": "1",
        "annotations": {"Example.com/start-deadline": ""},
    });
    object["status"] = json!({"of": "another operator"});
    assert_eq!(faults(object), [""; 0]);
}

#[test]
fn all_faults_of_an_object_are_found() {
    let mut object = cluster(json!({}));
    let annotations =
        json!({"heliostat.dev/start-dedline": "1m", "heliostat.io/start-deadline": "1m"});
    object["metadata"] =
        json!({"name": "A", "labels": {"a": "b c", "v": 1}, "annotations": annotations});
    object["spec"]["managedBy"] = json!("me");
    object["spec"]["upgradeStrategy"] = json!({"type": "recreate"});
    let fields: Vec<_> =
        draft(object).findings.into_iter().filter_map(|finding| finding.field).collect();
    let own = |key| format!("metadata.annotations[{key:?}]");
    let (misspelt, foreign) =
        (own("heliostat.dev/start-dedline"), own("heliostat.io/start-deadline"));
    let expected = [
        "metadata.labels.v",
        "spec.managedBy",
        "spec.upgradeStrategy.type",
        "metadata.name",
        "metadata.labels.a",
    ];
    assert_eq!(fields, [&expected[..], &[&misspelt, &foreign]].concat());
}

#[test]
fn kinds_are_served_mistaken_or_left_alone() {
    let class =
        |api_version, kind| match classify(catalog(), api_version, &Subject::new(kind, "", "a")) {
            Class::Served(_) => "served".to_owned(),
            Class::NotServed => "not served".to_owned(),
            Class::Mistaken(finding) => finding.field.unwrap(),
            Class::Other => "other".to_owned(),
        };
    assert_eq!(
        [class("ray.io/v1", "RayJob"), class("ray.io/v1alpha1", "RayCluster")],
        ["served"; 2]
    );
    assert_eq!([class("ray.io/v1alpha1", "RayJob"), class("v1", "RayCluster")], ["apiVersion"; 2]);
    assert_eq!([class("ray.io/v1", "Rayjob"), class("batch/v1", "Job")], ["kind", "other"]);
    assert_eq!(class("kubeflow.org/v1", "ChainerJob"), "not served");
}

#[test]
fn quota_counts_sidecars_peaks_and_only_pods_in_scope() {
    let cpu = |amount: &str| json!({"limits": {"cpu": amount}});
    let spec = json!({
        "priorityClassName": "high",
        "initContainers": [
            {"restartPolicy": "Always", "resources": cpu("500m")},
            {"resources": cpu("2")},
        ],
        "containers": [{"resources": cpu("1")}],
    });
    let demands = [Demand {
        kind: Kind::POD,
        manifest: json!({"spec": spec}),
        count: 2,
        label: "workers".into(),
    }];
    let summaries = |allowed: &str, class: &str, exists| {
        let scope = json!({
            "matchExpressions": [
                {"scopeName": "PriorityClass", "operator": "In", "values": [class]},
            ],
        });
        let quota = json!({
            "spec": {"hard": {"cpu": allowed}, "scopeSelector": scope},
            "status": {"used": {"cpu": "1"}},
        });
        let findings =
            quota::check(&draft(cluster(json!({}))), &demands, &json!({"items": [quota]}), exists);
        findings.into_iter().map(|finding| finding.summary).collect::<String>()
    };
    assert!(summaries("5", "high", false).ends_with("cpu: asked 5, used 1, allowed 5"));
    assert_eq!(
        [summaries("6", "high", false), summaries("5", "low", false), summaries("5", "high", true)],
        [""; 3]
    );
}
