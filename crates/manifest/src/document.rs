//! One Kubernetes object in a file.

use std::ops::Range;
use std::rc::Rc;

use serde_json::Value;

use crate::source::Source;
use crate::tree::{Content, Node};
use crate::{Excerpt, ParseError};

pub struct Document {
    pub api_version: String,
    pub kind: String,
    root: Rc<Node>,
    source: Rc<Source>,
    secrets: Rc<[Range<usize>]>,
}

/// The object at `root`, or its items if it is a list.
pub(crate) fn objects(
    source: &Rc<Source>,
    root: Rc<Node>,
    secrets: Rc<[Range<usize>]>,
) -> Vec<Result<Document, ParseError>> {
    let object = |node: &Rc<Node>, implied: (&str, &str)| {
        let (api_version, kind) = match (node.text("apiVersion"), node.text("kind")) {
            ("", "") => implied,
            written => written,
        };
        let problem = match &node.content {
            Content::Map(_) if kind.is_empty() => "this object has no `kind`",
            Content::Map(_) if api_version.is_empty() => "this object has no `apiVersion`",
            Content::Map(_) => {
                let (root, source, secrets) = (node.clone(), source.clone(), secrets.clone());
                return Ok(Document {
                    api_version: api_version.into(),
                    kind: kind.into(),
                    root,
                    source,
                    secrets,
                });
            }
            Content::List(_) => {
                return Err(ParseError::refused(node.at.clone(), "this is a bare list", LIST_FIX));
            }
            Content::Scalar(_) => "this is not an object",
        };
        Err(ParseError::refused(
            node.at.clone(),
            problem,
            "A manifest starts with `apiVersion:` and `kind:`.",
        ))
    };
    let listed_kind = root.text("kind").strip_suffix("List");
    match (listed_kind, root.get("items").map(|items| &items.content)) {
        _ if root.is_null() => Vec::new(),
        (Some(kind), Some(Content::List(items))) => {
            items.iter().map(|item| object(item, (root.text("apiVersion"), kind))).collect()
        }
        (Some(_), Some(Content::Scalar(Value::Null))) => Vec::new(),
        _ => vec![object(&root, ("", ""))],
    }
}

const LIST_FIX: &str =
    "Separate the objects with `---`, or make them the `items` of a `kind: List`.";

impl Document {
    /// Empty if the manifest gives none.
    pub fn name(&self) -> &str {
        self.root.get("metadata").map_or("", |metadata| metadata.text("name"))
    }

    /// Empty if the manifest gives none.
    pub fn namespace(&self) -> &str {
        self.root.get("metadata").map_or("", |metadata| metadata.text("namespace"))
    }

    /// What kubectl would send.
    pub fn to_json(&self) -> Value {
        let mut object = self.root.to_json();
        object["apiVersion"] = self.api_version.clone().into();
        object["kind"] = self.kind.clone().into();
        object
    }

    /// An excerpt for a field such as `spec.groups[0].labels["a.b"]`. It marks the value if that is
    /// a scalar, and otherwise the key. For a missing field it marks the nearest ancestor.
    pub fn excerpt(&self, path: &str) -> Excerpt {
        let (key_at, node) = self.find(path);
        let is_on_one_line = || !self.source.text[node.at.clone()].contains('\n');
        let is_shown =
            matches!(node.content, Content::Scalar(_)) && !node.is_null() && is_on_one_line();
        Excerpt::of(&self.source, if is_shown { &node.at } else { key_at }, &self.secrets)
    }

    /// Points at a field's key.
    pub fn excerpt_of_key(&self, path: &str) -> Excerpt {
        Excerpt::of(&self.source, self.find(path).0, &self.secrets)
    }

    fn find(&self, mut path: &str) -> (&Range<usize>, &Node) {
        let mut found = (&self.root.at, &*self.root);
        while let Some((key_at, node, rest)) = step(found.1, path) {
            (found, path) = ((key_at, node), rest);
        }
        found
    }
}

fn step<'n, 'p>(node: &'n Node, path: &'p str) -> Option<(&'n Range<usize>, &'n Node, &'p str)> {
    match &node.content {
        Content::Scalar(_) => None,
        Content::List(items) => {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            let item = items.get(index.parse::<usize>().ok()?)?;
            Some((&item.at, item, rest))
        }
        Content::Map(entries) => {
            let (entry, rest) = if let Some(quoted) = path.strip_prefix("[\"") {
                let (key, rest) = quoted.split_once("\"]")?;
                (entries.get(key)?, rest)
            } else {
                // A key may contain dots, as label keys do, so take the longest key that exists.
                let path = path.strip_prefix('.').unwrap_or(path);
                let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
                ends.rev().find_map(|end| Some((entries.get(&path[..end])?, &path[end..])))?
            };
            Some((&entry.key_at, &entry.value, rest))
        }
    }
}
