//! One file for each kind of fault.

mod child_rejected;
mod from_cluster;
mod invalid_spec;
mod missing_reference;
mod port_conflict;
mod ray_unreachable;
mod unsupported_field;
mod unwatchable;

use crate::{Evidence, Finding};

/// Causes stand before their effects.
pub const ALL: &[fn(&Evidence) -> Vec<Finding>] = &[
    invalid_spec::check,
    unwatchable::check,
    unsupported_field::check,
    missing_reference::check,
    child_rejected::check,
    port_conflict::check,
    from_cluster::check,
    ray_unreachable::check,
];
