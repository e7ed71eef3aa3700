//! `heliostat explain`

use anyhow::anyhow;
use diagnose::preflight::nearest;
use diagnose::{Page, pages};

use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// A code from a finding or from status.diagnosis [default: list them]
    code: Option<String>,
    /// Print every page, as one Markdown document
    #[arg(long, conflicts_with = "code")]
    all: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let pages = pages();
    let Some(code) = args.code else {
        let line = |page: &Page| format!("{:24}{}\n", page.code, page.title);
        return print(&if args.all { manual(&pages) } else { pages.iter().map(line).collect() });
    };
    let page = pages.iter().find(|page| page.code.as_str() == code).ok_or_else(|| {
        let guess = nearest(&code, pages.iter().map(|page| page.code.as_str()))
            .map(|near| format!(" Did you mean {near}?"));
        anyhow!(
            "there is no code {code:?}.{} `heliostat explain` lists them",
            guess.unwrap_or_default()
        )
    })?;
    print(&format!("{}: {}\n\n{}\n", page.code, page.title, page.text))
}

fn manual(pages: &[Page]) -> String {
    let row = |Page { code, title, .. }: &Page| format!("| [`{code}`](#{code}) | {title} |\n");
    let section =
        |Page { code, title, text }: &Page| format!("\n## {code}\n\n**{title}.**\n\n{text}\n");
    let (rows, sections): (String, String) =
        pages.iter().map(|page| (row(page), section(page))).unzip();
    format!(
        "# Diagnoses\n\n`heliostat explain CODE` prints the same text.\n\n| Code | Means |\n|---|---|\n{rows}{sections}"
    )
}
