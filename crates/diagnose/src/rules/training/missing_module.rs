use model::diagnosis::Code;

use crate::context::Context;
use crate::read::errors::Fault;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("missing-module"),
    title: "A rank cannot import a Python module",
    text: "\
The rank that failed first ended with `ModuleNotFoundError`. The summary names the module. If the
module is installed, the container may start another Python than the one that has the module.",
};

const FIX: &str = "Install the module in the image. If it is your own code, set workingDir or \
                   PYTHONPATH to the folder that holds it.";

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(crash) = ctx.first_rank_with(&[Fault::MissingModule]) else { return Vec::new() };
    // Users who may not read the log see this, so only a plain name is taken from it.
    let is_name = |name: &&str| {
        name.len() < 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    };
    let name = crate::read::between(crash.error.line(), "No module named '", "'").filter(is_name);
    let what = name.map_or("lacks a Python module".to_owned(), |name| {
        format!("lacks the Python module {name}")
    });
    vec![crash.explained(ctx, PAGE, &what, FIX)]
}
