//! Writes a job's manifest. Nothing here does I/O.

mod attach;
mod generate;
mod pod;
mod rerun;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use generate::kind_of;
use model::annotations::SUBMITTED_BY;
use model::meta::KUEUE_LABEL;
use model::names;
pub use rerun::{code_of, copy};
use serde_json::{Value, json};

use crate::code::Code;
use crate::facts::Facts;
use crate::options::Options;

/// Leaves room for the endings of the children's names.
const STEM_LENGTH: usize = 24;

/// All that a job is made from.
pub struct Request<'a> {
    pub options: &'a Options,
    pub facts: &'a Facts,
    pub code: &'a Code,
    /// The requirements file, from the folder's root.
    pub pip: Option<&'a Path>,
}

impl Request<'_> {
    /// A job that runs `command`.
    pub fn generate(&self, command: &[String], name: &str) -> anyhow::Result<Value> {
        self.adapt(generate::job(self, command)?, name)
    }

    /// A user's own job, with the folder.
    pub fn adapt(&self, mut job: Value, name: &str) -> anyhow::Result<Value> {
        attach::attach(self, &mut job)?;
        if let Some(queue) = &self.options.queue {
            job["metadata"]["labels"][KUEUE_LABEL] = json!(queue);
        }
        Ok(signed(job, name, self.facts))
    }
}

fn signed(mut job: Value, name: &str, facts: &Facts) -> Value {
    let metadata = &mut job["metadata"];
    (metadata["name"], metadata["namespace"]) = (json!(name), json!(facts.namespace));
    metadata.as_object_mut().map(|fields| fields.remove("generateName"));
    if let Some(user) = &facts.user {
        metadata["annotations"][SUBMITTED_BY] = json!(user);
    }
    job
}

/// A new name that starts like `stem`.
pub fn fresh_name(stem: &str) -> String {
    let stem = stem.to_lowercase();
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = Vec::from_iter(words).join("-");
    let stem = stem.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let stem =
        Some(stem[..stem.len().min(STEM_LENGTH)].trim_end_matches('-')).filter(|it| !it.is_empty());
    format!("{}-{}", stem.unwrap_or("job"), names::suffix(&[&fastrand::u64(..).to_string()]))
}

/// What a command is called: by its script or module, or else by its program.
pub fn stem_of(command: &[String]) -> &str {
    let script =
        command.iter().find_map(|word| word.strip_suffix(".py").or(word.strip_suffix(".sh")));
    let module = command.iter().skip_while(|word| *word != "-m").nth(1);
    let path = script.or(module.or(command.first()).map(String::as_str)).unwrap_or_default();
    path.rsplit('/').next().unwrap_or(path)
}
