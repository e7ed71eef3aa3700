use std::fmt;

use prometheus_client::encoding::DescriptorEncoder;

use crate::cache::Cache;

pub fn encode(_cache: &Cache, _out: &mut DescriptorEncoder) -> fmt::Result {
    Ok(())
}
