//! Planners for the `kubeflow.org` kinds.

#[derive(Clone, Debug, Default)]
pub struct Settings {}
