//! Runs the `sh` blocks of `docs/tutorial.md` in order. A `text` block is the expected output of
//! the `sh` block before it, where `...` matches any text.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use heliostat_tests::{Namespace, Output, Run, checkout, cluster_folder, kubectl};

const PRELUDE: &str = r#"heliostat() { "$HELIOSTAT_BIN" "$@"; }"#;
/// `heliostat logs -f` has no timeout of its own. This is longer than any `kubectl wait` in the
/// tutorial.
const STEP_TIMEOUT: &str = "11m";

struct Step<'a> {
    script: &'a str,
    /// Empty if the tutorial shows no output.
    expected: &'a str,
}

#[test]
#[ignore = "slow"]
fn the_tutorial_works_as_written() {
    let tutorial = fs::read_to_string(checkout().join("docs/tutorial.md")).unwrap();
    let steps = steps_of(&tutorial);
    assert!(!steps.is_empty(), "the tutorial has no sh block");

    let ns = Namespace::fresh();
    let kubeconfig = kubeconfig_for(&ns);
    for Step { script, expected } in steps {
        let Output { code, stdout, stderr } = run_script(script, &kubeconfig);
        // `doctor` exits with 1 when it reports an error.
        let expected_code = i32::from(expected.starts_with("error["));
        assert_eq!(code, Some(expected_code), "{script}\n{stdout}{stderr}");
        assert!(
            contains_pattern(&stdout, expected),
            "{script}\nprinted:\n{stdout}\nthe tutorial shows:\n{expected}"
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
            _ => panic!("this block is neither sh nor text: {block}"),
        }
    }
    steps
}

/// A copy of the admin's kubeconfig whose context has the test's namespace, because the tutorial
/// passes no `-n`.
fn kubeconfig_for(ns: &Namespace) -> PathBuf {
    let path = cluster_folder().join(format!("{}.conf", ns.name));
    fs::copy(cluster_folder().join("admin.conf"), &path).unwrap();
    let namespace = format!("--namespace={}", ns.name);
    kubectl(&["config", "set-context", "--current", &namespace])
        .env("KUBECONFIG", &path)
        .run()
        .ok();
    path
}

fn run_script(script: &str, kubeconfig: &Path) -> Output {
    Command::new("timeout")
        .args([STEP_TIMEOUT, "bash", "-euo", "pipefail", "-c", &format!("{PRELUDE}\n{script}")])
        .current_dir(checkout())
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
