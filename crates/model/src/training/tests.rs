use serde_json::{Value, json};

use super::frameworks::*;
use super::*;
use crate::workload::Stored;

fn stored<F: Framework>(name: &str, roles: &[(&str, i32)], mut spec: Value) -> Stored {
    let container = F::FACTS.endpoint.map_or("mpi", |endpoint| endpoint.container);
    for (role, replicas) in roles {
        let template = json!({"spec": {"containers": [{"name": container, "image": "image"}]}});
        spec[F::FACTS.roles_field][role] = json!({"replicas": replicas, "template": template});
    }
    serde_json::from_str(
        &json!({"metadata": {"name": name, "namespace": "ns"}, "spec": spec}).to_string(),
    )
    .unwrap()
}

/// The variables of a rank's main container, in order.
fn env<F: Framework>(roles: &[(&str, i32)], spec: Value, role: &str, index: i32) -> String {
    let job = stored::<F>("j", roles, spec).validate::<TrainingSpec<F>>().unwrap();
    let layout = Layout::of(&job.meta, &job.spec.0);
    let role = layout.role(role).unwrap();
    let env = job.spec.0.env(&layout, role.rank(index), &role.container().unwrap().name);
    env.iter().map(|var| format!("{}={}", var.name, var.value)).collect::<Vec<_>>().join(" ")
}

fn faults<F: Framework>(name: &str, roles: &[(&str, i32)], spec: Value) -> Vec<String> {
    let violations =
        stored::<F>(name, roles, spec).validate::<TrainingSpec<F>>().err().unwrap_or_default();
    violations.into_iter().map(|violation| violation.path).collect()
}

const ONE_AND_TWO: &[(&str, i32)] = &[(MASTER, 1), (WORKER, 2)];

#[test]
fn pytorch_with_a_master() {
    assert_eq!(
        env::<PyTorch>(ONE_AND_TWO, json!({"nprocPerNode": "4"}), WORKER, 1),
        "PYTHONUNBUFFERED=1 MASTER_PORT=23456 PET_MASTER_PORT=23456 MASTER_ADDR=j-master-0 PET_MASTER_ADDR=j-master-0 \
         WORLD_SIZE=12 RANK=2 PET_NODE_RANK=2 PET_NPROC_PER_NODE=4 PET_NNODES=3"
    );
}

#[test]
fn elastic_pytorch() {
    let env = |policy| env::<PyTorch>(&[(WORKER, 2)], json!({"elasticPolicy": policy}), WORKER, 0);
    assert_eq!(
        env(json!({"rdzvConf": [], "rdzvBackend": ""})),
        "PYTHONUNBUFFERED=1 PET_NPROC_PER_NODE=auto PET_RDZV_ENDPOINT=j-worker-0:23456 PET_RDZV_BACKEND=c10d \
         PET_NNODES=2:2"
    );
    assert_eq!(
        env(json!({
            "maxReplicas": 5, "rdzvBackend": "etcd", "rdzvHost": "etcd", "rdzvPort": 2379, "maxRestarts": 0,
            "nProcPerNode": 8, "rdzvId": "id", "standalone": true,
            "rdzvConf": [{"key": "b", "value": "1"}, {"key": "a", "value": "2"}],
        })),
        "PYTHONUNBUFFERED=1 PET_RDZV_ENDPOINT=etcd:2379 PET_RDZV_BACKEND=etcd PET_NNODES=5:5 PET_MAX_RESTARTS=0 \
         PET_NPROC_PER_NODE=8 PET_RDZV_ID=id PET_RDZV_CONF=b=1,a=2 PET_STANDALONE=1"
    );
}

#[test]
fn tensorflow() {
    let roles = &[("ps", 1), (WORKER, 2)];
    assert_eq!(
        env::<TensorFlow>(roles, json!({}), WORKER, 1),
        r#"TF_CONFIG={"cluster":{"ps":["j-ps-0.ns.svc:2222"],"worker":["j-worker-0.ns.svc:2222","j-worker-1.ns.svc:2222"]},"task":{"type":"worker","index":1},"environment":"cloud"}"#
    );
    assert_eq!(
        env::<TensorFlow>(roles, json!({"enableDynamicWorker": true}), WORKER, 1),
        r#"TF_CONFIG={"cluster":{"worker":{"1":"j-worker-1.ns.svc:2222"},"ps":["j-ps-0.ns.svc:2222"]},"task":{"type":"worker","index":1}}"#
    );
    assert_eq!(env::<TensorFlow>(&[(WORKER, 1)], json!({}), WORKER, 0), "");
}

#[test]
fn xgboost_and_jax() {
    assert_eq!(
        env::<XGBoost>(ONE_AND_TWO, json!({}), MASTER, 0),
        "MASTER_PORT=9999 MASTER_ADDR=j-master-0 WORLD_SIZE=3 RANK=0 PYTHONUNBUFFERED=1 WORKER_PORT=9999 \
         WORKER_ADDRS=j-worker-0,j-worker-1"
    );
    assert_eq!(
        env::<Jax>(&[(WORKER, 2)], json!({}), WORKER, 1),
        "PYTHONUNBUFFERED=1 COORDINATOR_PORT=6666 COORDINATOR_ADDRESS=j-worker-0 NUM_PROCESSES=2 PROCESS_ID=1"
    );
}

#[test]
fn paddle() {
    assert_eq!(
        env::<Paddle>(&[(WORKER, 2)], json!({}), WORKER, 0),
        "PYTHONUNBUFFERED=1 PADDLE_JOB_ID=j PADDLE_NNODES=2 POD_IP_DUMMY= PADDLE_MASTER=$(POD_IP_DUMMY):36543"
    );
    assert_eq!(
        env::<Paddle>(ONE_AND_TWO, json!({}), WORKER, 0),
        "PYTHONUNBUFFERED=1 PADDLE_JOB_ID=j PADDLE_NNODES=3 PADDLE_MASTER=j-master-0:36543 PADDLE_TRAINER_NUM=1"
    );
}

#[test]
fn mxnet() {
    assert_eq!(
        env::<MxNet>(&[("Scheduler", 1), (WORKER, 1)], json!({"jobMode": "MXTrain"}), WORKER, 0),
        r#"MX_CONFIG={"cluster":{"scheduler":[{"url":"j-scheduler-0","port":9091}],"worker":[{"url":"j-worker-0","port":9091}]},"labels":{"scheduler":"","worker":""},"task":{"type":"worker","index":0}} "#.to_owned()
            + "DMLC_PS_ROOT_PORT=9091 DMLC_PS_ROOT_URI=j-scheduler-0 DMLC_NUM_SERVER=0 DMLC_NUM_WORKER=1 \
               DMLC_ROLE=worker DMLC_USE_KUBERNETES=1 DMLC_WORKER_ID=0"
    );
}

#[test]
fn a_bad_job_names_its_field() {
    let none = || json!({});
    let longest = "j".repeat(54);
    assert!(faults::<Jax>(&longest, &[(WORKER, 10)], none()).is_empty());
    assert_eq!(faults::<Jax>(&longest, &[(WORKER, 11)], none()), ["metadata.name"]);
    assert_eq!(faults::<Jax>("a.b", &[(WORKER, 1)], none()), ["metadata.name"]);
    assert_eq!(faults::<Jax>("j", &[(WORKER, 0)], none()), ["spec.jaxReplicaSpecs"]);
    assert_eq!(faults::<Jax>("j", &[(WORKER, i32::MAX)], none()), ["spec.jaxReplicaSpecs"]);
    assert_eq!(faults::<Jax>("j", ONE_AND_TWO, none()), ["spec.jaxReplicaSpecs.Master"]);
    assert_eq!(faults::<Mpi>("j", &[(WORKER, 1)], none()), ["spec.mpiReplicaSpecs.Launcher"]);
    assert_eq!(
        faults::<XGBoost>("j", &[(MASTER, 2)], none()),
        ["spec.xgbReplicaSpecs.Master.replicas"]
    );
    assert_eq!(
        faults::<TensorFlow>("j", &[("PS", 1), ("ps", 1)], none()),
        ["spec.tfReplicaSpecs.ps"]
    );
    assert_eq!(faults::<TensorFlow>("j", &[("a\"b", 1)], none()), ["spec.tfReplicaSpecs.a\"b"]);
    let crossed = json!({"elasticPolicy": {"minReplicas": 3, "maxReplicas": 2}});
    assert_eq!(faults::<PyTorch>("j", ONE_AND_TWO, crossed), ["spec.elasticPolicy.minReplicas"]);
}
