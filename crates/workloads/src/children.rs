//! The child kinds that a workload declares, and the RBAC rules derived from them.

use model::kind::Kind;
use serde::Serialize;

use crate::Selector;

type Verbs = &'static [&'static str];

#[derive(Clone, Copy)]
pub struct ChildKind {
    pub selector: Selector,
    /// What the chart grants the operator on this kind.
    pub verbs: Verbs,
    /// If false, the watch starts when a workload first reads the kind.
    pub is_watched_from_start: bool,
}

impl ChildKind {
    /// Children that the operator creates, patches and deletes. `plan::Child::new` labels them for
    /// the watch.
    pub const fn new(kind: Kind) -> ChildKind {
        ChildKind::selected_by(Selector::of(kind))
    }

    /// Like [`ChildKind::new`], for children that are selected by other labels.
    pub const fn selected_by(selector: Selector) -> ChildKind {
        let verbs = &["get", "list", "watch", "create", "patch", "delete"];
        ChildKind { selector, verbs, is_watched_from_start: false }
    }

    /// Children that only the garbage collector deletes, with their owner.
    pub const fn never_deleted(kind: Kind) -> ChildKind {
        ChildKind::new(kind).with_verbs(&["get", "list", "watch", "create", "patch"])
    }

    pub const fn with_verbs(self, verbs: Verbs) -> ChildKind {
        ChildKind { verbs, ..self }
    }

    /// Starts the watch with the process. A standby runs no reconciles, so only such watches count
    /// towards its readiness.
    pub const fn watched_from_start(self) -> ChildKind {
        ChildKind { is_watched_from_start: true, ..self }
    }

    /// Never listed or watched. See [`Selector::is_watched`].
    pub const SECRETS: ChildKind = ChildKind::new(Kind::SECRET).with_verbs(&["get", "create"]);

    /// No verbs here, because the chart grants PodGroups only if a gang scheduler is configured.
    pub const POD_GROUPS: [ChildKind; 2] = [
        ChildKind::new(Kind::VOLCANO_POD_GROUP).with_verbs(&[]),
        ChildKind::new(Kind::PLUGINS_POD_GROUP).with_verbs(&[]),
    ];
}

/// One RBAC rule.
#[derive(Debug, Serialize)]
pub struct Permission {
    pub group: &'static str,
    pub resource: String,
    pub verbs: Verbs,
}

impl Permission {
    pub fn on(kind: Kind, verbs: Verbs) -> Permission {
        Permission { group: kind.group(), resource: kind.plural().to_owned(), verbs }
    }

    pub fn on_subresource(kind: Kind, subresource: &str, verbs: Verbs) -> Permission {
        Permission {
            resource: format!("{}/{subresource}", kind.plural()),
            ..Permission::on(kind, verbs)
        }
    }
}
