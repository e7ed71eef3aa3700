mod drain;

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::ray::testing::{World, group, merge};

const ADDRESS: &str = "--address=demo-head-svc.ns.svc.cluster.local:6379";
const ALWAYS: [&str; 3] =
    ["--block", "--dashboard-agent-listen-port=52365", "--metrics-export-port=8080"];

/// Builds a worker pod, with these fields merged into its group and its Ray container.
fn worker(group_fields: Value, container_fields: Value) -> Value {
    let mut spec = group("small", 1, 1);
    merge(&mut spec, &group_fields);
    merge(&mut spec["template"]["spec"]["containers"][0], &container_fields);
    let mut world = World::new(&[spec]);
    world.converge();
    world.pods_of("small")[0].clone()
}

fn ray(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

fn variable<'a>(pod: &'a Value, name: &str) -> &'a str {
    ray(pod)["env"].as_array().unwrap().iter().rfind(|it| it["name"] == name).unwrap()["value"]
        .as_str()
        .unwrap()
}

/// The pod's `ray start` flags, without those that every worker has.
fn flags(pod: &Value) -> String {
    let all = variable(pod, "KUBERAY_GEN_RAY_START_CMD")
        .strip_prefix("ray start ")
        .unwrap()
        .split("  ")
        .map(str::trim);
    all.filter(|flag| *flag != ADDRESS && !ALWAYS.contains(flag)).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_start_command_is_spelt_as_kuberay_spells_it() {
    let mut world = World::new(&[group("small", 1, 1)]);
    world.converge();
    let [block, agent, metrics] = ALWAYS;
    let expected = [
        (
            "headgroup",
            format!("ray start --head  {block}  {agent}  --dashboard-host=0.0.0.0  {metrics} "),
        ),
        ("small", format!("ray start  {ADDRESS}  {block}  {agent}  {metrics} ")),
    ];
    for (group, start) in expected {
        let pod = world.pods_of(group)[0];
        assert_eq!(variable(pod, "KUBERAY_GEN_RAY_START_CMD"), start);
        assert_eq!(
            ray(pod)["args"],
            json!([format!("ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {start}")])
        );
    }
}

#[test]
fn parameters_become_flags() {
    let cases = [
        (json!({"b": "TRUE", "a": "", "c": "False"}), "--a= --b"),
        (
            json!({"include-dashboard": "false", "log-color": "true"}),
            "--include-dashboard=false --log-color=true",
        ),
        (json!({"block": "false"}), ""),
        (json!({"node-ip-address": "$POD_IP"}), "--node-ip-address=$POD_IP"),
        (
            json!({"address": "other:1", "metrics-export-port": "9"}),
            "--address=other:1 --metrics-export-port=9",
        ),
    ];
    for (params, expected) in cases {
        assert_eq!(flags(&worker(json!({"rayStartParams": params}), json!({}))), expected);
    }
}

#[test]
fn rays_resources_follow_from_the_containers() {
    let tpu = json!({"limits": {"google.com/tpu": 4}});
    let cases = [
        (json!({}), json!({"requests": {"cpu": "250m", "memory": "1Gi"}}), "--num-cpus=1"),
        (
            json!({}),
            json!({"requests": {"cpu": 1}, "limits": {"cpu": "2100m", "memory": "1Gi"}}),
            "--memory=1073741824 --num-cpus=3",
        ),
        (json!({}), json!({"requests": {"cpu": 2}, "limits": {"cpu": 0}}), "--num-cpus=2"),
        (json!({"num-cpus": "0"}), json!({"limits": {"cpu": 8}}), "--num-cpus=0"),
        (
            json!({}),
            json!({"limits": {"a.com/gpu": 0, "amd.com/gpu": 2, "nvidia.com/gpu": 4}}),
            "--num-gpus=2",
        ),
        (json!({}), json!({"limits": {"nvidia.com/mig-2g.32gb": 3}}), "--num-gpus=3"),
        (json!({}), json!({"requests": {"nvidia.com/gpu": 1}}), ""),
        (json!({}), tpu.clone(), r#"--resources='{"TPU":4}'"#),
        (
            json!({}),
            json!({"limits": {"google.com/tpu": 4, "aws.amazon.com/neuroncore": 2}}),
            r#"--resources='{"neuron_cores":2}'"#,
        ),
        (
            json!({"resources": r#"'{"a": 0.5}'"#}),
            tpu.clone(),
            r#"--resources='{"TPU":4,"a":0.5}'"#,
        ),
        (json!({"resources": r#""{\"a\": 1}""#}), tpu.clone(), r#"--resources='{"TPU":4,"a":1}'"#),
        (json!({"resources": r#"'{"TPU": 1}'"#}), tpu.clone(), r#"--resources='{"TPU": 1}'"#),
        (json!({"resources": "$CUSTOM"}), tpu, "--resources=$CUSTOM"),
    ];
    for (params, resources, expected) in cases {
        assert_eq!(
            flags(&worker(json!({"rayStartParams": params}), json!({"resources": resources}))),
            expected
        );
    }
}

#[test]
fn a_groups_resources_and_labels_come_before_the_containers() {
    let resources =
        json!({"CPU": "1500m", "GPU": "1", "memory": "1Ki", "Slot": "500m", "Disk": "2"});
    let pod = worker(
        json!({"resources": resources, "labels": {"b": "2", "a": "1"}}),
        json!({"resources": {"limits": {"cpu": 8}}}),
    );
    assert_eq!(
        flags(&pod),
        r#"--labels=a=1,b=2 --memory=1024 --num-cpus=2 --num-gpus=1 --resources='{"Disk":2,"Slot":0.5}'"#
    );
}

#[test]
fn a_command_that_starts_ray_or_is_marked_as_the_users_own_is_left_alone() {
    let marked = json!({"template": {"metadata": {"annotations": {"ray.io/overwrite-container-cmd": "True"}}}});
    for (group, script) in
        [(json!({}), "ray start --block"), (marked, "$KUBERAY_GEN_RAY_START_CMD")]
    {
        let pod = worker(group, json!({"command": ["sh", "-c"], "args": [script]}));
        assert_eq!(
            (&ray(&pod)["command"], &ray(&pod)["args"]),
            (&json!(["sh", "-c"]), &json!([script]))
        );
    }
}

#[test]
fn ray_starts_only_after_the_users_command_has_succeeded() {
    let cases = [
        ("echo own", "own\nray\n", 0),
        ("echo own;", "own\nray\n", 0),
        ("true &", "ray\n", 0),
        ("cat <<END\nown\nEND\n", "own\nray\n", 0),
        ("(exit 3)", "", 3),
        ("(exit 3) # a comment", "", 3),
    ];
    for (own, printed, code) in cases {
        let pod = worker(json!({}), json!({"args": [own]}));
        let script = format!("ray() {{ echo ray; }}\n{}", ray(&pod)["args"][0].as_str().unwrap());
        let output = Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(
            (&*String::from_utf8_lossy(&output.stdout), output.status.code()),
            (printed, Some(code)),
            "{own}"
        );
    }
}

#[test]
fn what_the_user_set_is_kept() {
    let own = json!({
        "env": [{"name": "RAY_ADDRESS", "value": "mine"}],
        "livenessProbe": {"tcpSocket": {"port": 1}},
        "volumeMounts": [{"name": "mine", "mountPath": "/dev/shm"}],
        "ports": [{"name": "http", "containerPort": 8080}],
        "fieldFromTheFuture": true,
    });
    let pod = worker(json!({}), own.clone());
    assert_eq!(variable(&pod, "RAY_ADDRESS"), "mine");
    for field in ["livenessProbe", "volumeMounts", "ports", "fieldFromTheFuture"] {
        assert_eq!(ray(&pod)[field], own[field]);
    }
    assert!(ray(&pod)["readinessProbe"].is_object());
    assert!(
        ray(&pod)["startupProbe"].is_null()
            && ray(&worker(json!({}), json!({})))["startupProbe"].is_object()
    );
}

#[test]
fn probes_and_the_wait_for_the_head_need_neither_wget_nor_python() {
    let mut world = World::new(&[group("small", 1, 1)]);
    world.cluster["spec"]["rayVersion"] = json!("2.9.0");
    world.converge();
    let pod = world.pods_of("small")[0];
    let scripts = [
        &ray(pod)["readinessProbe"]["exec"]["command"][2],
        &pod["spec"]["initContainers"][0]["args"][0],
    ];
    for script in scripts.map(|script| script.as_str().unwrap()) {
        assert!(
            !["wget", "python", "ray health-check"].iter().any(|program| script.contains(program)),
            "{script}"
        );
        assert!(Command::new("bash").args(["-nc", script]).status().unwrap().success(), "{script}");
    }
}

#[test]
fn probes_and_waits_do_not_run_the_images_bash_env() {
    let mut world = World::new(&[group("small", 1, 1)]);
    world.cluster["spec"]["rayVersion"] = json!("2.9.0");
    world.cluster["spec"]["workerGroupSpecs"][0]["rayStartParams"] =
        json!({"dashboard-agent-listen-port": "1"});
    world.converge();
    let pod = world.pods_of("small")[0];
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    let wait = &pod["spec"]["initContainers"][0];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let head = format!("127.0.0.1 {}", listener.local_addr().unwrap().port());
    let script =
        words(&wait["args"])[0].replace("demo-head-svc.ns.svc.cluster.local 6379 52365", &head);
    assert!(script.ends_with(&head), "{script}");

    // Bash expands the variable before it looks for the file.
    let trace = std::env::temp_dir().join(format!("heliostat-bash-env-{}", std::process::id()));
    let profile = format!("$(touch {})", trace.display());
    let wait = [words(&wait["command"]), vec![script]].concat();
    for (command, code) in [(wait, 0), (words(&ray(pod)["readinessProbe"]["exec"]["command"]), 1)] {
        let output = Command::new(&command[0])
            .args(&command[1..])
            .env("BASH_ENV", &profile)
            .output()
            .unwrap();
        assert_eq!((output.status.code(), trace.exists()), (Some(code), false), "{command:?}");
    }
}

#[test]
fn pods_do_not_restart_wherever_autoscaler_2_runs() {
    let switch = |value| json!({"env": [{"name": "RAY_enable_autoscaler_v2", "value": value}]});
    let cases = [
        (json!({"rayVersion": "2.48.0"}), json!({}), json!("Never")),
        (json!({"rayVersion": null}), json!({"image": "rayproject/ray:2.55.1"}), json!("Never")),
        (json!({"rayVersion": "2.47.1"}), switch("1"), json!("Never")),
        (json!({"rayVersion": "2.47.1"}), json!({}), Value::Null),
        (json!({}), switch("0"), Value::Null),
        (json!({"autoscalerOptions": {"version": "v1"}}), json!({}), Value::Null),
        (json!({"enableInTreeAutoscaling": false}), json!({}), Value::Null),
    ];
    for (spec, head, policy) in cases {
        let mut world = World::new(&[group("small", 1, 1)]);
        world.cluster["spec"]["enableInTreeAutoscaling"] = json!(true);
        merge(&mut world.cluster["spec"], &spec);
        merge(
            &mut world.cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0],
            &head,
        );
        world.converge();
        assert_eq!(
            Vec::from_iter(world.pods().map(|pod| &pod["spec"]["restartPolicy"])),
            [&policy; 2],
            "{spec} {head}"
        );
    }
}

#[test]
fn an_autoscaler_that_the_kubelet_will_not_restart_is_tried_three_times() {
    let mut world = World::new(&[]);
    world.cluster["spec"]["enableInTreeAutoscaling"] = json!(true);
    world.converge();
    let script =
        world.pods_of("headgroup")[0]["spec"]["containers"][1]["args"][0].as_str().unwrap();
    // The kubelet fills in the two variables.
    let script =
        script.replace("$(RAY_CLUSTER_NAME)", "demo").replace("$(RAY_CLUSTER_NAMESPACE)", "ns");
    let script = format!("ray() {{ echo $1 $3; return 7; }}\nsleep() {{ :; }}\n{script}");
    let output = Command::new("bash").args(["-c", &script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "kuberay-autoscaler demo\n".repeat(3));
    assert_eq!(output.status.code(), Some(7));
}
