//! Reads the cluster's nodes for a command.

use client::{Api, ApiError, ListQuery};
use model::kind::Kind;
use model::nodes::Nodes;
use model::view::{NODE_FIELDS, Node};
use serde::Deserialize;
use serde_json::Value;
use text::projection::project;

/// Every node, with only the fields that the rules read.
pub async fn list(api: &Api) -> Result<Vec<Value>, ApiError> {
    let keep = NODE_FIELDS.map(str::to_owned);
    let read = |json: &str| Ok(Some(project(serde_json::from_str(json)?, &keep)));
    Ok(api.list(&ListQuery::new(Kind::NODE, None, ""), read).await?.0)
}

pub fn decode(listed: &[Value]) -> Nodes {
    listed.iter().filter_map(|json| Node::deserialize(json).ok()).collect()
}
