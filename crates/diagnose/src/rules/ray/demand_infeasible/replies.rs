//! The fields that this rule reads from the replies of Ray's dashboard.

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reply<T: Default> {
    pub data: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerStatus<'a> {
    /// The text that `ray status` prints.
    pub cluster_status: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeListing<'a> {
    #[serde(borrow)]
    pub result: NodePage<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodePage<'a> {
    /// The number of nodes in the cluster, which may be more than the page holds.
    pub total: i64,
    #[serde(borrow, rename = "result")]
    pub nodes: Vec<RayNode<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RayNode<'a> {
    pub state: &'a str,
    /// Amounts by resource name. Findings quote this JSON.
    pub resources_total: Value,
}
