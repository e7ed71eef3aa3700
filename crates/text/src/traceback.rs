//! Extracts the exception type from a log. That is the only part of a log that is safe to show to
//! users who may not read logs.

use std::sync::LazyLock;

use regex::Regex;

/// A line that starts with a type such as `torch.OutOfMemoryError`, after any prefix that a
/// launcher adds.
static EXCEPTION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let prefix = r"(?:\[[^\]\n]{1,40}\](?:<std(?:err|out)>)?:? *| +)*";
    let name = r"(?:[A-Z][A-Za-z]{0,47})?(?:Error|Exception|Interrupt)";
    Regex::new(&format!(r"(?m)^{prefix}(?:[a-z_][a-z0-9_]*\.)*({name})(?:\([A-Za-z]+\))?(?::|$)"))
        .ok()
});

/// What torchrun raises when a rank has raised something else.
const WRAPPER: &str = "ChildFailedError";

/// The last exception that the log names, without its module or its message.
pub fn exception_in(log: &str) -> Option<&str> {
    let names =
        EXCEPTION.as_ref()?.captures_iter(log).filter_map(|found| Some(found.get(1)?.as_str()));
    names.filter(|name| !matches!(*name, WRAPPER | "Error")).last()
}

/// The last traceback that is not a launcher's own, or else the end of the log: at most `count`
/// lines.
pub fn excerpt(log: &str, count: usize) -> Vec<&str> {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let error = lines.iter().rposition(|line| exception_in(line).is_some());
    let lines = &lines[..error.map_or(lines.len(), |index| index + 1)];
    let header = lines.iter().rposition(|line| line.contains("Traceback (most recent call last)"));
    lines[header.filter(|_| error.is_some()).unwrap_or(0).max(lines.len().saturating_sub(count))..]
        .to_vec()
}

/// An error from a server, without the traceback that the server may have put in it.
pub fn without_traceback(error: &str) -> &str {
    error
        .split("Traceback (most recent call last)")
        .next()
        .unwrap_or(error)
        .trim_end_matches([' ', ':', '\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_type_is_taken() {
        let cases = [
            ("Traceback:\n  File \"a.py\"\nKeyError: 'hunter2'\n", Some("KeyError")),
            (
                "ray.exceptions.RayTaskError(ValueError): ray::f()\nValueError: a\nJob failed",
                Some("ValueError"),
            ),
            (
                "[rank1]: torch.OutOfMemoryError: CUDA\ntorch.errors.ChildFailedError: \n",
                Some("OutOfMemoryError"),
            ),
            ("KeyError: a\n\nDuring handling, another occurred:\n\nException", Some("Exception")),
            ("Error: no such file\nretrying after an OSError: busy\n    raise ValueError(a)", None),
        ];
        for (log, exception) in cases {
            assert_eq!(exception_in(log), exception, "{log}");
        }
    }
}
