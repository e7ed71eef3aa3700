//! The rules that only training jobs have.

pub mod evidence;

use super::Rule;

/// Explanations of a crash that are more exact than those that all kinds share.
pub const EXACT: &[Rule] = &[];

/// Findings that give way to every other of their severity.
pub const GENERAL: &[Rule] = &[];
