//! A cluster's status. `state` and `RayClusterProvisioned` keep their value when pods fail; all
//! other fields are current.

use model::condition::Truth;
use model::kind::Kind;
use model::quantity::Quantity;
use model::ray::cluster::{RayCluster, RayClusterSpec, WorkerGroupSpec};
use model::ray::cluster_status::{HeadInfo, READY, RayClusterStatus, SUSPENDED, condition};
use model::ray::keys::NodeType;
use model::ray::node::is_gpu;
use model::view::{Phase, Pod, Service};
use serde_json::Value;

use super::Observed;
use crate::Context;

pub fn of(
    cluster: &RayCluster,
    stored: &RayClusterStatus,
    seen: &Observed,
    cx: &Context,
) -> RayClusterStatus {
    let mut status = stored.clone();
    status.observed_generation = cluster.meta.generation;
    describe_spec(&mut status, &cluster.spec);
    describe_pods(&mut status, seen, cx);
    describe_addresses(&mut status, seen);
    describe_refusals(&mut status, cx);
    advance(&mut status, &cluster.spec, seen, cx);
    conclude(status, stored, cx)
}

/// Leaves `head` unchanged, since the next plan needs the previous head's name.
pub fn held(stored: &RayClusterStatus, seen: Option<&Observed>, cx: &Context) -> RayClusterStatus {
    let mut status = stored.clone();
    if let Some(seen) = seen {
        describe_pods(&mut status, seen, cx);
    }
    conclude(status, stored, cx)
}

fn conclude(
    mut status: RayClusterStatus,
    stored: &RayClusterStatus,
    cx: &Context,
) -> RayClusterStatus {
    status.diagnosis.clone_from(&cx.diagnosis);
    status.reason =
        cx.diagnosis.as_ref().and_then(|diagnosis| diagnosis.headline()).unwrap_or_default();
    if status != *stored {
        status.last_update_time = Some(cx.time());
    }
    status
}

fn count(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn describe_spec(status: &mut RayClusterStatus, spec: &RayClusterSpec) {
    let pods = |group: &WorkerGroupSpec, replicas: i32| {
        i64::from(replicas.max(0)) * i64::from(group.hosts())
    };
    let total = |replicas: fn(&WorkerGroupSpec) -> i32| {
        count(
            spec.active_groups()
                .map(|group| pods(group, replicas(group)))
                .fold(0, i64::saturating_add),
        )
    };
    status.desired_worker_replicas = count(spec.wanted_workers());
    status.min_worker_replicas = total(|group| group.min_replicas);
    status.max_worker_replicas = total(|group| group.max_replicas);

    let demand = |is_counted: fn(&str) -> bool| {
        let head = spec.head().template.spec.demand(is_counted);
        let workers = spec
            .active_groups()
            .map(|it| it.template.spec.demand(is_counted).times(pods(it, it.replicas)));
        Some(std::iter::once(head).chain(workers).sum::<Quantity>())
    };
    status.desired_cpu = demand(|name| name == "cpu");
    status.desired_memory = demand(|name| name == "memory");
    status.desired_gpu = demand(is_gpu);
    status.desired_tpu = demand(|name| name == "google.com/tpu");
}

fn describe_pods(status: &mut RayClusterStatus, seen: &Observed, cx: &Context) {
    let workers = || seen.nodes(NodeType::Worker);
    status.available_worker_replicas =
        count(workers().filter(|pod| pod.phase == Phase::Running).count());
    status.ready_worker_replicas = count(workers().filter(|pod| pod.is_ready()).count());
    let (truth, reason, message) = match seen.head() {
        Some(head) => head_readiness(head),
        None => (Truth::False, "HeadPodNotFound", "Head Pod not found".to_owned()),
    };
    status.conditions.set(
        condition::HEAD_POD_READY,
        truth,
        reason,
        &text::line(&message, text::QUOTE_LIMIT),
        cx.time(),
    );
}

fn head_readiness(head: &Pod) -> (Truth, &str, String) {
    let Some(ready) = &head.ready else { return (Truth::False, "Unknown", String::new()) };
    let stopped = head
        .containers
        .iter()
        .find_map(|container| Some((&container.name, container.state.why_stopped()?)));
    let (reason, message) = match stopped.filter(|_| ready.reason == "ContainersNotReady") {
        Some((_, (reason, ""))) => (reason, ready.message.clone()),
        Some((name, (reason, message))) => {
            (reason, format!("{}; {name}: {message}", ready.message))
        }
        None if ready.reason.is_empty() && ready.status == Truth::True => {
            ("HeadPodRunningAndReady", String::new())
        }
        None => (&*ready.reason, ready.message.clone()),
    };
    // KubeRay's CRD rejects the whole status if a reason is not a single word.
    let is_word = reason.starts_with(char::is_alphabetic)
        && reason.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (ready.status, if is_word { reason } else { "Unknown" }, message)
}

fn describe_addresses(status: &mut RayClusterStatus, seen: &Observed) {
    let (pod_name, pod_ip) =
        seen.head().map(|head| (head.meta.name.clone(), head.ip.clone())).unwrap_or_default();
    let address = |service: &Service| {
        if service.is_headless() { &pod_ip } else { &service.spec.cluster_ip }.clone()
    };
    let service = seen.head_service();
    let (service_name, service_ip) =
        service.map(|it| (it.meta.name.clone(), address(it))).unwrap_or_default();
    status.head = HeadInfo { pod_name, pod_ip, service_name, service_ip };

    let ports =
        service.iter().flat_map(|service| &service.spec.ports).filter(|port| !port.name.is_empty());
    let endpoints = ports.map(|port| {
        let number = match (port.node_port, &port.target_port) {
            (Some(node_port), _) => node_port.to_string(),
            (None, Value::String(name)) => name.clone(),
            (None, target) => target.as_i64().unwrap_or(port.port.into()).to_string(),
        };
        (port.name.clone(), number)
    });
    status.endpoints = endpoints.collect();
}

fn describe_refusals(status: &mut RayClusterStatus, cx: &Context) {
    let Some(refusal) = cx.refusals.iter().find(|refusal| refusal.kind == Kind::POD) else {
        return status.conditions.remove(condition::REPLICA_FAILURE);
    };
    let verb = refusal.verb.name();
    let pods = if refusal.role == "Pod" { "AllPods" } else { &refusal.role };
    let message = text::line(&refusal.message, text::QUOTE_LIMIT);
    status.conditions.set(
        condition::REPLICA_FAILURE,
        true,
        &format!("Failed{verb}{pods}"),
        &message,
        cx.time(),
    );
}

fn advance(status: &mut RayClusterStatus, spec: &RayClusterSpec, seen: &Observed, cx: &Context) {
    // A suspension completes even if `suspend` is unset again, since Kueue may have changed the
    // templates meanwhile.
    let is_stopping = spec.suspend || status.conditions.holds(condition::SUSPENDING);
    let is_stopped = is_stopping && seen.pods.is_empty();
    let is_serving = |pod: &&Pod| pod.is_ready() && !pod.meta.is_terminating();
    let is_whole = !is_stopping
        && seen.head_service().is_some()
        && seen.head().filter(is_serving).is_some()
        && count(seen.nodes(NodeType::Worker).filter(is_serving).count())
            >= status.desired_worker_replicas;

    let conditions = &mut status.conditions;
    let (reason, message) = if is_stopped {
        ("RayClusterPodsProvisioning", "RayCluster has been suspended")
    } else if is_whole || conditions.holds(condition::PROVISIONED) {
        ("AllPodRunningAndReadyFirstTime", "All Ray Pods are ready for the first time")
    } else {
        ("RayClusterPodsProvisioning", "RayCluster Pods are being provisioned for first time")
    };
    let is_provisioned = !is_stopped && (is_whole || conditions.holds(condition::PROVISIONED));
    conditions.set(condition::PROVISIONED, is_provisioned, reason, message, cx.time());
    conditions.set(condition::SUSPENDED, is_stopped, condition::SUSPENDED, "", cx.time());
    conditions.set(
        condition::SUSPENDING,
        is_stopping && !is_stopped,
        condition::SUSPENDING,
        "",
        cx.time(),
    );

    let reached = [(is_stopped, SUSPENDED), (is_whole, READY)]
        .into_iter()
        .find(|(is_reached, _)| *is_reached);
    if let Some((_, state)) = reached.filter(|(_, state)| status.state != *state) {
        status.state = state.to_owned();
        status.state_transition_times.insert(state.to_owned(), cx.time());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_heads_termination_message_stays_out_of_its_condition() {
        let message = |reason: &str| {
            let state =
                json!({"terminated": {"exitCode": 1, "reason": reason, "message": "row 17"}});
            let status = json!({
                "conditions": [{"type": "Ready", "status": "False", "reason": "ContainersNotReady", "message": "unready"}],
                "containerStatuses": [{"name": "ray", "state": state}],
            });
            let head = json!({"spec": {"containers": [{"name": "ray"}]}, "status": status});
            head_readiness(&serde_json::from_value(head).unwrap()).2
        };
        assert_eq!([message("Error"), message("StartError")], ["unready", "unready; ray: row 17"]);
    }
}
