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
