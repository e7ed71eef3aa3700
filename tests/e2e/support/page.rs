//! Runs the `sh` blocks of a page of the manual in order. A `text` block is the expected output of
//! the `sh` block before it, where `...` matches any text. A `console` block is not run.

use std::fs;
use std::path::Path;
use std::process::Command;

use heliostat_tests::{Output, Run, checkout};

const PRELUDE: &str = r#"heliostat() { "$HELIOSTAT_BIN" "$@"; }"#;
/// `heliostat logs -f` has no timeout of its own. This is longer than any `kubectl wait` in the
/// tutorial.
const STEP_TIMEOUT: &str = "11m";

struct Step<'a> {
    script: &'a str,
    /// Empty if the page shows no output.
    expected: &'a str,
}

pub fn follow_page(file: &str, folder: &Path, kubeconfig: &Path) {
    let page = fs::read_to_string(checkout().join(file)).unwrap();
    let steps = steps_of(&page);
    assert!(!steps.is_empty(), "{file} has no sh block");
    for Step { script, expected } in steps {
        let Output { code, stdout, stderr } = run_script(script, folder, kubeconfig);
        // `doctor` exits with 1 when it reports an error.
        let expected_code = i32::from(expected.starts_with("error["));
        assert_eq!(code, Some(expected_code), "{script}\n{stdout}{stderr}");
        assert!(
            contains_pattern(&stdout, expected),
            "{script}\nprinted:\n{stdout}\n{file} shows:\n{expected}"
        );
    }
}

fn steps_of(markdown: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for block in markdown.split("```").skip(1).step_by(2) {
        match block.split_once('\n') {
            Some(("sh", script)) => steps.push(Step { script, expected: "" }),
            Some(("text", expected)) => {
                steps.last_mut().expect("a text block follows a sh block").expected = expected
            }
            Some(("console", _)) => {}
            _ => panic!("this block is not sh, text or console: {block}"),
        }
    }
    steps
}

fn run_script(script: &str, folder: &Path, kubeconfig: &Path) -> Output {
    Command::new("timeout")
        .args([STEP_TIMEOUT, "bash", "-euo", "pipefail", "-c", &format!("{PRELUDE}\n{script}")])
        .current_dir(folder)
        .env("KUBECONFIG", kubeconfig)
        .env_remove("KUBERNETES_SERVICE_HOST")
        .run()
}

/// Whether `output` has the parts of `pattern` between its `...`, in order. Column widths and line
/// breaks are ignored.
fn contains_pattern(output: &str, pattern: &str) -> bool {
    let normalize = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let output = normalize(output);
    let mut parts = pattern.split("...").map(normalize);
    parts
        .try_fold(output.as_str(), |rest, part| {
            rest.split_once(part.as_str()).map(|(_, after)| after)
        })
        .is_some()
}
