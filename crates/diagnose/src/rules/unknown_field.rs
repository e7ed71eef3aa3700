//! Only manifests are checked, because the API server prunes unknown fields before the operator
//! sees them.

use std::collections::VecDeque;

use model::diagnosis::Code;
use serde_json::Value;

use crate::Page;

pub const PAGE: Page = Page {
    code: Code::new("unknown-field"),
    title: "A field is misspelt or misplaced",
    text: "\
The schema has no such field at this path. `kubectl apply` rejects the object. With clients that
validate less strictly, such as Helm, the API server prunes the field and the workload runs
without it. The fix suggests a field with a similar name, or the path where this field belongs. A
misplaced field is usually an indentation mistake.

An unknown `heliostat.dev/` annotation is a warning: it is stored, but has no effect.",
};

/// How many levels up and down to search for the correct place of a misplaced field.
const MAX_MOVE_DEPTH: usize = 4;

/// An object that encloses the unknown field: its path and its schema.
pub type Level<'a> = (String, &'a Value);

/// The name that is most similar to `written`, if it is close enough to be the intended one.
pub fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let with_distance = |name: &'a str| Some((edit_distance(written, name)?, name));
    names.into_iter().filter_map(with_distance).min().map(|(_, name)| name)
}

/// The edit distance, if the names are similar. Case and separators are ignored, so `ray_version`
/// equals `rayVersion`.
fn edit_distance(written: &str, name: &str) -> Option<usize> {
    let plain = |text: &str| {
        text.chars().take(100).filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
    };
    let (written, name) = (plain(written), plain(name));
    let count = strsim::osa_distance(&written, &name);
    let is_part =
        written.len().min(name.len()) >= 4 && (name.contains(&written) || written.contains(&name));
    (count <= name.len().div_ceil(3) || is_part).then_some(count)
}

/// The path of the intended field, if there is a guess, and the fix. `levels` is ordered from
/// outermost to innermost.
pub fn advice(written: &str, levels: &[Level]) -> (Option<String>, String) {
    let Some((path, schema)) = levels.last() else { return (None, "Remove it.".to_owned()) };
    if matches!(written, "apiVersion" | "kind") && path.ends_with("emplate") {
        return (None, "Remove it: a template has only metadata and spec.".to_owned());
    }
    let names = || fields(schema).map(|(name, _)| name.as_str());
    let similar = nearest(written, names());
    let is_typo =
        similar.and_then(|name| edit_distance(written, name)).is_some_and(|count| count <= 1);
    match (similar, correct_path(written, levels).filter(|_| !is_typo)) {
        (_, Some(correct_path)) => (
            Some(correct_path.clone()),
            format!("Move it to {correct_path}; check its indentation."),
        ),
        (Some(name), None) => (Some(join(path, name)), format!("Did you mean `{name}`?")),
        (None, None) => {
            let names = names().collect::<Vec<_>>().join(", ");
            (None, format!("Remove it. The fields here are: {names}."))
        }
    }
}

/// The closest place where a field of this name exists.
fn correct_path(name: &str, levels: &[Level]) -> Option<String> {
    let outwards = levels.iter().rev().take(MAX_MOVE_DEPTH + 1).enumerate();
    outwards
        .filter_map(|(up, level)| search_below(name, level, up))
        .min_by_key(|(steps, _)| *steps)
        .map(|(_, path)| path)
}

fn search_below(name: &str, level: &Level, steps_so_far: usize) -> Option<(usize, String)> {
    let mut queue = VecDeque::from([(steps_so_far, level.clone())]);
    while let Some((steps, (path, schema))) = queue.pop_front() {
        if schema["properties"].get(name).is_some() {
            return Some((steps, join(&path, name)));
        }
        for (field, inner) in
            fields(schema).filter(|(field, _)| *field != "status" && steps < MAX_MOVE_DEPTH)
        {
            let path = join(&path, field);
            queue.push_back((
                steps + 1,
                inner.get("items").map_or((path.clone(), inner), |item| (path + "[]", item)),
            ));
        }
    }
    None
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// Appends a key to a field path. A key with special characters is quoted in brackets.
pub fn join(path: &str, key: &str) -> String {
    let is_word =
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match path {
        _ if !is_word => format!("{path}[{key:?}]"),
        "" => key.to_owned(),
        _ => format!("{path}.{key}"),
    }
}
