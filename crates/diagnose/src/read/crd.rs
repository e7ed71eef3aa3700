//! The versions of a CustomResourceDefinition, and the field names in their schemas.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::api::Object;

pub type Crd<'a> = Object<'a, CrdSpec<'a>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CrdSpec<'a> {
    #[serde(borrow)]
    pub versions: Vec<Version<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Version<'a> {
    pub name: &'a str,
    pub served: bool,
    pub schema: Validation<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Validation<'a> {
    #[serde(borrow, rename = "openAPIV3Schema")]
    pub root: Schema<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Schema<'a> {
    #[serde(borrow)]
    pub properties: Option<BTreeMap<&'a str, Schema<'a>>>,
    pub items: Option<Box<Schema<'a>>>,
}

impl<'a> Schema<'a> {
    pub fn property(&self, name: &str) -> Option<&Schema<'a>> {
        self.properties.as_ref()?.get(name)
    }

    /// The fields of this object or, for an array, of its items.
    pub fn fields(&self) -> Option<&BTreeMap<&'a str, Schema<'a>>> {
        self.items.as_deref().unwrap_or(self).properties.as_ref()
    }
}
