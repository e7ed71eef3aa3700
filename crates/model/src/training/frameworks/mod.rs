//! One file for each framework: its roles, its environment and its rule for success.

mod jax;
mod mpi;
mod mpi_v2;
mod mxnet;
mod paddle;
mod pytorch;
mod tensorflow;
mod xgboost;

pub use jax::Jax;
pub use mpi::Mpi;
pub use mpi_v2::MpiV2;
pub use mxnet::MxNet;
pub use paddle::Paddle;
pub use pytorch::PyTorch;
pub use tensorflow::TensorFlow;
pub use xgboost::XGBoost;

use super::{Facts, Framework, MASTER, Rank};
use crate::template::EnvVar;

pub const ALL: [&Facts; 8] = [
    &PyTorch::FACTS,
    &TensorFlow::FACTS,
    &Mpi::FACTS,
    &MpiV2::FACTS,
    &XGBoost::FACTS,
    &Paddle::FACTS,
    &Jax::FACTS,
    &MxNet::FACTS,
];

fn var(name: &str, value: impl ToString) -> EnvVar {
    EnvVar::new(name, value.to_string())
}

/// Without this variable, a rank that crashes loses its last output.
fn unbuffered() -> EnvVar {
    var("PYTHONUNBUFFERED", 1)
}

/// The global rank in a job where the master is rank 0.
fn number_after_master(rank: Rank) -> i32 {
    if rank.role.name == MASTER { 0 } else { rank.index + 1 }
}

/// The `task` object of `TF_CONFIG` and `MX_CONFIG`. Both are formatted by hand, since users'
/// scripts depend on the order of the keys.
fn task(rank: Rank) -> String {
    format!(r#"{{"type":"{}","index":{}}}"#, rank.role.label, rank.index)
}
