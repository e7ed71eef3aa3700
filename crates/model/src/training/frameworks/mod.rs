//! One file for each framework: its roles, its environment and its rule for success.

mod jax;
mod mpi;
mod mxnet;
mod paddle;
mod pytorch;
mod tensorflow;
mod xgboost;

pub use jax::Jax;
pub use mpi::Mpi;
pub use mxnet::MxNet;
pub use paddle::Paddle;
pub use pytorch::PyTorch;
pub use tensorflow::TensorFlow;
pub use xgboost::XGBoost;

use super::{Facts, Framework, MASTER, Rank};
use crate::template::EnvVar;

pub const ALL: [&Facts; 7] = [
    &PyTorch::FACTS,
    &TensorFlow::FACTS,
    &Mpi::FACTS,
    &XGBoost::FACTS,
    &Paddle::FACTS,
    &Jax::FACTS,
    &MxNet::FACTS,
];

fn var(name: &str, value: impl ToString) -> EnvVar {
    EnvVar::new(name, value.to_string())
}

/// Without it, a rank's last words die with it.
fn unbuffered() -> EnvVar {
    var("PYTHONUNBUFFERED", 1)
}

/// A rank's number in a job whose master is 0.
fn number_after_master(rank: Rank) -> i32 {
    if rank.role.name == MASTER { 0 } else { rank.index + 1 }
}

/// A rank as JSON. This and what holds it are spelt out, since scripts cut them up by position.
fn task(rank: Rank) -> String {
    format!(r#"{{"type":"{}","index":{}}}"#, rank.role.label, rank.index)
}
