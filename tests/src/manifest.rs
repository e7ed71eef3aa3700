//! The smallest manifests that run on real Ray. Tests vary them with [`Json::with`].

use serde_json::{Value, json};

use crate::{Json, checkout};

pub const RAY_IMAGE: &str = "rayproject/ray:2.55.1";

/// A head that takes no tasks, and one group called `workers`.
pub fn ray_cluster(name: &str, workers: u32) -> Value {
    let head =
        json!({"rayStartParams": {"num-cpus": "0"}, "template": template("ray-head", "2Gi")});
    let spec = json!({"rayVersion": "2.55.1", "headGroupSpec": head, "workerGroupSpecs": [worker_group("workers", workers)]});
    json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": name}, "spec": spec})
}

/// On a cluster like [`ray_cluster`]'s.
pub fn ray_job(name: &str, entrypoint: &str, workers: u32) -> Value {
    let spec =
        json!({"entrypoint": entrypoint, "rayClusterSpec": ray_cluster(name, workers)["spec"]});
    ray_cluster(name, workers).with("/kind", "RayJob").with("/spec", spec)
}

/// A master and its workers, which would only sleep.
pub fn sleeping_pytorch_job(name: &str, workers: u32) -> Value {
    let template =
        template("pytorch", "1Gi").with("/spec/containers/0/command", json!(["sleep", "infinity"]));
    let role = |replicas: u32| json!({"replicas": replicas, "restartPolicy": "OnFailure", "template": template});
    let spec = json!({"pytorchReplicaSpecs": {"Master": role(1), "Worker": role(workers)}});
    json!({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": name}, "spec": spec})
}

/// A PyTorchJob of one pod, which may run only once.
pub fn lone_master(name: &str) -> Value {
    sleeping_pytorch_job(name, 0)
        .with("/spec/pytorchReplicaSpecs/Worker", ())
        .with("/spec/pytorchReplicaSpecs/Master/restartPolicy", "Never")
}

/// Jobs of sleeping pods. The first pod that fails fails its Job.
pub fn job_set(name: &str, replicas: u32, pods: u32) -> Value {
    let container = json!({"name": "main", "image": "lab/busybox:1", "command": ["sleep", "3600"]});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    let job = json!({"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": {"spec": pod}});
    let workers = json!({"name": "workers", "replicas": replicas, "template": {"spec": job}});
    json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": name}, "spec": {"replicatedJobs": [workers]}})
}

/// The shipped runtime for PyTorch, for one namespace.
pub fn torch_runtime() -> Value {
    example("../deploy/runtimes.yaml").remove(0).with("/kind", "TrainingRuntime")
}

/// Uses [`torch_runtime`].
pub fn train_job(name: &str, nodes: u32) -> Value {
    let runtime = json!({"name": "torch-distributed", "kind": "TrainingRuntime"});
    let spec = json!({"runtimeRef": runtime, "trainer": {"numNodes": nodes}});
    json!({"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": {"name": name}, "spec": spec})
}

pub fn worker_group(name: &str, replicas: u32) -> Value {
    json!({
        "groupName": name,
        "replicas": replicas,
        "minReplicas": 0,
        "maxReplicas": 100,
        "rayStartParams": {"num-cpus": "1"},
        "template": template("ray-worker", "1Gi"),
    })
}

fn template(container: &str, memory: &str) -> Value {
    let resources =
        json!({"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": memory}});
    json!({"spec": {"containers": [{"name": container, "image": RAY_IMAGE, "resources": resources}]}})
}

/// The objects in a YAML text.
pub fn documents(yaml: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    documents.into_iter().filter(Value::is_object).collect()
}

/// The objects in a file of `examples/`.
pub fn example(file: &str) -> Vec<Value> {
    documents(&std::fs::read_to_string(checkout().join("examples").join(file)).unwrap())
}
