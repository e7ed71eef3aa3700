//! Shell commands for containers. The kubelet expands `$(NAME)` in them before the shell runs.

use crate::Settings;

/// The bash flags for a script that needs only bash. `-p` skips the file in `BASH_ENV`, which
/// NVIDIA's images set to a slow and noisy check of the GPU driver.
pub const WITHOUT_BASH_ENV: &str = "pc";

/// The `command` that runs a script given as the only argument. `flags` is `c`, or `ce` to stop at
/// errors.
pub fn bash(flags: &str, settings: &Settings) -> Vec<String> {
    let login = if settings.ray.login_shell { "l" } else { "" };
    vec!["/bin/bash".to_owned(), format!("-{flags}{login}"), "--".to_owned()]
}

/// Quotes `text` as one shell word.
///
/// The kubelet would expand `$(NAME)` and halve `$$` even inside quotes, so those pairs are split.
pub fn quote(text: &str) -> String {
    if !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte))
    {
        return text.to_owned();
    }
    let mut word = String::from("'");
    for c in text.chars() {
        match c {
            '\'' => word.push_str(r"'\''"),
            '(' | '$' if word.ends_with('$') => word.extend(['\'', '\'', c]),
            _ => word.push(c),
        }
    }
    word + "'"
}

/// A script that runs a Python program.
pub fn python(program: &str) -> String {
    format!("exec python -c {}", quote(program))
}

/// Joins script files, and strips comments and indentation to keep pod specs small.
pub fn script(files: &[&str]) -> String {
    let lines = files.iter().flat_map(|file| file.lines()).map(str::trim);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .flat_map(|line| [line, "\n"])
        .collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn quoted_text_passes_the_kubelet_and_bash_unchanged(text in "[$$$(()'\"`\\\\ \n!*;&{}aé]{0,24}") {
            let word = quote(&text);
            prop_assert!(!word.contains("$(") && !word.contains("$$"), "{}", word);
            let printed = Command::new("bash").args(["-c", &format!("printf %s {word}")]).output().unwrap();
            prop_assert_eq!(String::from_utf8(printed.stdout).unwrap(), text);
        }
    }
}
