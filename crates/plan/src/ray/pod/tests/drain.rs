//! The preStop hook that drains a worker.
