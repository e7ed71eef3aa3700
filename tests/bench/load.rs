//! Many requests at once, waits that cost the API server little, and a stand-in for the kubelet.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use heliostat_tests::api::{JSON, MERGE_PATCH};
use heliostat_tests::*;

/// The concurrency of the simulated user and of the simulated kubelets.
pub const CLIENTS: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(1200);

/// Does `task` for each number below `count`.
pub fn in_parallel(threads: usize, count: usize, task: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let numbers = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < count)
    };
    std::thread::scope(|scope| {
        (0..threads).for_each(|_| drop(scope.spawn(|| numbers().for_each(&task))))
    });
}

/// Polls until `pause` returns `None`. Otherwise it returns the delay before the next poll.
pub fn poll(what: &str, mut pause: impl FnMut() -> Option<Duration>) {
    let began = Instant::now();
    while let Some(pause) = pause() {
        assert!(began.elapsed() < LONGEST_WAIT, "waited too long for {what}");
        std::thread::sleep(pause);
    }
}

/// The number of pods or Services in all namespaces.
pub fn count(kind: Kind) -> usize {
    let page = api::get(&format!("/api/v1/{}?limit=1", kind.1));
    page.items("/items").len()
        + page.at("/metadata/remainingItemCount").as_u64().unwrap_or_default() as usize
}

/// Polls more often as the count nears `wanted`. A watch would make the API server encode every
/// object once more.
pub fn wait_for_count(kind: Kind, wanted: usize) {
    poll(kind.1, || {
        let missing = wanted.saturating_sub(count(kind)) as u64;
        (missing > 0).then(|| Duration::from_millis((missing / 4).clamp(20, 1000)))
    });
}

/// Marks every pending pod as running and ready, with a status as large as a real kubelet's.
pub fn run_all_pods() {
    let (mut pods, mut token) = (Vec::new(), String::new());
    loop {
        let pending = "fieldSelector=status.phase%3DPending";
        let page = api::get(&format!("/api/v1/pods?{pending}&limit=500&continue={token}"));
        for pod in page.items("/items") {
            let path =
                format!("{}/{}/status", POD.path(pod.text("/metadata/namespace")), pod.name());
            pods.push((path, running(pod, pods.len() + 1)));
        }
        page.text("/metadata/continue").clone_into(&mut token);
        if token.is_empty() {
            break;
        }
    }
    in_parallel(CLIENTS, pods.len(), |at| {
        drop(api::send("PATCH", &pods[at].0, MERGE_PATCH, &pods[at].1).unwrap())
    });
}

fn running(pod: &Value, number: usize) -> Value {
    let (now, ip) = (now(), format!("10.245.{}.{}", number / 256, number % 256));
    let statuses = |list: &str, state: Value| -> Value {
        let status = |container: &Value| {
            let (name, image, id) =
                (&container["name"], &container["image"], format!("{number:064x}"));
            json!({
                "name": name, "image": image, "imageID": format!("sha256:{id}"), "containerID": format!("containerd://{id}"),
                "ready": true, "restartCount": 0, "state": state,
            })
        };
        pod.items(list).iter().map(status).collect()
    };
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let completed =
        json!({"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now});
    json!({"status": {
        "phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "startTime": now,
        "conditions": conditions.map(|name| json!({"type": name, "status": "True", "lastTransitionTime": now})),
        "initContainerStatuses": statuses("/spec/initContainers", json!({"terminated": completed})),
        "containerStatuses": statuses("/spec/containers", json!({"running": {"startedAt": now}})),
    }})
}

pub fn wait_for_ready_clusters(wanted: usize) {
    poll("the clusters to be ready", || {
        let list = api::send("GET", "/apis/ray.io/v1/rayclusters", JSON, &Value::Null).unwrap();
        (list.matches(r#""state":"ready""#).count() < wanted).then_some(Duration::from_secs(2))
    });
}
