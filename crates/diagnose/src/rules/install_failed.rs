use model::code::INSTALL_FAILED;
use model::diagnosis::Code;

use crate::context::Context;
use crate::read::crashes::Crash;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("install-failed"),
    title: "pip cannot install the job's requirements",
    text: "\
The job was started with `heliostat run --pip`, and `pip install` failed in one of its pods. The
summary names a package that pip could not find, and says if pip could not reach its index.

Each pod installs for itself, so pods need a way to the package index. `--env PIP_INDEX_URL=...`
chooses another index. The image needs pip and Python's `venv` module.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let failed = ctx.crashes().iter().filter(|crash| crash.end.message == INSTALL_FAILED);
    failed.map(|crash| explain(ctx, crash)).collect()
}

fn explain(ctx: &Context, crash: &Crash) -> Finding {
    // Users who may not read the log see this, so only a plain name is taken from it.
    let wanted = crash.log.split("No matching distribution found for ").nth(1);
    let name = wanted
        .and_then(|it| it.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next());
    let what = name.filter(|name| (1..64).contains(&name.len())).unwrap_or("the requirements");
    let (why, advice) = match crash.log.contains("after connection broken by") {
        true => (
            ": pip cannot reach its index",
            "Set PIP_INDEX_URL with --env, or put the packages in the image.",
        ),
        false => ("", "Correct the requirements, and run the job again."),
    };
    crash.explained(ctx, PAGE, &format!("cannot install {what}{why}"), advice)
}
