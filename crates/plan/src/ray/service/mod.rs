//! The RayService planner.

#[derive(Clone, Debug, Default)]
pub struct Settings {}
