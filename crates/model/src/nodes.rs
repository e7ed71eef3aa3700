//! What is known about the cluster's nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::time::Time;
use crate::view::{Health, Node, Proof};

/// By then Kubernetes has itself removed the pods of a deleted Node.
const DELETED_SECONDS: i64 = 600;
/// Nodes that go silent this close to each other count as one outage.
const OUTAGE_SECONDS: i64 = 300;

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    pub access: NodeAccess,
    by_name: BTreeMap<Box<str>, Arc<Node>>,
    /// When each recently deleted Node was seen to go. A name that is merely missing proves
    /// nothing, because the watch of pods may be ahead of the watch of nodes.
    deleted: BTreeMap<Box<str>, Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum NodeAccess {
    /// Nodes may not be read, so only the pods' conditions tell of a lost node.
    #[default]
    Denied,
    /// The watch is starting or reconnecting.
    Pending,
    Current,
}

impl FromIterator<Node> for Nodes {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Nodes {
        let by_name = nodes.into_iter().map(|node| (node.name.as_str().into(), Arc::new(node)));
        Nodes { access: NodeAccess::Current, by_name: by_name.collect(), deleted: BTreeMap::new() }
    }
}

impl Nodes {
    pub const fn unknown(access: NodeAccess) -> Nodes {
        Nodes { access, by_name: BTreeMap::new(), deleted: BTreeMap::new() }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Node> + Clone {
        self.by_name.values().map(Arc::as_ref)
    }

    pub fn insert(&mut self, node: Node) {
        self.deleted.remove(&*node.name);
        self.by_name.insert(node.name.as_str().into(), Arc::new(node));
    }

    pub fn remove(&mut self, name: &str, now: Time) {
        self.deleted.retain(|_, at| now.timestamp() < at.plus_seconds(DELETED_SECONDS));
        if let Some((name, _)) = self.by_name.remove_entry(name) {
            self.deleted.insert(name, now);
        }
    }

    /// The health of the node of a pod that was created at `created`.
    pub fn health(&self, name: &str, created: Time) -> Health {
        match self.get(name) {
            Some(node) => node.health,
            None if self.deleted.get(name).is_some_and(|&deleted| created <= deleted) => {
                Health::Stopped(Proof::Deleted)
            }
            None => Health::Reporting,
        }
    }

    /// Whether most nodes went silent at about this time. The fault is then more likely in the
    /// control plane or its network than in the nodes.
    pub fn is_outage_at(&self, time: Time) -> bool {
        let is_near = |since: Time| {
            since.timestamp().duration_since(time.timestamp()).as_secs().abs() <= OUTAGE_SECONDS
        };
        let reporting = self.iter().filter(|node| node.health == Health::Reporting).count();
        let silent =
            self.iter().filter(|it| matches!(it.health, Health::Silent(since) if is_near(since)));
        silent.count() > reporting.max(1)
    }
}
