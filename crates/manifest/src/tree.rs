//! One YAML document as a tree that knows its positions. An alias shares its anchor's nodes.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Marker, ParseResult, Parser, ScalarStyle, ScanError, Tag,
};
use text::credentials::is_credential_name;

use crate::limits::{ALIASED_MIB, FLAWS, MIB, NESTING, VALUES};
use crate::{Effect, ParseError, scalar};

/// About what a value costs in memory, besides its text.
const NODE_BYTES: usize = 16;

pub struct Node {
    pub at: Range<usize>,
    pub content: Content,
    /// Size and height once aliases are expanded.
    bytes: usize,
    height: usize,
}

pub enum Content {
    Scalar(Value),
    List(Vec<Rc<Node>>),
    Map(BTreeMap<String, Entry>),
}

#[derive(Clone)]
pub struct Entry {
    pub key_at: Range<usize>,
    pub value: Rc<Node>,
    is_merged: bool,
}

/// What a file has used of its limits.
#[derive(Default)]
pub struct Used {
    values: usize,
    aliased_bytes: usize,
}

pub struct Tree {
    pub root: Rc<Node>,
    /// The byte ranges of the values of credential-like keys, in order.
    pub secrets: Vec<Range<usize>>,
    /// Text that kubectl would drop.
    pub errors: Vec<ParseError>,
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Rc<Node>> {
        if let Content::Map(entries) = &self.content {
            entries.get(key).map(|entry| &entry.value)
        } else {
            None
        }
    }

    /// Empty unless the field is a string.
    pub fn text(&self, key: &str) -> &str {
        if let Some(Content::Scalar(Value::String(text))) = self.get(key).map(|it| &it.content) {
            text
        } else {
            ""
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Content::Map(entries) => {
                entries.iter().map(|(key, entry)| (key.clone(), entry.value.to_json())).collect()
            }
        }
    }
}

/// `text` starts at `base` in its file. `None` if it holds only comments.
pub fn parse(text: &str, base: usize, used: &mut Used) -> Result<Option<Tree>, ParseError> {
    let (anchors, secrets, errors) = Default::default();
    let mut builder =
        Builder { parser: Parser::new_from_str(text), text, base, used, anchors, secrets, errors };
    let Some(root) = builder.node(0)? else { return Ok(None) };
    // Only `...` can put a second document here.
    if let Some((_, at)) = builder.next()? {
        let fix = "Separate documents with `---` on a line of its own.";
        builder.errors.push(ParseError::new(
            Effect::Dropped,
            at,
            "kubectl ignores this, up to the next `---`",
            fix,
        ));
    }
    builder.secrets.sort_by_key(|secret| secret.start);
    builder.secrets.dedup();
    Ok(Some(Tree { root, secrets: builder.secrets, errors: builder.errors }))
}

struct Builder<'a, Events> {
    parser: Events,
    text: &'a str,
    base: usize,
    used: &'a mut Used,
    anchors: HashMap<usize, Rc<Node>>,
    secrets: Vec<Range<usize>>,
    errors: Vec<ParseError>,
}

impl<'a, Events: Iterator<Item = ParseResult<'a>>> Builder<'a, Events> {
    /// The next event that starts a node or ends a collection.
    fn next(&mut self) -> Result<Option<(Event<'a>, Range<usize>)>, ParseError> {
        while let Some(next) = self.parser.next() {
            let (event, span) = next.map_err(|error| self.syntax_error(&error))?;
            if event.is_node()
                || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })
            {
                return Ok(Some((event, self.offset(&span.start)..self.offset(&span.end))));
            }
        }
        Ok(None)
    }

    /// `None` at the end of a collection.
    fn node(&mut self, depth: usize) -> Result<Option<Rc<Node>>, ParseError> {
        let Some((event, at)) = self.next()?.filter(|(event, _)| event.is_node()) else {
            return Ok(None);
        };
        self.used.values += 1;
        if self.used.values > VALUES {
            return Err(ParseError::new(
                Effect::Unread,
                at,
                format!("the file has over {VALUES} values"),
                "Split it.",
            ));
        }
        if depth > NESTING {
            return Err(too_deep(at));
        }
        let content = match &event {
            Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, at, depth).map(Some),
            Event::Scalar { value, style, tag, .. } => {
                Content::Scalar(resolve(value, *style, tag.as_deref(), &at)?)
            }
            Event::SequenceStart { .. } => Content::List(
                std::iter::from_fn(|| self.node(depth + 1).transpose())
                    .collect::<Result<_, _>>()?,
            ),
            _ => Content::Map(self.entries(depth + 1)?),
        };
        let (bytes, height) = match &content {
            Content::Scalar(value) => (value.as_str().map_or(0, str::len), 0),
            Content::List(items) => extent(items.iter().map(|item| (0, item))),
            Content::Map(entries) => {
                extent(entries.iter().map(|(key, entry)| (key.len(), &entry.value)))
            }
        };
        let node = Rc::new(Node { at, content, bytes: bytes + NODE_BYTES, height });
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, node.clone());
        }
        Ok(Some(node))
    }

    fn alias(&mut self, id: usize, at: Range<usize>, depth: usize) -> Result<Rc<Node>, ParseError> {
        let Some(node) = self.anchors.get(&id) else {
            return Err(ParseError::refused(
                at,
                "this alias stands inside its own anchor",
                "Write the value out.",
            ));
        };
        self.used.aliased_bytes += node.bytes;
        if self.used.aliased_bytes > ALIASED_MIB * MIB {
            let problem = format!("aliases expand to over {ALIASED_MIB} MiB");
            return Err(ParseError::new(
                Effect::Unread,
                at,
                problem,
                "Use fewer aliases of aliases, or split the file.",
            ));
        }
        if depth + node.height > NESTING { Err(too_deep(at)) } else { Ok(node.clone()) }
    }

    /// Reads a mapping. As in kubectl, the last duplicate key wins, and a `<<` merge overrides the
    /// keys above it.
    fn entries(&mut self, depth: usize) -> Result<BTreeMap<String, Entry>, ParseError> {
        let mut entries = BTreeMap::<String, Entry>::new();
        while let Some(key) = self.node(depth)? {
            let name = key_text(&key)?;
            let Some(value) = self.node(depth)? else { break };
            let is_merge = name == "<<" && self.text[key.at.start - self.base..].starts_with('<');
            let entry = Entry { key_at: key.at.clone(), value, is_merged: false };
            for (name, entry) in if is_merge { merged(&entry)? } else { vec![(name, entry)] } {
                let lost =
                    entries.get(&name).filter(|lost| !lost.is_merged && self.errors.len() < FLAWS);
                if let Some(lost) = lost {
                    let (by, fix) = match is_merge {
                        true => ("the `<<` below it", "Put `<<` first in the mapping."),
                        false => ("a second one below it", "Keep one of the two."),
                    };
                    let problem = format!("`{name}` is replaced by {by}");
                    self.errors.push(ParseError::new(
                        Effect::Dropped,
                        lost.key_at.clone(),
                        problem,
                        fix,
                    ));
                }
                entries.insert(name, entry);
            }
        }
        self.note_secrets(&entries);
        Ok(entries)
    }

    /// Marks every scalar sibling of a credential-like `name` as secret, so that a misspelt `value`
    /// is hidden too.
    fn note_secrets(&mut self, entries: &BTreeMap<String, Entry>) {
        let name = entries.get("name").map(|name| &name.value.content);
        if matches!(name, Some(Content::Scalar(Value::String(name))) if is_credential_name(name)) {
            let others =
                entries.iter().filter(|(key, _)| *key != "name").map(|(_, entry)| &entry.value);
            self.secrets.extend(others.filter(|it| it.height == 0).map(|it| it.at.clone()));
        }
        // As in `redisPassword: {value: …}`.
        for (_, entry) in entries.iter().filter(|(key, _)| is_credential_name(key)) {
            if let Content::Map(inner) = &entry.value.content {
                self.secrets.extend(inner.get("value").map(|it| it.value.at.clone()));
            }
        }
    }

    fn offset(&self, marker: &Marker) -> usize {
        let by_characters =
            || self.text.char_indices().nth(marker.index()).map_or(self.text.len(), |(at, _)| at);
        self.base
            + self.text.floor_char_boundary(marker.byte_offset().unwrap_or_else(by_characters))
    }

    fn syntax_error(&self, error: &ScanError) -> ParseError {
        // Clamp the position, or an error at the very end would point at the next document.
        let start = self.offset(error.marker()).min(self.base + self.text.trim_end().len());
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
            return too_deep(start..start);
        }
        let fix = if self.text.contains("{{") { TEMPLATE_FIX } else { SYNTAX_FIX };
        ParseError::refused(start..start, error.info(), fix)
    }
}

const SYNTAX_FIX: &str =
    "Check the indentation, quotes and brackets here and just above. Indent with spaces.";
const TEMPLATE_FIX: &str = "If this is a template, render it first, as in `helm template CHART | heliostat check -f -`. If not, check the \
     indentation, quotes and brackets here.";

fn too_deep(at: Range<usize>) -> ParseError {
    ParseError::new(
        Effect::Unread,
        at,
        format!("values nest more than {NESTING} deep"),
        "Flatten the document.",
    )
}

/// The bytes and height of a collection, from its keys' lengths and its values.
fn extent<'a>(children: impl Iterator<Item = (usize, &'a Rc<Node>)>) -> (usize, usize) {
    children.fold((0, 0), |(bytes, height), (key, node)| {
        (bytes + key + node.bytes, height.max(node.height + 1))
    })
}

fn resolve(
    text: &str,
    style: ScalarStyle,
    tag: Option<&Tag>,
    at: &Range<usize>,
) -> Result<Value, ParseError> {
    let is_typed = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => matches!(style, ScalarStyle::Plain { .. }),
    };
    let value = if is_typed { scalar::plain(text) } else { Some(text.into()) };
    value.ok_or_else(|| {
        ParseError::refused(
            at.clone(),
            format!("{text} is a number that JSON lacks"),
            "Put it in quotes.",
        )
    })
}

fn key_text(key: &Node) -> Result<String, ParseError> {
    match &key.content {
        Content::Scalar(Value::String(text)) => Ok(text.clone()),
        Content::Scalar(Value::Null) => {
            Err(ParseError::refused(key.at.clone(), "a key is null", "Put it in quotes."))
        }
        Content::Scalar(other) => Ok(other.to_string()),
        _ => Err(ParseError::refused(key.at.clone(), "a key is a mapping or a list", TEMPLATE_FIX)),
    }
}

/// The entries that a `<<` merges. The first mapping of a list wins, so its entries come last.
fn merged(merge: &Entry) -> Result<Vec<(String, Entry)>, ParseError> {
    let sources = if let Content::List(items) = &merge.value.content {
        items
    } else {
        std::slice::from_ref(&merge.value)
    };
    let mut all = Vec::new();
    for source in sources.iter().rev() {
        let Content::Map(entries) = &source.content else {
            return Err(ParseError::refused(
                merge.key_at.clone(),
                "`<<` merges only mappings",
                "Give it a mapping's alias.",
            ));
        };
        all.extend(
            entries
                .iter()
                .map(|(key, entry)| (key.clone(), Entry { is_merged: true, ..entry.clone() })),
        );
    }
    Ok(all)
}
