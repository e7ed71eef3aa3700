//! One module for each kind of workload, and the list of all kinds.

#[cfg(test)]
mod example;
mod jobset;
mod ray;
mod trainer;
mod training;

use model::training::frameworks::{Jax, Mpi, MpiV2, MxNet, Paddle, PyTorch, TensorFlow, XGBoost};

use self::training::Training;
use crate::Workload;

/// A workload comes after the workloads that it creates. The command line shows kinds in this
/// order.
pub const ALL: &[&dyn Workload] = &[
    &ray::Cluster,
    &ray::Job,
    &ray::Service,
    &ray::CronJob,
    &Training::<PyTorch>::NEW,
    &Training::<TensorFlow>::NEW,
    &Training::<XGBoost>::NEW,
    &Training::<Paddle>::NEW,
    &Training::<Jax>::NEW,
    &Training::<MxNet>::NEW,
    &Training::<Mpi>::NEW,
    &Training::<MpiV2>::NEW,
    &jobset::Set,
    &trainer::Runtime::<true>,
    &trainer::Runtime::<false>,
    &trainer::Job,
    #[cfg(test)]
    &example::Greeting,
];
