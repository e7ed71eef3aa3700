//! A RayJob as Flyte's Ray plugin builds it.

use std::io::{Read, Write};
use std::net::TcpStream;

use heliostat_tests::{
    INGRESS, Json, Namespace, RAY_CLUSTER, RAY_IMAGE, RAY_JOB, SERVICE, Value, eventually, json,
};

use crate::support::{JOB_HEAD, JOB_WORKER, RayNamespace, SharedFolder};

const NAME: &str = "a5xq7jz2m9kfc4wd8hbn-n0-0-dn1-0-dn2-0-train-model0";

#[test]
#[ignore = "slow"]
fn a_head_with_its_own_port_8080_runs_behind_a_node_port_and_an_ingress() {
    assert_eq!(NAME.len(), 50);
    let ns = Namespace::fresh();
    let shared = SharedFolder::new(&ns);
    ns.create(
        &[JOB_HEAD, JOB_WORKER]
            .into_iter()
            .fold(flyte_job(), |job, template| shared.mount(job, template)),
    );

    let status = ns.wait_success(NAME);
    let (head, worker) = (ns.node("head"), ns.node("worker"));
    let log = ns.submitter_log(NAME);
    assert!(
        log.contains(&format!("A task ran on {} with ['--inputs', 's3://in/a.pb']", worker.name())),
        "{log}"
    );
    for pod in [&head, &worker] {
        assert!(pod.at("/spec/containers/0/readinessProbe/exec").is_object(), "{pod}");
    }
    assert_eq!(
        ns.job_in_ray(&status).text("/driver_info/node_ip_address"),
        head.text("/status/podIP")
    );

    for service in ns.wait_count(SERVICE, "ray.io/node-type=head", 2) {
        let ports = service.items("/spec/ports");
        let port =
            |number: i32| ports.iter().find(|port| port["port"] == number).unwrap_or(&Value::Null);
        assert!(
            [6379, 8080, 8265, 10001].into_iter().all(|number| port(number)["nodePort"].is_u64()),
            "{service}"
        );
        let address = format!("{}:{}", head.text("/status/hostIP"), port(8265)["nodePort"]);
        eventually(
            "Ray on the node port",
            || ray_version(&address),
            |reply| reply.contains("2.55.1"),
        );
    }
    let ingress = ns.wait_count(INGRESS, "", 1).remove(0);
    let backend = ingress.at("/spec/rules/0/http/paths/0/backend/service");
    assert_eq!(backend.at("/port/number"), 8265);
    ns.get(SERVICE, backend.text("/name"));

    ns.set(RAY_JOB, NAME, "/spec/ttlSecondsAfterFinished", 0);
    ns.wait_gone(RAY_CLUSTER, status.text("/rayClusterName"));
    ns.wait_success(NAME);
}

fn ray_version(address: &str) -> String {
    let ask = || -> std::io::Result<String> {
        let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
        stream.write_all(b"GET /api/version HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut reply)?;
        Ok(reply)
    };
    ask().unwrap_or_else(|error| error.to_string())
}

fn flyte_job() -> Value {
    let task = ["python", "/shared/on_worker.py", "--inputs", "s3://in/a.pb"];
    let pod = |name: &str| {
        json!({"spec": {"restartPolicy": "Never", "containers": [{
            "name": name,
            "image": RAY_IMAGE,
            "ports": [{"name": "http", "containerPort": 8080}],
            "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "2Gi"}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }]}})
    };
    let node = |name: &str| {
        let ports = [("redis", 6379), ("head", 10001), ("dashboard", 8265)].into_iter();
        let own_address =
            json!({"name": "MY_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        ports.fold(pod(name).with("/spec/containers/0/env/-", own_address), |pod, (name, port)| {
            pod.with("/spec/containers/0/ports/-", json!({"name": name, "containerPort": port}))
        })
    };
    let cpu =
        json!({"resourceFieldRef": {"containerName": "ray-worker", "resource": "requests.cpu"}});
    let worker = node("ray-worker")
        .with("/spec/containers/0/env/-", json!({"name": "CPU_REQUEST", "valueFrom": cpu}))
        .with(
            "/spec/containers/0/lifecycle/preStop/exec/command",
            json!(["/bin/sh", "-c", "ray stop"]),
        );
    let params =
        json!({"node-ip-address": "$MY_POD_IP", "disable-usage-stats": "true", "num-cpus": "1"});
    let head_params = params
        .clone()
        .with("/include-dashboard", "true")
        .with("/dashboard-host", "0.0.0.0")
        .with("/num-cpus", "0");
    json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": NAME, "ownerReferences": [{
            "apiVersion": "flyte.lyft.com/v1alpha1",
            "kind": "flyteworkflow",
            "name": "a5xq7jz2m9kfc4wd8hbn",
            "uid": "6f1f4a4e-7c0b-4f0e-9d55-0d5d3f1c2b7a",
            "controller": true,
        }]},
        "spec": {
            "entrypoint": task.join(" "),
            "shutdownAfterJobFinishes": true,
            "ttlSecondsAfterFinished": 3600,
            "submitterPodTemplate": pod(NAME).with("/spec/containers/0/args", json!(task)),
            "rayClusterSpec": {
                "enableInTreeAutoscaling": false,
                "headGroupSpec": {
                    "serviceType": "NodePort",
                    "enableIngress": true,
                    "rayStartParams": head_params,
                    "template": node("ray-head"),
                },
                "workerGroupSpecs": [{
                    "groupName": "ray-group",
                    "replicas": 1,
                    "minReplicas": 1,
                    "maxReplicas": 1,
                    "rayStartParams": params,
                    "template": worker,
                }],
            },
        },
    })
}
