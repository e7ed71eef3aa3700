//! The `ray start` command. Ray's autoscaler derives a node's resources by the same rules, so the
//! rules must not change.

use model::StringMap;
use model::quantity::Quantity;
use model::ray::keys::NodeType;
use model::ray::node::{AGENT_PORT, METRICS_PORT, Node, is_gpu};
use model::template::{Container, Resources};
use serde_json::{Map, Value, json};

use crate::{Settings, shell};

/// Flags that take `true` or `false` as a value; all others are bare switches.
const TAKE_A_BOOLEAN: [&str; 3] = ["log-color", "include-dashboard", "include-log-monitor"];
/// Pairs of a Kubernetes resource name and Ray's name for it.
const ACCELERATORS: [(&str, &str); 2] =
    [("aws.amazon.com/neuroncore", "neuron_cores"), ("google.com/tpu", "TPU")];

/// Values are not quoted: users rely on the shell to expand them.
pub fn command(node: &Node, head_address: &str) -> String {
    let flags = params(node, head_address).into_iter().filter_map(|(key, value)| {
        match value.to_ascii_lowercase().parse().ok().filter(|_| !TAKE_A_BOOLEAN.contains(&&*key)) {
            Some(true) => Some(format!(" --{key} ")),
            Some(false) => None,
            None => Some(format!(" --{key}={value} ")),
        }
    });
    let start = if node.r#type == NodeType::Head { "ray start --head " } else { "ray start " };
    start.to_owned() + &flags.collect::<String>()
}

/// Runs the user's own command first, unless that already starts Ray.
pub fn run_in(ray: &mut Container, start: &str, settings: &Settings) {
    let words: Vec<&str> = ray.command.iter().chain(&ray.args).map(String::as_str).collect();
    let own = words.join(" ");
    if own.contains("ray start") {
        return;
    }
    // `ray start` comes last and outside any group, so that bash execs it and it receives signals.
    // The check is on its own line, since the user's command may end in `;`, `&`, a comment or a
    // here-document.
    let check = "own_status=$?; [ $own_status = 0 ] || exit $own_status";
    let before = if own.trim().is_empty() {
        String::new()
    } else {
        format!("{}\n{check}\n", own.trim_end())
    };
    ray.args = vec![format!("{before}ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {start}")];
    ray.command = shell::bash("c", settings);
}

fn params(node: &Node, head_address: &str) -> StringMap {
    let mut params = node.params.clone();
    params.extend(from_group_resources(node.resources));
    if !node.labels.is_empty() {
        let pairs: Vec<_> =
            node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        params.insert("labels".to_owned(), pairs.join(","));
    }
    params.insert("block".to_owned(), "true".to_owned());

    let resources = &node.container().resources;
    let whole =
        |quantity: Option<Quantity>| quantity.map(|quantity| quantity.rounded_up().to_string());
    let gpus =
        resources.limits.keys().filter(|name| is_gpu(name)).find_map(|name| resources.limit(name));
    let is_head = node.r#type == NodeType::Head;
    let defaults = [
        ("address", (!is_head).then(|| head_address.to_owned())),
        ("dashboard-host", is_head.then(|| "0.0.0.0".to_owned())),
        (METRICS_PORT.param, Some(METRICS_PORT.default.to_string())),
        (AGENT_PORT.param, Some(AGENT_PORT.default.to_string())),
        ("num-cpus", whole(resources.limit_or_request("cpu"))),
        ("memory", whole(resources.limit("memory"))),
        ("num-gpus", whole(gpus)),
    ];
    for (key, value) in defaults {
        if let Some(value) = value {
            params.entry(key.to_owned()).or_insert(value);
        }
    }
    if let Some(custom) = with_accelerator(params.get("resources"), resources) {
        params.insert("resources".to_owned(), quoted(custom));
    }
    params
}

fn from_group_resources(resources: &StringMap) -> StringMap {
    let mut params = StringMap::new();
    let mut custom = Map::new();
    for (name, amount) in resources {
        let Ok(amount) = amount.parse::<Quantity>() else { continue };
        let param = match name.to_lowercase().as_str() {
            "cpu" => "num-cpus",
            "memory" => "memory",
            other if is_gpu(other) => "num-gpus",
            _ => {
                custom.insert(name.clone(), amount.as_number());
                continue;
            }
        };
        params.insert(param.to_owned(), amount.rounded_up().to_string());
    }
    if !custom.is_empty() {
        params.insert("resources".to_owned(), quoted(custom));
    }
    params
}

/// The custom resources with the container's accelerator added, if there is one to add.
fn with_accelerator(written: Option<&String>, resources: &Resources) -> Option<Map<String, Value>> {
    let (name, amount) =
        ACCELERATORS.iter().find_map(|(limit, name)| Some((*name, resources.limit(limit)?)))?;
    let mut custom = written.map_or(Some(Map::new()), |written| unquoted(written))?;
    if ACCELERATORS.iter().any(|(_, name)| custom.contains_key(*name)) {
        return None;
    }
    custom.insert(name.to_owned(), amount.as_number());
    Some(custom)
}

fn quoted(custom: Map<String, Value>) -> String {
    shell::quote(&json!(custom).to_string())
}

/// Reads both spellings in use: `'{"a": 1}'` and `"{\"a\": 1}"`.
fn unquoted(written: &str) -> Option<Map<String, Value>> {
    let bare = written.trim_matches(['\'', '"', '`', ' ']);
    serde_json::from_str(bare).or_else(|_| serde_json::from_str(&bare.replace("\\\"", "\""))).ok()
}
