//! What should happen next to a workload. Planners are pure: no I/O, and time is an argument.

pub mod advice;
mod child;
mod context;
pub mod gang;
pub mod jobset;
mod nodes;
mod plan;
pub mod ray;
pub mod shell;
mod ssh;
pub mod trainer;
pub mod training;

pub use child::{Child, Generated, NewPod, PodBatch, SSH_PRIVATE_KEY, SSH_PUBLIC_KEY};
pub use context::{Context, PodNames, Settings};
pub use plan::{Action, Event, Patch, Plan, Target};

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 64,
        ..Config::default()
    }
}
