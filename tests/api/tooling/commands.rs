//! The commands themselves. Logs need a kubelet, so the end-to-end tests read those.

use std::io::Write;
use std::process::Command;

use super::*;

fn command(ns: &Namespace, args: &[&str]) -> Command {
    heliostat(&[args, &["-n", &ns.name]].concat())
}

#[test]
fn status_lists_both_families_and_shows_one_as_a_tree() {
    let Served { ns, operator: _operator } = &served();
    assert_contains(&command(ns, &["status"]).run().ok(), "No workloads in namespace");
    for workload in [stuck_job("stuck"), training_job("train"), ray_cluster("small", 1)] {
        ns.create(&workload);
    }
    ns.run_cluster("small");
    ns.wait_count(POD, "training.kubeflow.org/job-name", 3);
    let fix = ns.wait_diagnosis(RAY_JOB, "stuck", "missing-reference")["fix"].take();

    let list = heliostat(&["status", "-A"]).run().ok();
    let row = |name: &str| {
        let row = list
            .lines()
            .find(|line| line.starts_with(&ns.name) && line.contains(name))
            .expect(&list);
        row.split_whitespace().skip(2).collect::<Vec<_>>()
    };
    assert_eq!(row("raycluster/small")[..2], ["Ready", "2/2"]);
    assert_eq!(row("pytorchjob/train")[1], "0/3");
    assert_eq!(row("rayjob/stuck")[3], "missing-reference:");

    assert_contains(&command(ns, &["status", "rayjob/stuck"]).run().ok(), fix.as_str().unwrap());
    let tree =
        command(ns, &["status", "rayclusters/small", "-o", "json"]).run().json()["workloads"][0]
            .take();
    let pod = json!({"kind": "Pod", "state": "Ready", "ip": POD_IP});
    assert_fields(
        &tree,
        json!({"name": "small", "children": [pod, pod, {"name": "small-head-svc"}]}),
    );
    let dashboard = json!({"name": "dashboard", "host": format!("small-head-svc.{}.svc", ns.name), "port": 8265});
    assert_eq!(*tree.named("/children/2/endpoints", "dashboard"), dashboard);

    for (args, complaint) in [
        (["status", "rayjob/typo"], "there is no RayJob"),
        (["logs", "rayjob/stuck"], "missing-reference"),
    ] {
        let output = command(ns, &args).run();
        assert_eq!(output.code, Some(2));
        assert_contains(&output.stderr, complaint);
    }
}

#[test]
fn a_watch_prints_each_change_and_following_ends_with_the_workload() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 1).with("/spec/suspend", true));
    let watch = Background::start(&mut command(
        ns,
        &["status", "raycluster/small", "--watch", "-o", "json"],
    ));
    watch.wait_line(r#""state":"Suspended""#);
    ns.set(RAY_CLUSTER, "small", "/spec/suspend", false);
    ns.run_cluster("small");
    watch.wait_line(r#""state":"Ready","pods":{"ready":2,"total":2}"#);
    ns.delete(RAY_CLUSTER, "small");
    watch.wait_line(r#""workloads":[]"#);

    ns.create(&training_job("paused").with("/spec/runPolicy/suspend", true));
    let logs = || command(ns, &["logs", "pytorchjob/paused"]).run().stderr;
    eventually("logs to say why there is none", logs, |said| {
        said.contains("a suspended workload has no pods")
    });

    ns.create(&stuck_job("stuck"));
    let logs = follow_with_notices(ns, "rayjob/stuck");
    logs.wait_line("is Initializing: missing-reference");
    ns.delete(RAY_JOB, "stuck");
    assert_contains(logs.finish().last().unwrap(), "has been deleted");
}

fn follow_with_notices(ns: &Namespace, workload: &str) -> Background {
    let (mut merged, follow) = (Command::new("sh"), command(ns, &["logs", "-f", workload]));
    Background::start(
        merged
            .args(["-c", r#"exec "$@" 2>&1"#, "sh"])
            .arg(follow.get_program())
            .args(follow.get_args()),
    )
}

#[test]
fn following_says_when_a_head_went_before_its_log_was_read() {
    let Served { ns, operator } = &mut served();
    let address = answer_as_a_pod(|stream| {
        write!(stream, "HTTP/1.1 200 OK\r\n\r\n{}", json!({"logs": "begun\n"}))
    });
    let ports = json!([{"name": "dashboard", "containerPort": address.port()}]);
    let job = ray_job("brief", "true", 0).with("/spec/submissionMode", "HTTPMode");
    ns.create(
        &job.with("/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/ports", ports),
    );
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    operator.stop();
    ns.run_pod_at(&head, address.ip());
    ns.patch(RAY_JOB, "brief/status", json!({"status": {"jobStatus": "RUNNING"}}));
    let logs = follow_with_notices(ns, "rayjob/brief");
    logs.wait_line("begun");
    ns.delete(POD, head.name());
    ns.patch(
        RAY_JOB,
        "brief/status",
        json!({"status": {"jobStatus": "SUCCEEDED", "jobDeploymentStatus": "Complete"}}),
    );
    assert_contains(&logs.finish().concat(), "the end of the log may be missing");
}

#[test]
fn status_says_what_it_may_not_read() {
    let ns = &Namespace::fresh();
    let account =
        Account::with_chart_values(ns, "singleNamespaceInstall=true,disabledKinds={TFJob}");
    ns.create(&ray_cluster("small", 0));
    let status = |args: &[&str]| heliostat(args).env("KUBECONFIG", &account.kubeconfig).run();
    let own = status(&["status"]).ok();
    assert_contains(&own, "raycluster/small  New");
    assert_contains(&own, "not checked: tfjobs.kubeflow.org is forbidden");
    let all = status(&["status", "-A"]);
    assert_eq!((all.code, &*all.stdout), (Some(2), ""));
    assert_contains(&all.stderr, "forbidden");
}

#[test]
fn what_convert_prints_is_accepted_by_the_server() {
    let ns = &Namespace::fresh();
    let legacy =
        std::fs::read_to_string(checkout().join("tests/files/legacy-cluster.yaml")).unwrap();
    let alpha =
        ray_job("old", "true", 1).with("/apiVersion", "ray.io/v1alpha1").with("/status/jobId", "a");
    let data = json!({"a": "yes", "b": "0755", "c": "1e3", "d": "null", "e": " x\n\ty\n\n", "f": "1_000", "g": "0x1F", "y": "1:20"});
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}, "data": data});
    let input = format!(
        "{}---\n{alpha}\n---\n{other}\n",
        legacy.replace("upscalingSpeed: 1.0", "upscalingSpeed: 3")
    );
    let convert = |input: &str| heliostat(&["convert", "-f", "-"]).run_with_input(input);

    let output = convert(&input);
    assert_eq!(
        output.stderr,
        "warning: <stdin>:8: spec.upscalingSpeed has no equal; upscalingMode Default is nearest.\n"
    );
    ns.kubectl(&["create", "-f", "-"]).run_with_input(&output.ok()).ok();
    assert_eq!(ns.get(RAY_CLUSTER, "legacy").at("/spec/workerGroupSpecs/0/resources/licence"), "1");
    assert_eq!(ns.get(RAY_JOB, "old").at("/spec/entrypoint"), "true");
    assert_eq!(ns.get(CONFIG_MAP, "other")["data"], data);

    let misspelt = convert(&alpha.with("/spec/suspended", true).to_string());
    assert_eq!((misspelt.code, documents(&misspelt.stdout).len()), (Some(1), 1));
    assert_contains(&misspelt.stderr, "spec.suspended");
    for flawed in [format!("{input}---\na: ["), format!("{legacy}  maxWorkers: 9\n")] {
        let output = convert(&flawed);
        assert_eq!((output.code, &*output.stdout), (Some(2), ""));
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = heliostat(&["completions", "bash"]).run().ok();
    let complete = r#"
        COMP_WORDS=(heliostat sta); COMP_CWORD=1; _heliostat heliostat sta heliostat; echo "${COMPREPLY[@]}"
        COMP_WORDS=(heliostat logs --fo); COMP_CWORD=2; _heliostat heliostat --fo logs; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        Command::new("bash").run_with_input(&(script + complete)).ok(),
        "status stacks\n--follow\n"
    );
}
