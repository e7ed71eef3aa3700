//! Many RayJobs on one RayCluster, through `clusterSelector`.

use heliostat_tests::*;

use crate::support::{HEAD, OperatorAway, RayNamespace, SharedFolder, on_cluster, wait_past};

const CLUSTER: &str = "shared";
const SUBMITTING_MODES: [(&str, &str); 2] = [("by-job", "K8sJobMode"), ("by-http", "HTTPMode")];
/// `$(HOME)` and `$$` mean something to the kubelet, and the rest to a shell.
const AWKWARD: &str = "it's \"a\" $HOME $(PYTHONUNBUFFERED) $$ `id` \\n \\ ; & | * é\nline two";

type Step = fn(&Namespace, &SharedFolder);

#[test]
fn jobs_of_every_mode_and_fate_keep_their_true_results() {
    let ns = Namespace::exclusive();
    let shared = SharedFolder::new(&ns);
    ns.create(&shared.mount(ray_cluster(CLUSTER, 0), HEAD));
    let began = std::time::Instant::now();
    let steps: [(&str, Step); 11] = [
        ("quoting", json_arrives_unchanged),
        ("entrypoints", all_of_an_entrypoint_runs_in_ray_with_its_templates_variables),
        ("logs", only_those_who_may_read_a_log_are_shown_it),
        ("broken stream", a_log_stream_that_breaks_repeats_nothing_and_keeps_the_cause),
        ("job ids", a_job_does_not_take_the_result_of_another_with_its_id),
        ("interactive mode", a_users_own_submission_is_followed),
        ("refusals", a_bad_runtime_env_fails_the_job_and_says_why),
        ("stopping", a_job_that_is_deleted_or_overdue_stops_in_ray),
        ("start deadline", a_job_that_stays_pending_misses_its_start_deadline),
        ("operator away", jobs_that_end_while_the_operator_is_away_keep_their_results),
        ("head killed", a_head_killed_in_place_fails_its_jobs_for_good),
    ];
    for (name, step) in steps {
        println!("{} s: {name}", began.elapsed().as_secs());
        step(&ns, &shared);
    }
}

fn json_arrives_unchanged(ns: &Namespace, shared: &SharedFolder) {
    shared.put("show", "#!/bin/bash\nprintf %s \"$AWKWARD\" >\"/shared/$1\"\n");
    for (name, mode) in SUBMITTING_MODES {
        // Ray itself expands `$HOME` in a variable's value.
        let value = AWKWARD.replace("$HOME", "$");
        ns.create(
            &on_cluster(CLUSTER, name, mode, &format!("/shared/show {name}-$((6 * 7))"))
                .with("/spec/runtimeEnvYAML", format!("env_vars:\n  AWKWARD: {}", json!(value)))
                .with("/spec/metadata", json!({AWKWARD: AWKWARD})),
        );
        let status = ns.wait_success(name);
        assert_eq!(shared.read(&format!("{name}-42")), value, "{mode}");
        assert_eq!(ns.job_in_ray(&status)["metadata"], json!({AWKWARD: AWKWARD}), "{mode}");
    }
}

fn all_of_an_entrypoint_runs_in_ray_with_its_templates_variables(
    ns: &Namespace,
    shared: &SharedFolder,
) {
    // Only the head mounts `/shared`.
    let entrypoint = r#"echo "$STAGE" >/shared/both && python -c "import os; print(os.environ['FROM'])" >>/shared/both && exit 3"#;
    let env =
        json!([{"name": "STAGE", "value": "it's \"prod\""}, {"name": "BUCKET", "value": "data"}]);
    let template =
        json!({"spec": {"containers": [{"name": "submit", "image": RAY_IMAGE, "env": env}]}});
    ns.create(
        &on_cluster(CLUSTER, "compound", "K8sJobMode", entrypoint)
            .with("/spec/runtimeEnvYAML", "env_vars: {FROM: '$(BUCKET)/${BUCKET}'}")
            .with("/spec/submitterPodTemplate", template),
    );
    assert_contains(
        ns.wait_end("compound", ["Failed", "FAILED", "AppFailed"]).text("/message"),
        "exit code 3",
    );
    assert_eq!(shared.read("both"), "it's \"prod\"\ndata/data\n");
}

fn only_those_who_may_read_a_log_are_shown_it(ns: &Namespace, shared: &SharedFolder) {
    shared.put("raises.py", "raise KeyError('hunter' + '2')");
    for (name, mode) in SUBMITTING_MODES {
        let name = &format!("raises-{name}");
        ns.create(&on_cluster(CLUSTER, name, mode, "python /shared/raises.py"));
        ns.wait_diagnosis_with(RAY_JOB, name, "job-failed", "exit code 1 (KeyError)");
        ns.wait_event(name, "Warning JobFailed");
        let public =
            json!([ns.get(RAY_JOB, name), ns.list(EVENT, ""), ns.list(POD, "")]).to_string();
        assert!(!public.contains("hunter2"), "{public}");
        for (command, code) in [("doctor", 1), ("status", 0)] {
            let output = heliostat(&[command, &format!("rayjob/{name}"), "-n", &ns.name]).run();
            assert_eq!(output.code, Some(code), "{output:?}");
            assert_contains(&output.stdout, "KeyError: 'hunter2'");
        }
    }
}

/// Ray ends its stream at a byte that is not UTF-8.
fn a_log_stream_that_breaks_repeats_nothing_and_keeps_the_cause(
    ns: &Namespace,
    shared: &SharedFolder,
) {
    let [before, after] = ["before-byte", "after-byte"].map(|gate| SharedFolder::gated(gate, 0));
    let script =
        format!("echo first line; seq 50; {before}; printf '\\377\\n'; {after}; echo the cause");
    shared.put("binary", &format!("#!/bin/bash\n{script}; exit 3\n"));
    ns.create(&on_cluster(CLUSTER, "binary", "K8sJobMode", "/shared/binary"));
    ns.wait_running("binary");
    for (text, gate) in [("\n50\n", "before-byte"), ("stopped sending", "after-byte")] {
        eventually(text, || ns.submitter_log("binary"), |log| log.contains(text));
        shared.open(gate);
    }
    ns.wait_end("binary", ["Failed", "FAILED", "AppFailed"]);
    let log = ns.submitter_log("binary");
    assert_eq!(
        ["first line", "stopped sending", "the cause"].map(|text| log.matches(text).count()),
        [1; 3],
        "{log}"
    );
}

fn a_job_does_not_take_the_result_of_another_with_its_id(ns: &Namespace, _: &SharedFolder) {
    let with_id =
        |name: &str, mode| on_cluster(CLUSTER, name, mode, "true").with("/spec/jobId", "nightly");
    ns.create(&with_id("first", "HTTPMode"));
    ns.wait_success("first");
    for (name, mode) in SUBMITTING_MODES {
        let name = format!("second-{name}");
        ns.create(&with_id(&name, mode));
        assert_contains(
            ns.wait_end(&name, ["Failed", "", "SubmissionFailed"]).text("/message"),
            "has a job nightly",
        );
    }
}

fn a_users_own_submission_is_followed(ns: &Namespace, _: &SharedFolder) {
    ns.create(&on_cluster(CLUSTER, "by-hand", "InteractiveMode", ""));
    ns.wait_until(RAY_JOB, "by-hand", "/status/jobDeploymentStatus", "Waiting");
    ns.set(RAY_JOB, "by-hand", "/spec/jobId", "mine");
    ns.wait_for(RAY_JOB, "by-hand", "it to miss its job", |job| {
        job.text("/status/message").contains("no job mine")
    });

    let submission = json!({"submission_id": "mine", "entrypoint": "echo out of luck; exit 3"});
    api::call("POST", &ns.dashboard_path("/api/jobs/"), api::JSON, &submission);
    let status = ns.wait_end("by-hand", ["Failed", "FAILED", "AppFailed"]);
    assert_contains(status.text("/message"), "exit code 3");
}

/// Ray's client validates the runtime environment before it submits, and the head only afterwards.
fn a_bad_runtime_env_fails_the_job_and_says_why(ns: &Namespace, _: &SharedFolder) {
    let ends = [["Failed", "", "SubmissionFailed"], ["Failed", "FAILED", "AppFailed"]];
    for ((name, mode), end) in SUBMITTING_MODES.into_iter().zip(ends) {
        let name = format!("bad-env-{name}");
        ns.create(
            &on_cluster(CLUSTER, &name, mode, "true")
                .with("/metadata/annotations/heliostat.dev~1logs-in-status", "true")
                .with("/spec/runtimeEnvYAML", "env_vars: {THREADS: 4}")
                .with("/spec/submitterConfig/backoffLimit", 0),
        );
        let status = ns.wait_end(&name, end);
        assert!(status.text("/message").contains("must be of type Dict[str, str]"), "{status}");
    }
    let wheel = "/shared/absent-1.0-py3-none-any.whl";
    ns.create(
        &on_cluster(CLUSTER, "no-wheel", "HTTPMode", "true")
            .with("/spec/runtimeEnvYAML", format!("pip: [{wheel}]")),
    );
    ns.wait_diagnosis_with(
        RAY_JOB,
        "no-wheel",
        "job-failed",
        &format!("pip cannot install {wheel}"),
    );
}

fn a_job_that_is_deleted_or_overdue_stops_in_ray(ns: &Namespace, _: &SharedFolder) {
    let names = ["deleted", "overdue"];
    for name in names {
        ns.create(&on_cluster(CLUSTER, name, "HTTPMode", &SharedFolder::gated(name, 0)));
    }
    let statuses = names.map(|name| ns.wait_running(name));
    ns.delete(RAY_JOB, "deleted");
    ns.set(RAY_JOB, "overdue", "/spec/activeDeadlineSeconds", 1);
    ns.wait_gone(RAY_JOB, "deleted");
    ns.wait_end("overdue", ["Failed", "RUNNING", "DeadlineExceeded"]);
    for status in statuses {
        eventually(
            "Ray to stop the job",
            || ns.job_in_ray(&status),
            |job| job["status"] == "STOPPED",
        );
    }
}

fn a_job_that_stays_pending_misses_its_start_deadline(ns: &Namespace, _: &SharedFolder) {
    ns.create(
        &on_cluster(CLUSTER, "pending", "HTTPMode", "true").with("/spec/entrypointNumCpus", 64),
    );
    ns.wait_until(RAY_JOB, "pending", "/status/jobStatus", "PENDING");
    ns.patch(
        RAY_JOB,
        "pending",
        json!({"metadata": {"annotations": {"heliostat.dev/start-deadline": "2s"}}}),
    );
    ns.wait_end("pending", ["Failed", "PENDING", "PreRunningDeadlineExceeded"]);
}

fn jobs_that_end_while_the_operator_is_away_keep_their_results(
    ns: &Namespace,
    shared: &SharedFolder,
) {
    let jobs =
        [("good", "K8sJobMode", 0), ("bad", "K8sJobMode", 3), ("good-by-http", "HTTPMode", 0)];
    for (name, mode, code) in jobs {
        ns.create(&on_cluster(CLUSTER, name, mode, &SharedFolder::gated(name, code)));
        ns.wait_running(name);
    }
    let away = OperatorAway::begin();
    for (name, ..) in jobs {
        shared.open(name);
        ns.set(RAY_JOB, name, "/spec/activeDeadlineSeconds", 20);
    }
    for name in ["good", "bad"] {
        let submitter = ns.wait_until(JOB, name, "/status/succeeded", 1);
        // KubeRay fails a job whose submitter ended 30 s before it looked.
        wait_past(submitter.text("/status/completionTime"), 31);
        assert_eq!(ns.get(RAY_JOB, name).at("/status/jobStatus"), "RUNNING");
    }
    drop(away);

    ns.wait_success("good");
    ns.wait_success("good-by-http");
    let status = ns.wait_end("bad", ["Failed", "FAILED", "AppFailed"]);
    assert!(status.text("/message").contains("exit code 3"), "{status}");
    assert_eq!(jobs.map(|(name, ..)| shared.runs(name).len()), [1; 3]);
}

fn a_head_killed_in_place_fails_its_jobs_for_good(ns: &Namespace, shared: &SharedFolder) {
    let jobs =
        [("lost", "K8sJobMode"), ("lost-evicted", "K8sJobMode"), ("lost-by-http", "HTTPMode")];
    for (name, mode) in jobs {
        ns.create(&on_cluster(CLUSTER, name, mode, &SharedFolder::gated(name, 0)));
        ns.wait_running(name);
        shared.wait_runs(name, 1);
    }
    let head = ns.node("head");
    ns.kill_head_container();
    for (name, _) in jobs {
        let status = ns.wait_end(name, ["Failed", "FAILED", "AppFailed"]);
        assert!(status.text("/message").contains("exited with code 137"), "{status}");
    }
    // A replacement submitter would find a new head that does not know the job.
    let submitter = ns.wait_count(POD, "job-name=lost-evicted", 1).remove(0);
    api::call(
        "DELETE",
        &ns.path(POD, submitter.name()),
        api::JSON,
        &json!({"gracePeriodSeconds": 1}),
    );
    ns.wait_gone(JOB, "lost-evicted");
    ns.wait_until(JOB, "lost", "/status/succeeded", 1);

    // Once the new head has run another job, any resubmission would have happened.
    ns.create(&on_cluster(CLUSTER, "afterwards", "HTTPMode", "true"));
    ns.wait_success("afterwards");
    assert_eq!(api::get(&ns.dashboard_path("/api/jobs/")).items("").len(), 1);
    assert_eq!(jobs.map(|(name, _)| shared.runs(name).len()), [1; 3]);
    assert_eq!(ns.node("head").uid(), head.uid());
    assert_eq!(ns.get(RAY_CLUSTER, CLUSTER).at("/metadata/deletionTimestamp"), &Value::Null);
}
