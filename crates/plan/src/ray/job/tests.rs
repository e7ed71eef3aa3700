//! The state machine, with Kubernetes and Ray as data.

mod cleanup;
mod deadlines;
mod head_loss;
mod lifecycle;
mod script;
mod submitter;
mod world;
