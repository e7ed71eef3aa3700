//! Label selectors of one term: `KEY`, `KEY=VALUE` or `KEY in (A,B)`.

use super::Object;

#[derive(Clone, Default, PartialEq)]
pub struct Selector {
    /// Empty to select everything.
    key: String,
    /// Empty for any.
    values: Vec<String>,
}

impl Selector {
    pub fn parse(term: &str) -> Selector {
        let (key, values) = term.split_once(" in ").or(term.split_once('=')).unwrap_or((term, ""));
        let values = values.split(['(', ',', ')']).filter(|value| !value.is_empty());
        Selector { key: key.to_owned(), values: values.map(str::to_owned).collect() }
    }

    pub fn matches(&self, object: &Object) -> bool {
        let value = || object.json["metadata"]["labels"][&self.key].as_str();
        self.key.is_empty()
            || value()
                .is_some_and(|it| self.values.is_empty() || self.values.iter().any(|v| v == it))
    }
}
