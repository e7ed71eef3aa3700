use model::object::Object;
use plan::Settings;
use serde_json::{Value, json};

use super::*;
use crate::{Snapshot, render};

fn job(name: &str, step: &str, container: &str) -> Value {
    let pod = json!({"containers": [{"name": container, "image": "runtime", "env": [{"name": "A", "value": "1"}]}]});
    let metadata = json!({"labels": {model::trainer::STEP: step}});
    json!({"name": name, "template": {"metadata": metadata, "spec": {"template": {"spec": pod}}}})
}

fn runtime(policy: Value) -> Value {
    json!({"mlPolicy": policy, "template": {"spec": {"replicatedJobs": [job("node", "trainer", "node")]}}})
}

fn stored(name: &str, spec: &Value) -> Stored {
    let metadata = json!({"name": name, "namespace": "team"});
    serde_json::from_str(&json!({"metadata": metadata, "spec": spec}).to_string()).unwrap()
}

fn with_runtime(mut spec: Value) -> Stored {
    spec["runtimeRef"] = json!({"name": "torchtune-llama3.2-1b"});
    stored("j", &spec)
}

/// Every descendant of the TrainJob `j`.
fn children(runtime: &Value, spec: Value) -> Vec<Value> {
    let runtime = stored("torchtune-llama3.2-1b", runtime);
    let objects =
        [(Kind::CLUSTER_TRAINING_RUNTIME, runtime), (Kind::TRAIN_JOB, with_runtime(spec))];
    let snapshot = Snapshot::from_iter(objects.map(|(kind, it)| (kind, Object::Stored(it.into()))));
    render::missing(snapshot, &Settings::default())
        .into_iter()
        .map(|it| it.child.manifest)
        .collect()
}

#[track_caller]
fn find<'a>(children: &'a [Value], kind: &str, name: &str) -> &'a Value {
    children.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()
}

fn container(children: &[Value], job: &str) -> Value {
    find(children, "Job", job)["spec"]["template"]["spec"]["containers"][0].clone()
}

/// `NAME=VALUE` for each variable, with `?` for a value from a field of the pod.
fn env(container: &Value) -> String {
    let variables = container["env"].as_array().unwrap().iter();
    let each = variables.map(|it| {
        format!("{}={}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap_or("?"))
    });
    each.collect::<Vec<_>>().join(" ")
}

#[test]
fn flux_gets_its_installer_its_key_and_the_command_as_it_was_written() {
    let render = |command: Value| {
        let env = json!([{"name": "FLUX_VIEW_IMAGE", "value": "view"}]);
        let trainer = json!({"numNodes": 3, "command": command, "env": env});
        children(&runtime(json!({"flux": {"numProcPerNode": 2}})), json!({"trainer": trainer}))
    };
    let all = render(json!(["echo", "a b"]));
    let main = container(&all, "j-node-0");
    assert_eq!(main["command"].as_array().unwrap()[4..], ["j-node-0-", "j", "3", "2"]);
    assert_eq!(main["args"], json!(["echo", "a b"]));
    assert_eq!(container(&render(json!(["echo a"])), "j-node-0")["args"], json!(["echo", "a"]));
    let pod = &find(&all, "Job", "j-node-0")["spec"]["template"]["spec"];
    assert_eq!(pod["initContainers"][0]["image"], "view");
    find(&all, "Secret", "j-flux-curve");
}

#[test]
fn every_shipped_runtime_gives_a_job_set() {
    let shipped = include_str!("../../../../../deploy/runtimes.yaml").split("\n---\n");
    for runtime in shipped.map(|yaml| Value::from(text::yaml::mapping(yaml).unwrap())) {
        let all = children(&runtime["spec"], json!({"trainer": {"numNodes": 2}}));
        assert!(container(&all, "j-node-0")["image"].is_string(), "{}", runtime["metadata"]);
    }
}

#[test]
fn each_framework_gets_its_variables() {
    let trainer = |resources: Value| json!({"trainer": {"numNodes": 3, "resourcesPerNode": {"limits": resources}}});
    let of = |framework: &str, spec| {
        env(&container(&children(&runtime(json!({framework: {}})), spec), "j-node-0"))
    };
    let torch = |nodes, processes| {
        format!(
            "PET_NNODES={nodes} PET_NPROC_PER_NODE={processes} PET_NODE_RANK=? \
             PET_MASTER_ADDR=j-node-0-0.j PET_MASTER_PORT=29500 A=1"
        )
    };
    assert_eq!(of("torch", json!({})), torch(1, "1"));
    assert_eq!(of("torch", trainer(json!({"cpu": "2500m"}))), torch(3, "3"));
    assert_eq!(of("torch", trainer(json!({"nvidia.com/gpu": 8}))), torch(3, "auto"));
    assert_eq!(
        of("jax", trainer(json!({}))),
        "JAX_NUM_PROCESSES=3 JAX_PROCESS_ID=? JAX_COORDINATOR_ADDRESS=j-node-0-0.j:29500 A=1"
    );
    assert_eq!(
        of("xgboost", trainer(json!({"amd.com/gpu": 2}))),
        "DMLC_TRACKER_URI=j-node-0-0.j DMLC_TRACKER_PORT=29500 DMLC_TASK_ID=? DMLC_NUM_WORKER=6 A=1"
    );
}

fn patch(job: &str, pod: Value) -> Value {
    let jobs = json!([{"name": job, "template": {"spec": {"template": {"spec": pod}}}}]);
    json!({"manager": "example.com/a", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}})
}

fn with_initializer(mut runtime: Value) -> Value {
    let mut trainer = job("node", "trainer", "node");
    trainer["dependsOn"] = json!([{"name": "model", "status": "Complete"}]);
    let initializer = job("model", "model-initializer", "model-initializer");
    runtime["template"]["spec"]["replicatedJobs"] = json!([initializer, trainer]);
    runtime
}

#[test]
fn patches_apply_in_order_and_the_jobs_own_fields_last() {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let first = json!({"nodeSelector": {"a": "1", "b": "1"}, "tolerations": [{"key": "old"}]});
    let containers = json!([{"name": "node", "env": [variable("B", "2"), variable("A", "2")]}]);
    let second = json!({"nodeSelector": {"b": "2"}, "tolerations": [{"key": "new"}], "containers": containers});
    let spec = json!({
        "runtimePatches": [patch("node", first), patch("node", second)],
        "trainer": {"image": "own", "numNodes": 2, "env": [variable("B", "3")]},
        "initializer": {"model": {"storageUri": "hf://a/b", "secretRef": {"name": "token"}}},
    });
    let all = children(&with_initializer(runtime(Value::Null)), spec);
    let job = &find(&all, "Job", "j-node-0")["spec"];
    assert_eq!([&job["parallelism"], &job["completions"]], [2, 2]);
    assert_eq!(job["template"]["spec"]["nodeSelector"], json!({"a": "1", "b": "2"}));
    assert_eq!(job["template"]["spec"]["tolerations"], json!([{"key": "new"}]));
    let (trainer, initializer) = (container(&all, "j-node-0"), container(&all, "j-model-0"));
    assert_eq!((&*env(&trainer), &trainer["image"]), ("A=2 B=3", &json!("own")));
    assert_eq!(env(&initializer), "A=1 STORAGE_URI=hf://a/b");
    assert_eq!(initializer["envFrom"], json!([{"secretRef": {"name": "token"}}]));
}

#[test]
fn a_gang_leaves_out_the_initializers() {
    let mut runtime = with_initializer(runtime(json!({"torch": {}})));
    runtime["podGroupPolicy"] = json!({"volcano": {"networkTopology": {"mode": "hard"}}});
    let all = children(&runtime, json!({"trainer": {"numNodes": 4}}));
    let group = &find(&all, "PodGroup", "j")["spec"];
    assert_eq!(
        (&group["minMember"], &group["networkTopology"]),
        (&json!(4), &json!({"mode": "hard"}))
    );
    let group_of = |job| {
        find(&all, "Job", job)["spec"]["template"]["metadata"]["annotations"]["scheduling.k8s.io/group-name"].as_str()
    };
    assert_eq!(["j-model-0", "j-node-0"].map(group_of), [None, Some("j")]);
}

#[test]
fn a_launcher_that_is_a_node_counts_among_the_nodes() {
    let hosts = |is_node: bool, nodes: i32| {
        let mut runtime = runtime(json!({"mpi": {"runLauncherAsNode": is_node}}));
        runtime["template"]["spec"]["replicatedJobs"] =
            json!([job("node", "", "node"), job("launcher", "trainer", "node")]);
        let all = children(&runtime, json!({"trainer": {"numNodes": nodes, "numProcPerNode": 2}}));
        assert_eq!(find(&all, "Job", "j-launcher-0")["spec"]["parallelism"], 1);
        find(&all, "ConfigMap", "j-mpi-hostfile")["data"]["hostfile"].clone()
    };
    assert_eq!(hosts(false, 2), "j-node-0-0.j slots=2\nj-node-0-1.j slots=2\n");
    assert_eq!(hosts(true, 2), "j-launcher-0-0 slots=2\nj-node-0-0.j slots=2\n");
    assert_eq!(hosts(true, 1), "j-launcher-0-0 slots=2\n");
}

#[test]
fn torchtune_gets_the_recipe_for_its_method_and_devices() {
    let mut runtime = runtime(json!({"torch": {}}));
    let pod = &mut runtime["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"];
    pod["spec"]["containers"][0]["command"] = json!(["tune", "run", "epochs=1", "output_dir=/out"]);
    let command = |gpus: i32, args: &[&str]| {
        let resources = json!({"limits": {"nvidia.com/gpu": gpus}});
        let trainer =
            json!({"command": ["tune", "run"], "args": args, "resourcesPerNode": resources});
        let container = container(&children(&runtime, json!({"trainer": trainer})), "j-node-0");
        Vec::<String>::deserialize(&container["command"]).unwrap()[2..].join(" ")
    };
    assert_eq!(
        command(2, &[]),
        "--rdzv_endpoint=j-node-0-0.j:29500 full_finetune_distributed --config llama3_2/1B_full output_dir=/out"
    );
    assert_eq!(
        command(1, &["model.quantize_base=True"]),
        "lora_finetune_single_device --config llama3_2/1B_qlora_single_device output_dir=/out"
    );
}

#[test]
fn a_job_that_does_not_fit_its_runtime_is_told_why() {
    let torch = || runtime(json!({"torch": {}}));
    let of_jobs = |jobs: Value| json!({"template": {"spec": {"replicatedJobs": jobs}}});
    for (runtime, spec, problem) in [
        (
            torch(),
            json!({"trainer": {"env": [{"name": "PET_NNODES"}]}}),
            "PET_NNODES, which the runtime sets",
        ),
        (torch(), json!({"initializer": {"dataset": {}}}), "has no dataset-initializer"),
        (
            torch(),
            json!({"runtimePatches": [patch("worker", json!({}))]}),
            "\"worker\" in replicatedJobs",
        ),
        (
            torch(),
            json!({"trainer": {"command": ["tune", "run"], "numNodes": 2}}),
            "full fine-tuning of llama3_2/1B",
        ),
        (runtime(json!({"flux": {}, "jax": {}})), json!({}), "has several frameworks"),
        (runtime(json!({"mpi": {}})), json!({}), "no replicated job launcher"),
        (json!({}), json!({}), "has no template.spec"),
        (of_jobs(json!([7])), json!({}), "cannot be read"),
        (of_jobs(json!([job("No", "", "a")])), json!({}), "the invalid name j-No-0"),
    ] {
        let (job, runtime) =
            (with_runtime(spec).validate().unwrap(), RuntimeSpec::deserialize(runtime).unwrap());
        let violation = Blueprint::new(&job, &runtime, &Settings::default()).err().unwrap();
        assert!(violation.problem.contains(problem), "{violation:?}");
    }
}
