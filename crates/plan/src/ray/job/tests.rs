//! Tests of the RayJob state machine against a fake Kubernetes and Ray.

mod cleanup;
mod deadlines;
mod edits;
mod head_loss;
mod job_id;
mod lifecycle;
mod script;
mod submitter;
mod world;
