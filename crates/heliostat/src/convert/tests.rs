use serde_json::json;

use super::*;

fn legacy() -> Value {
    text::yaml::mapping(include_str!("../../../../tests/files/legacy-cluster.yaml")).unwrap().into()
}

/// The spec, and the paths of what is not carried over.
fn converted(object: Value) -> (Value, Vec<String>) {
    let mut losses = Vec::new();
    let mut result = convert(object, &mut losses).unwrap().unwrap();
    assert_eq!(result["apiVersion"], "ray.io/v1");
    (result["spec"].take(), losses.into_iter().map(|loss| loss.path).collect())
}

fn started(lines: &[&str]) -> Result<(Value, String, usize), Remark> {
    let (lines, mut losses) =
        (lines.iter().map(|&line| line.to_owned()).collect::<Vec<_>>(), Vec::new());
    start::read("commands", &lines, &mut losses)
        .map(|start| (json!(start.params), start.setup, losses.len()))
}

#[test]
fn a_usual_legacy_cluster_loses_nothing() {
    let (mut spec, losses) = converted(legacy());
    assert_eq!(losses, [""; 0]);
    assert_eq!(
        spec["autoscalerOptions"],
        json!({"idleTimeoutSeconds": 300, "upscalingMode": "Conservative"})
    );
    let head = &spec["headGroupSpec"];
    assert_eq!(
        [&head["rayStartParams"], &head["resources"]],
        [&json!({"dashboard-host": "0.0.0.0"}), &json!({"CPU": "0"})]
    );
    assert_eq!(head["headService"]["metadata"]["name"], "legacy-ray-head");
    let template = take(&mut spec, "/workerGroupSpecs/0", "template").unwrap();
    let ray = &template["spec"]["containers"][0];
    assert_eq!([&ray["command"], &ray["args"]], [&Value::Null, &json!(["export TEAM=vision"])]);
    let group = json!({
        "groupName": "rayWorkerType", "replicas": 0, "minReplicas": 0, "maxReplicas": 2,
        "rayStartParams": {}, "resources": {"licence": "1"},
    });
    assert_eq!(spec["workerGroupSpecs"], json!([group]));
}

#[test]
fn whatever_is_not_carried_over_is_named() {
    let mut cluster = legacy();
    let spec = &mut cluster["spec"];
    (spec["upscalingSpeed"], spec["maxWorker"], spec["podTypes"][0]["maxWorkers"]) =
        (json!(2), json!(1), json!(1));
    spec["podTypes"][1]["minWorkers"] = json!(9);
    spec["podTypes"][1]["podConfig"]["spec"]["containers"][0]["args"] =
        json!(["mount /data; sleep infinity"]);
    spec["headStartRayCommands"] = json!(["ray start --head --num-cpus=$(nproc)", "serve start"]);
    let (spec, losses) = converted(cluster);
    let expected = [
        "spec.maxWorker",
        "spec.headStartRayCommands[1]",
        "spec.podTypes[0].rayResources",
        "spec.podTypes[1].podConfig.spec.containers[0]",
        "spec.maxWorkers",
        "spec.upscalingSpeed",
    ];
    assert_eq!(losses, expected);
    assert_eq!(
        [&spec["workerGroupSpecs"][0]["maxReplicas"], &spec["workerGroupSpecs"][1]["minReplicas"]],
        [1, 2]
    );
}

#[test]
fn resources_in_flags_join_those_of_the_pod_type() {
    let mut cluster = legacy();
    cluster["spec"]["workerStartRayCommands"] =
        json!([r#"ray start --num-cpus "4" --resources='{"a": 0.5, "licence": 7}'"#]);
    let group = converted(cluster).0["workerGroupSpecs"][0].take();
    assert_eq!(
        [&group["resources"], &group["rayStartParams"]],
        [&json!({"CPU": "4", "a": "0.5", "licence": "1"}), &json!({})]
    );
}

#[test]
fn flags_are_found_however_the_line_is_written() {
    for line in [
        "ray start --port=1 --verbose --password='a; b'",
        "ray stop --force && ulimit -n 65536 && /opt/bin/ray start --head --port 1 --verbose --password 'a; b' &",
        "ray start --port 1 \\\n  --verbose>log 2>&1 --password='a; b' &> /tmp/raylogs # --port=2",
        "ray  start\t--address \"${RAY_HEAD_IP}:6379\" --verbose > log --port=\"1\" --password='a; b';\r\n",
    ] {
        let params = json!({"port": "1", "verbose": "true", "password": "'a; b'"});
        assert_eq!(started(&[line]), Ok((params, String::new(), 0)), "{line}");
    }
}

#[test]
fn what_ran_before_ray_still_does() {
    let lines = [
        "pip install 'a>1' || true",
        "if [ -d /a ]; then echo \"$(ls | wc -l) $RAY_HEAD_IP\"; fi",
        "ulimit -n 99; ray start",
    ];
    let script = "pip install 'a>1' || true &&\nif [ -d /a ]\nthen echo \"$(ls | wc -l) $FQ_RAY_IP\"\nfi &&\n\
        export RAY_START_ULIMIT_OPEN_FILES=99";
    assert_eq!(started(&lines), Ok((json!({}), script.to_owned(), 0)));
}

#[test]
fn a_start_that_cannot_be_understood_is_refused() {
    for line in [
        "ray stop",
        "sudo ray start",
        "bash -c 'ray start'",
        "ray start --a='b",
        "cat <<E\nE\nray start",
    ] {
        assert!(started(&[line]).is_err(), "{line}");
    }
}

#[test]
fn a_fault_names_its_field() {
    for (pointer, value, path) in [
        ("/spec/headPodType", json!("other"), "spec.headPodType"),
        ("/spec/podTypes/1/maxWorkers", json!(-1), "spec.podTypes[1].maxWorkers"),
        (
            "/spec/podTypes/0/podConfig/spec/containers",
            json!([]),
            "spec.podTypes[0].podConfig.spec.containers",
        ),
        ("/metadata", json!("name"), "metadata"),
        ("/kind", json!("RayJob"), "kind"),
    ] {
        let mut cluster = legacy();
        *cluster.pointer_mut(pointer).unwrap() = value;
        assert_eq!(convert(cluster, &mut Vec::new()).unwrap_err().path, path);
    }
}

#[test]
fn an_early_alpha_job_keeps_its_runtime_environment() {
    let spec = json!({"runtimeEnv": "eyJwaXAi\nOiBbImEiXX0=", "rayClusterSpec": {"headGroupSpec": {"replicas": 1}}});
    let result =
        converted(json!({"apiVersion": "ray.io/v1alpha1", "kind": "RayJob", "spec": spec}));
    assert_eq!(
        result,
        (
            json!({"runtimeEnvYAML": r#"{"pip": ["a"]}"#, "rayClusterSpec": {"headGroupSpec": {}}}),
            vec![]
        )
    );
}

/// The runtime's JobSet, the TrainJob's spec, and the paths of what is not carried over.
fn as_train_job(kind: &str, spec: Value) -> (Value, Value, Vec<String>) {
    from_version("kubeflow.org/v1", kind, spec)
}

fn from_version(version: &str, kind: &str, spec: Value) -> (Value, Value, Vec<String>) {
    let job = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "j"}, "spec": spec});
    let mut losses = Vec::new();
    assert_eq!(convert_all(job.clone(), false, &mut losses).unwrap(), std::slice::from_ref(&job));
    let [mut runtime, mut job] = convert_all(job, true, &mut losses).unwrap().try_into().unwrap();
    let losses = losses.into_iter().map(|loss| loss.path).collect();
    (runtime["spec"]["template"]["spec"].take(), job["spec"].take(), losses)
}

fn role(replicas: i32, containers: &[&str]) -> Value {
    let containers: Value = containers.iter().map(|it| json!({"name": it, "image": it})).collect();
    json!({"replicas": replicas, "template": {"spec": {"containers": containers}}})
}

#[test]
fn a_pytorch_job_becomes_one_group_of_nodes_and_says_what_it_loses() {
    let (set, job, losses) = as_train_job(
        "PyTorchJob",
        json!({
            "pytorchReplicaSpecs": {"Master": role(1, &["agent", "pytorch"]), "Worker": role(3, &["pytorch"])},
            "nprocPerNode": "8",
            "elasticPolicy": {"maxReplicas": 4},
            "runPolicy": {"backoffLimit": 2, "suspend": true, "cleanPodPolicy": "All"},
        }),
    );
    assert_eq!(
        (&job["trainer"], &job["suspend"]),
        (&json!({"numNodes": 4, "numProcPerNode": 8}), &json!(true))
    );
    assert_eq!(set["failurePolicy"]["maxRestarts"], 2);
    let main = &set["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        [&main["name"], &main["image"], &main["env"][3]["value"]],
        ["node", "pytorch", "32"]
    );
    let worker = "spec.pytorchReplicaSpecs.Worker.template";
    assert_eq!(losses, [worker, "spec.elasticPolicy", "spec.runPolicy.cleanPodPolicy"]);
}

#[test]
fn an_mpi_job_that_ran_once_still_does_and_now_needs_ssh() {
    let roles = json!({"Launcher": role(1, &["mpirun"]), "Worker": role(2, &["ranks"])});
    let (set, job, losses) = as_train_job("MPIJob", json!({"mpiReplicaSpecs": roles}));
    assert_eq!(job["trainer"], json!({"numNodes": 2, "numProcPerNode": 1}));
    assert_eq!(set["failurePolicy"], Value::Null);
    assert_eq!(set["successPolicy"]["targetReplicatedJobs"], json!(["launcher"]));
    assert_eq!(losses, ["spec.mpiReplicaSpecs.Worker"]);
}

#[test]
fn an_mpi_job_with_ssh_keeps_its_six_retries() {
    let roles = json!({"Launcher": role(1, &["mpirun"]), "Worker": role(2, &["ranks"])});
    let spec = json!({"mpiReplicaSpecs": roles});
    let (set, _, losses) = from_version("kubeflow.org/v2beta1", "MPIJob", spec);
    assert_eq!((&set["failurePolicy"], losses), (&json!({"maxRestarts": 6}), vec![]));
}
