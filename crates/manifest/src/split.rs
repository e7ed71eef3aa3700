//! Splits a file into objects. Like kubectl, it splits at `---` before parsing, so a broken
//! document does not affect the others.

use std::ops::Range;
use std::rc::Rc;

use serde::de::IgnoredAny;

use crate::limits::FLAWS;
use crate::source::Source;
use crate::tree::{self, Used};
use crate::{Effect, Excerpt, Input, ParseError, document};

/// Adds what the file called `name` holds to `input`.
pub fn parse(name: &str, bytes: &[u8], input: &mut Input) {
    let source = Rc::new(Source::decode(name, bytes));
    let (mut used, flaws_before) = (Used::default(), input.errors.len());
    let parts = sections(&source.text).flat_map(|(section, bad_separator)| {
        json_values(&source.text, section).map(Ok).chain(bad_separator.map(Err))
    });
    for part in parts {
        let range = part.as_ref().map_or_else(|error| error.at.clone(), Range::clone);
        let errors = part
            .and_then(|_| read_part(&source, &range, &mut used, input))
            .unwrap_or_else(|error| vec![error]);
        for error in errors {
            let is_one_too_many = input.errors.len() - flaws_before >= FLAWS;
            let problem = format!("the file has over {FLAWS} errors");
            let error = if is_one_too_many {
                ParseError::new(Effect::Unread, error.at, problem, "Mend those.")
            } else {
                error
            };
            let (excerpt, effect) =
                (Excerpt::of_unparsed(&source, &error.at, &range), error.effect);
            input.errors.push((error, excerpt));
            if effect == Effect::Unread {
                return;
            }
        }
    }
}

fn read_part(
    source: &Rc<Source>,
    range: &Range<usize>,
    used: &mut Used,
    input: &mut Input,
) -> Result<Vec<ParseError>, ParseError> {
    let text = &source.text[range.clone()];
    if let Some((at, found)) =
        text.char_indices().find(|(_, c)| c.is_ascii_control() && !"\t\n\r".contains(*c))
    {
        let fix = if found == '\0' { "Save the file as UTF-8." } else { "Remove it." };
        let at = range.start + at;
        return Err(ParseError::refused(
            at..at,
            format!("U+{:04X} is a control character", u32::from(found)),
            fix,
        ));
    }
    let Some(mut tree) = tree::parse(text, range.start, used)? else { return Ok(Vec::new()) };
    for object in document::objects(source, tree.root, tree.secrets.into()) {
        match object {
            Ok(document) => input.documents.push(document),
            Err(error) => tree.errors.push(error),
        }
    }
    Ok(tree.errors)
}

/// The text before each separator, and what is wrong with that separator.
fn sections(text: &str) -> impl Iterator<Item = (Range<usize>, Option<ParseError>)> {
    let separators = text
        .match_indices("---")
        .map(|(at, _)| at)
        .filter(|&at| at == 0 || text[..at].ends_with('\n'));
    let mut start = 0;
    separators.chain([text.len()]).map(move |at| {
        let line = text[at..].split_inclusive('\n').next().unwrap_or_default();
        let section = std::mem::replace(&mut start, at + line.len())..at;
        let after = line.get(3..).unwrap_or_default().trim();
        let error = (!after.is_empty() && !after.starts_with('#')).then(|| {
            ParseError::refused(
                at..start,
                "only a comment may follow `---`",
                "Put `---` on a line of its own.",
            )
        });
        (section, error)
    })
}

/// JSON objects may follow each other with no separator. Anything else is one YAML document.
fn json_values(text: &str, section: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = section.start;
    std::iter::from_fn(move || {
        let rest = Some(&text[start..section.end]).filter(|rest| !rest.trim_start().is_empty())?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let is_object = rest.trim_start().starts_with('{') && matches!(values.next(), Some(Ok(_)));
        let end = if is_object { start + values.byte_offset() } else { section.end };
        Some(std::mem::replace(&mut start, end)..end)
    })
}
