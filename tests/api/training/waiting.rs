//! Diagnoses of a job that has no pods yet or keeps losing them, and what `check` predicts.

use super::*;

const VOLCANO: Kind = Kind("scheduling.volcano.sh/v1beta1", "podgroups");

fn wait_code(ns: &Namespace, code: &str) -> Value {
    ns.wait_diagnosis(PYTORCH_JOB, "job", code)
}

#[test]
fn a_job_in_volcanos_queue_says_so() {
    serve_foreign_kind(VOLCANO, "PodGroup");
    let ns = &Namespace::fresh();
    let account =
        Account::with_chart_values(ns, "singleNamespaceInstall=true,gangSchedulerName=volcano");
    let _operator =
        Operator::start_with(&account, |command| command.arg("--gang-scheduler-name=volcano"));
    ns.create(&pytorch_job().with("/spec/runPolicy/schedulingPolicy/queue", "ml"));
    let group = ns.wait_count(VOLCANO, "", 1).remove(0);
    let about =
        json!({"kind": "PodGroup", "namespace": ns.name, "name": "job", "uid": group.uid()});
    for (name, message) in
        [("a", "queue resource quota insufficient"), ("b", "0/0 tasks in gang unschedulable: ...")]
    {
        ns.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": name},
            "involvedObject": about, "reason": "Unschedulable", "message": message,
        }));
    }
    let summary = "waiting in Volcano's queue ml: queue resource quota insufficient";
    let job = ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis/summary", summary);
    assert_fields(job.at("/status/diagnosis"), json!({"code": "queued", "severity": "note"}));

    ns.patch(VOLCANO, "job/status", json!({"status": {"phase": "Inqueue"}}));
    run_ranks(ns, PYTORCH_JOB, 3);
    ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis", ());
}

#[test]
fn a_job_that_is_deleted_and_applied_at_once_waits_for_its_old_pods() {
    let Served { ns, operator } = &served();
    ns.create(&pytorch_job());
    let old = run_ranks(ns, PYTORCH_JOB, 3);
    hold(ns, &old[0], true);
    ns.delete(PYTORCH_JOB, "job");
    ns.create(&pytorch_job());
    assert_eq!(wait_code(ns, "name-in-use")["severity"], "note");
    ns.wait_count(POD, RANKS, 1);
    operator.settle(ns, PYTORCH_JOB, "job");
    assert_eq!(
        uids(&ns.list(POD, RANKS)),
        [old[0].uid()],
        "a new worker would join the old master"
    );

    hold(ns, &old[0], false);
    wait_replaced(ns, &old);
    ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis", ());
    assert!(
        !ns.events("job").iter().any(|event| event.starts_with("Warning")),
        "{:?}",
        ns.events("job")
    );
}

#[test]
fn a_job_that_keeps_restarting_shows_the_count_and_the_cause() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&pytorch_job().with("/metadata/annotations/heliostat.dev~1restart-scope", "Job"));
    for _ in 0..3 {
        let pods = run_ranks(ns, PYTORCH_JOB, 3);
        ns.end_pod(&pods[2], 3, "");
        wait_replaced(ns, &pods);
    }
    run_ranks(ns, PYTORCH_JOB, 3);
    let diagnosis = wait_code(ns, "restart-loop");
    assert_eq!(diagnosis["severity"], "error");
    for words in ["3 times", "job-worker-1", "code 3"] {
        assert_contains(diagnosis.text("/summary"), words);
    }
    assert_eq!(diagnosis.text("/summary").matches("were replaced").count(), 1, "{diagnosis}");
}

#[test]
fn a_job_that_fails_with_no_crash_has_a_diagnosis_from_its_first_moment() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&pytorch_job().with("/spec/runPolicy/activeDeadlineSeconds", 1));
    let diagnosis = wait_stage(ns, PYTORCH_JOB, "Failed")["status"]["diagnosis"].take();
    assert_fields(&diagnosis, json!({"code": "job-failed", "severity": "error"}));
    assert_contains(
        diagnosis.text("/summary"),
        "the job has passed its activeDeadlineSeconds of 1",
    );

    ns.set(PYTORCH_JOB, "job", "/spec/runPolicy/activeDeadlineSeconds", 600);
    assert_contains(
        wait_code(ns, "edit-not-applied").text("/summary"),
        "spec.runPolicy.activeDeadlineSeconds",
    );
    ns.set(PYTORCH_JOB, "job", "/spec/runPolicy/activeDeadlineSeconds", 1);
    wait_code(ns, "job-failed");
}

#[test]
fn more_replicas_for_a_job_at_work_make_no_pod_and_a_warning() {
    let Served { ns, operator } = &served();
    ns.create(&pytorch_job());
    let pods = run_ranks(ns, PYTORCH_JOB, 3);
    ns.wait_until(PYTORCH_JOB, "job", "/status/replicaStatuses/Worker/active", 2);
    ns.patch(PYTORCH_JOB, "job/scale", json!({"spec": {"replicas": 3}}));
    assert_contains(
        wait_code(ns, "edit-not-applied").text("/summary"),
        "spec.pytorchReplicaSpecs.Worker.replicas",
    );
    operator.settle(ns, PYTORCH_JOB, "job");
    assert_eq!(uids(&ns.list(POD, RANKS)), uids(&pods));
}

#[test]
fn check_reads_the_flags_of_mpirun_and_torchrun() {
    let said = |job: Value, role: &str, script: &str| {
        let job = job.with(
            &format!("{role}/template/spec/containers/0/command"),
            json!(["sh", "-c", script]),
        );
        let report =
            heliostat(&["check", "-f", "-", "-o", "json"]).run_with_input(&job.to_string()).json();
        let line = |it: &Value| {
            format!("{}: {}. {}", it.text("/code"), it.text("/summary"), it.text("/fix"))
        };
        report.items("/findings").iter().map(line).collect::<String>()
    };
    let mpi = |script| said(example_job("mpi"), "/spec/mpiReplicaSpecs/Launcher", script);
    assert_contains(
        &mpi("mpirun --allow-run-as-root -np 4 hostname"),
        "too-few-slots: the job has 2 slots, 1 in each of 2 pods, and mpirun asks for 4 ranks. Set spec.slotsPerWorker to 2",
    );
    for fine in [
        "mpirun -np 2 a",
        "mpirun a -n 4",
        "mpirun -np 4 --map-by :OVERSUBSCRIBE a",
        "mpirun -np 4 -H a:4 a",
    ] {
        assert_eq!(mpi(fine), "", "{fine}");
    }

    let torch = |script| said(pytorch_job(), WORKER, script);
    let alone = torch(
        "torchrun --nnodes=1 --node_rank 0 --master_addr=127.0.0.1 --nproc_per_node=1 fit.py",
    );
    assert_contains(&alone, "trains-alone: each of the 3 pods trains alone");
    assert_contains(&alone, "Remove --nnodes, --node_rank, --master_addr from");
    assert_contains(&torch("torchrun --master-addr localhost fit.py"), "the pods cannot meet");
    for fine in ["torchrun --nnodes=3 --node_rank=$RANK fit.py", "torchrun fit.py --standalone"] {
        assert_eq!(torch(fine), "", "{fine}");
    }
}
