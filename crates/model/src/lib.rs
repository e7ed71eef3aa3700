//! The kinds that Heliostat serves and the objects it makes from them. No I/O and no clock.

pub mod annotations;
pub mod code;
pub mod condition;
pub mod crd;
pub mod diagnosis;
pub mod disruption;
pub mod index_set;
pub mod interned;
pub mod jobset;
pub mod kind;
pub mod managers;
pub mod meta;
pub mod names;
pub mod nodes;
pub mod object;
pub mod quantity;
pub mod ray;
pub mod refusal;
pub mod restarts;
pub mod run;
pub mod shared_map;
pub mod stacks;
pub mod stall;
pub mod template;
pub mod time;
pub mod trainer;
pub mod training;
pub mod view;
pub mod workload;

/// Labels, annotations and the like. Sorted, so that digests and manifests are deterministic.
pub type StringMap = std::collections::BTreeMap<String, String>;

/// Builds a [`StringMap`] from borrowed pairs.
pub fn string_map<const N: usize>(pairs: [(&str, &str); N]) -> StringMap {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// For `skip_serializing_if`, where Kubernetes omits zero values.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
