use model::diagnosis::{Code, Severity};

use crate::read::crashes::Crash;

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("version-mismatch"),
    title: "The head and workers run different versions of Ray or Python",
    text: "\
A worker can join a Ray cluster only if its Ray and Python versions match the head's, including
the patch version. Build the images of all groups from the same base image.

This is an error if a worker has crashed with a version mismatch. It is a warning if the only
evidence is that the tags of the `rayproject/` images differ.",
};

const FIX: &str = "Give the head and all workers images with the same Ray and Python.";

fn check(ctx: &Context) -> Vec<Finding> {
    ctx.crashes().iter().filter_map(|crash| reported(ctx, crash)).chain(in_tags(ctx)).collect()
}

fn reported(ctx: &Context, crash: &Crash) -> Option<Finding> {
    let (_, report) = crash.output.rsplit_once("Version mismatch: ")?;
    let is_version = |line: &&str| {
        let number = line.strip_prefix("Ray: ").or(line.strip_prefix("Python: "));
        number.is_some_and(|it| {
            it.starts_with(char::is_numeric) && it.len() < 32 && !it.contains(' ')
        })
    };
    let versions: Vec<_> = report.lines().map(str::trim).filter(is_version).collect();
    let summary = match versions[..] {
        [head_ray, head_python, ray, python, ..] => {
            format!(
                "the head has {head_ray}, {head_python}, but {} has {ray}, {python}",
                crash.describe()
            )
        }
        _ => format!("{} has another Ray or Python than the head", crash.describe()),
    };
    Some(crash.finding(ctx, PAGE, summary.replace(": ", " "), FIX))
}

fn in_tags(ctx: &Context) -> Option<Finding> {
    let ray = ctx.ray.cluster?;
    let head = &ray.spec.head().container().image;
    let (path, worker) = ray.spec.nodes(ray.path).find(|(_, node)| {
        let (Some(head), Some(worker)) = (versions(head), versions(&node.container().image)) else {
            return false;
        };
        head.0 != worker.0 || head.1.zip(worker.1).is_some_and(|(head, worker)| head != worker)
    })?;
    let summary = format!(
        "the head runs {head}, but group {} runs {}",
        worker.group,
        worker.container().image
    );
    Some(
        ctx.finding(PAGE, Severity::Warning, summary, FIX)
            .at(path + ".template.spec.containers[0].image"),
    )
}

/// The Ray version and, if present, the Python version in a tag such as `2.55.1.abc123-py311-gpu`.
fn versions(image: &str) -> Option<(Vec<&str>, Option<&str>)> {
    let mut parts = image.split_once("rayproject/")?.1.split_once(':')?.1.split(['-', '@']);
    let release: Vec<_> = parts.next()?.split('.').take(3).collect();
    let is_release =
        release.len() == 3 && release.iter().all(|number| number.parse::<u32>().is_ok());
    is_release.then(|| (release, parts.find(|part| part.starts_with("py"))))
}
