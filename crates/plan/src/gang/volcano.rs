use model::string_map;
use model::template::TemplateMeta;
use model::workload::Stored;
use serde_json::{Value, json};

use super::Gang;

const QUEUE: &str = "volcano.sh/queue-name";
const PRIORITY_CLASS: &str = "ray.io/priority-class-name";

pub fn complete(spec: &mut Value, gang: &Gang, live: Option<&Stored>) {
    let label = |key| gang.parent.label(key);
    // Volcano defaults the queue of a new PodGroup, and an update must keep that value.
    let stored = live.map(Stored::spec_json).unwrap_or_default();
    if let Some(queue) = gang.queue.or(label(QUEUE)).or(stored["queue"].as_str()) {
        spec["queue"] = json!(queue);
    }
    if let Some(class) = gang.priority_class.or(label(PRIORITY_CLASS)) {
        spec["priorityClassName"] = json!(class);
    }
    if let Some(topology) = &gang.network_topology {
        spec["networkTopology"] = topology.clone();
    } else if let Some(mode) = label("volcano.sh/network-topology-mode") {
        spec["networkTopology"] = json!({"mode": mode});
        if let Some(tier) = label("volcano.sh/network-topology-highest-tier-allowed")
            .and_then(|it| it.parse::<u32>().ok())
        {
            spec["networkTopology"]["highestTierAllowed"] = json!(tier);
        }
    }
}

pub fn mark(pod: &mut TemplateMeta, gang: &Gang, task: &str) {
    let inherited =
        [QUEUE, PRIORITY_CLASS].into_iter().filter_map(|key| Some((key, gang.parent.label(key)?)));
    pod.labels.extend(inherited.map(|(key, value)| (key.to_owned(), value.to_owned())));
    if gang.is_gang {
        pod.annotations.extend(string_map([
            ("scheduling.k8s.io/group-name", &gang.name),
            ("volcano.sh/task-spec", task),
        ]));
    }
}
