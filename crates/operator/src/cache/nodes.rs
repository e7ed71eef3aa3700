//! The watch of Nodes. Only a change to a node's health wakes workloads, and only those that have a
//! pod on the node.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ListQuery, Versioned, WatchEvent, Watcher};
use model::kind::Kind;
use model::meta::Meta;
use model::nodes::{NodeAccess, Nodes};
use model::object::Object;
use model::view::{Health, Node};
use serde::Deserialize;
use tracing::warn;
use workloads::controller_of;

use super::Cache;
use super::store::Store;
use crate::Clock;
use crate::log_once::LogOnce;

/// An install that is limited to namespaces never gets the right, so it seldom asks again.
const DENIED_RETRY: Duration = Duration::from_secs(600);

struct WatchedNode {
    node: Node,
    version: String,
}

impl Versioned for WatchedNode {
    fn resource_version(&self) -> &str {
        &self.version
    }
}

fn decode(json: &str) -> serde_json::Result<WatchedNode> {
    #[derive(Deserialize)]
    struct Versioned {
        metadata: Meta,
    }
    let version = serde_json::from_str::<Versioned>(json)?.metadata.resource_version;
    Ok(WatchedNode { node: serde_json::from_str(json)?, version })
}

pub async fn watch_nodes(api: Api, cache: Arc<Cache>, clock: Clock, is_cluster_wide: bool) {
    let mut watcher = Watcher::new(api, ListQuery::new(Kind::NODE, None, ""), decode);
    let mut log_once = LogOnce::default();
    loop {
        match watcher.next().await {
            WatchEvent::Listed(listed, _) => {
                let names: HashSet<&str> = listed.iter().map(|it| &*it.node.name).collect();
                let known = cache.nodes();
                let gone = known.iter().filter(|node| !names.contains(&*node.name));
                let gone: Vec<_> = gone.map(|node| node.name.clone()).collect();
                drop(known);
                cache.edit_nodes(|nodes| {
                    gone.iter().for_each(|name| nodes.remove(name, clock().into()));
                    listed.into_iter().for_each(|it| nodes.insert(it.node));
                });
            }
            WatchEvent::Synced => cache.set_node_access(NodeAccess::Current),
            WatchEvent::Applied(WatchedNode { node, .. }) => cache.apply_node(node),
            WatchEvent::Deleted(WatchedNode { node, .. }) => {
                cache.edit_nodes(|nodes| nodes.remove(&node.name, clock().into()));
                cache.wake_workloads_on(|name| name == node.name);
            }
            WatchEvent::Failed(error) if error.code == 403 => {
                if is_cluster_wide && log_once.is_new("denied") {
                    warn!("may not watch nodes; lost nodes are told from their pods' conditions");
                }
                cache.set_node_access(NodeAccess::Denied);
                tokio::time::sleep(DENIED_RETRY).await;
            }
            WatchEvent::Failed(_) if cache.nodes().access == NodeAccess::Current => {
                cache.set_node_access(NodeAccess::Pending);
            }
            _ => {}
        }
    }
}

impl Cache {
    /// Drop the result soon: a change to a node copies the map while anyone holds it.
    pub fn nodes(&self) -> Arc<Nodes> {
        self.nodes.lock().clone()
    }

    fn edit_nodes(&self, change: impl FnOnce(&mut Nodes)) {
        change(Arc::make_mut(&mut self.nodes.lock()));
    }

    fn apply_node(&self, node: Node) {
        let known = self.nodes();
        let old = known.get(&node.name);
        if old == Some(&node) {
            return;
        }
        let state = |node: &Node| (node.health, node.hardware_fault.clone());
        let has_changed = old.map_or((Health::Reporting, None), state) != state(&node);
        drop(known);
        let name = node.name.clone();
        self.edit_nodes(|nodes| nodes.insert(node));
        if has_changed {
            self.wake_workloads_on(|other| other == name);
        }
    }

    fn set_node_access(&self, access: NodeAccess) {
        if self.nodes().access != access {
            self.edit_nodes(|nodes| nodes.access = access);
            self.wake_workloads_on(|_| true);
        }
    }

    fn wake_workloads_on(&self, is_chosen: impl Fn(&str) -> bool) {
        self.edit(|inner| {
            let pods = inner.stores(Kind::POD).flat_map(Store::all).map(|(_, pod)| pod);
            let chosen = pods.filter(|it| matches!(it, Object::Pod(pod) if is_chosen(&pod.node)));
            let controllers = chosen.filter_map(|pod| controller_of(pod.meta()));
            controllers.collect::<BTreeSet<_>>().into_iter().collect()
        });
    }
}
