//! Bounds on one file. The API server stores no object above 1.5 MiB, so real use is far below
//! them.

pub const FILE_MIB: usize = 64;
/// Keys, scalars, lists and mappings, as written.
pub const VALUES: usize = 4_000_000;
pub const NESTING: usize = 100;
/// What aliases add to the file when they are expanded.
pub const ALIASED_MIB: usize = 16;
/// The errors reported before the rest of the file is skipped.
pub const FLAWS: usize = 100;

pub(crate) const MIB: usize = 1 << 20;
