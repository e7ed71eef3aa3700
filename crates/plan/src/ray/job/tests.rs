//! The state machine, with Kubernetes and Ray as data.

mod cleanup;
mod deadlines;
mod edits;
mod head_loss;
mod job_id;
mod lifecycle;
mod script;
mod submitter;
mod world;
