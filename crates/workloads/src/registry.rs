//! Looks kinds up in the one list of workloads.

use std::sync::LazyLock;

use diagnose::Catalog;
use model::kind::{Key, Kind};
use model::meta::Meta;

use crate::Workload;
use crate::kinds::ALL;

/// The workloads in their order, and then the kinds of their children.
static KNOWN_KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| with_children(kinds().collect()));

pub fn all() -> impl Iterator<Item = &'static dyn Workload> + Clone {
    ALL.iter().copied()
}

pub fn kinds() -> impl Iterator<Item = Kind> + Clone {
    all().map(|workload| workload.kind())
}

/// The names of these kinds, for a message.
pub fn names(kinds: impl Iterator<Item = Kind>) -> String {
    let mut names: Vec<_> = kinds.map(Kind::name).collect();
    names.dedup();
    names.join(", ")
}

/// `None` if the kind is not a workload.
pub fn of(kind: Kind) -> Option<&'static dyn Workload> {
    all().find(|workload| workload.kind() == kind)
}

/// Sorts kinds for display. A workload comes after the workloads that it creates.
pub fn position(kind: Kind) -> usize {
    KNOWN_KINDS.iter().position(|known| *known == kind).unwrap_or(usize::MAX)
}

/// The workload or child kind that an object or an owner reference names.
pub fn kind_of(api_version: &str, name: &str) -> Option<Kind> {
    Kind::find(&KNOWN_KINDS, api_version, name)
}

pub fn kind_with_id(id: &str) -> Option<Kind> {
    KNOWN_KINDS.iter().copied().find(|kind| kind.id() == id)
}

/// The key of an object's controller, if that is of a known kind.
pub fn controller_of(meta: &Meta) -> Option<Key> {
    let owner = meta.controller.as_ref()?;
    Some(Key::new(kind_of(&owner.api_version, &owner.kind)?, &meta.namespace, &owner.name))
}

/// The kind itself, the kinds of its children, the kinds of theirs, and so on.
pub fn descendant_kinds(kind: Kind) -> Vec<Kind> {
    with_children(vec![kind])
}

fn with_children(mut kinds: Vec<Kind>) -> Vec<Kind> {
    let mut next = 0;
    while let Some(&parent) = kinds.get(next) {
        for child in of(parent).into_iter().flat_map(Workload::children) {
            if !kinds.contains(&child.selector.kind) {
                kinds.push(child.selector.kind);
            }
        }
        next += 1;
    }
    kinds
}

/// Generates every CRD on first use, so the operator does not call this.
pub fn catalog() -> &'static Catalog {
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
        let children = KNOWN_KINDS.iter().copied().filter(|kind| !kind.is_workload());
        Catalog::new(all().map(|workload| (workload.kind(), workload.crd())), children.collect())
    });
    &CATALOG
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_has_its_own_id() {
        for &kind in KNOWN_KINDS.iter() {
            assert_eq!(
                kind_with_id(kind.id()).map(Kind::api_version),
                Some(kind.api_version()),
                "{kind}"
            );
        }
    }

    /// `doctor` relies on this order, and it rules out cycles.
    #[test]
    fn a_workload_is_listed_after_the_workloads_that_it_creates() {
        for workload in all() {
            assert!(workload.kind().is_workload(), "{} needs a family", workload.kind());
            for child in workload
                .children()
                .iter()
                .map(|child| child.selector.kind)
                .filter(|kind| kind.is_workload())
            {
                assert!(
                    position(child) < position(workload.kind()),
                    "{child} and {}",
                    workload.kind()
                );
            }
        }
    }

    /// `kubectl apply` keeps a copy in an annotation, which may hold 262,144 bytes.
    #[test]
    fn each_crd_fits_client_side_apply() {
        for workload in all() {
            let size = workload.crd().to_string().len();
            assert!(size < 250_000, "{} has {size} bytes", workload.kind());
        }
    }

    #[test]
    fn our_own_fields_have_descriptions() {
        for crd in all().map(|workload| workload.crd()) {
            let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
            for (name, field) in ["spec", "status"]
                .iter()
                .flat_map(|part| root[part]["properties"].as_object().into_iter().flatten())
            {
                assert!(field["description"].is_string(), "{name}");
            }
        }
    }
}
