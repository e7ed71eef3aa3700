//! Removes the job's log lines from Ray's message about the job.

use serde_json::Value;

use crate::ray::job::RayJobSpec;
use text::traceback::exception_in;

const LIMIT: usize = 600;

/// The first line of Ray's message, plus the type of the exception. A failed runtime environment
/// gets a summary instead.
pub fn without_logs(message: &str, spec: &RayJobSpec) -> String {
    let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
    if first.starts_with("runtime_env setup failed") {
        return runtime_env_failure(message, spec);
    }
    let own = first.split(", last available logs").next().unwrap_or(first);
    let exception = exception_in(rest).map(|name| format!(" ({name})")).unwrap_or_default();
    text::line(own, LIMIT) + &exception
}

/// Names the part of `runtimeEnvYAML` that failed. The installer's output is not quoted, since it
/// may contain the credentials of a package index.
fn runtime_env_failure(message: &str, spec: &RayJobSpec) -> String {
    let env = Value::Object(spec.runtime_env().unwrap_or_default());
    let errors: Vec<&str> =
        message.lines().map(str::trim).filter(|line| is_installers_error(line)).collect();
    let uninstallable = ["pip", "uv"].into_iter().find_map(|installer| {
        let packages = env[installer].as_array().or(env[installer]["packages"].as_array())?;
        let is_blamed = |package: &&str| errors.iter().any(|line| names(line, package));
        Some(format!(
            "{installer} cannot install {}",
            packages.iter().filter_map(Value::as_str).find(is_blamed)?
        ))
    });
    let part = ["pip", "uv", "conda", "working_dir", "py_modules", "image_uri"]
        .into_iter()
        .find(|part| !env[part].is_null() && message.contains(&format!("runtime_env/{part}.py")));
    let exception = exception_in(message).map(|name| format!(" ({name})")).unwrap_or_default();
    let cause = uninstallable.or(part.map(|part| format!("its {part} failed{exception}")));
    let cause = cause.map_or(exception, |cause| format!(": {cause}"));
    text::line(&format!("Ray could not set up the runtime environment{cause}"), LIMIT)
}

fn is_installers_error(line: &str) -> bool {
    ["ERROR: ", "WARNING: Requirement", "error: ", "╰─▶"]
        .iter()
        .any(|start| line.starts_with(start))
}

/// Whether `package` appears in the line as a whole word: an error about `torchvision` does not
/// mention `torch`.
fn names(line: &str, package: &str) -> bool {
    let is_part_of_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    line.match_indices(package).any(|(start, _)| {
        !line[..start].ends_with(is_part_of_name)
            && !line[start + package.len()..].starts_with(is_part_of_name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(message: &str, runtime_env: &str) -> String {
        let spec = RayJobSpec { runtime_env_yaml: runtime_env.to_owned(), ..RayJobSpec::default() };
        let summary = without_logs(message, &spec);
        assert_eq!(without_logs(&summary, &spec), summary);
        summary
    }

    #[test]
    fn the_log_goes_and_the_exit_code_and_exception_stay() {
        let message = "Job entrypoint command failed with exit code 3, last available logs (truncated to 20,000 chars):\n\
                       row of patient 17\nValueError: hunter2\n";
        assert_eq!(
            summary(message, ""),
            "Job entrypoint command failed with exit code 3 (ValueError)"
        );
        assert_eq!(summary("Job finished successfully.", ""), "Job finished successfully.");
    }

    #[test]
    fn a_failed_runtime_env_names_the_part_at_fault() {
        let failed = |error: &str| {
            let start =
                "runtime_env setup failed: Failed to set up runtime environment.\nTraceback:";
            format!(
                "{start}\n  File \"runtime_env/pip.py\"\nutils.SubprocessCalledProcessError: Run cmd\n    {error}"
            )
        };
        let env = "pip: [torch, torchvision]";
        assert_eq!(
            summary(&failed("ERROR: No matching distribution found for torchvision"), env),
            "Ray could not set up the runtime environment: pip cannot install torchvision"
        );
        assert_eq!(
            summary(&failed("ERROR: hunter2 was refused"), env),
            "Ray could not set up the runtime environment: its pip failed (SubprocessCalledProcessError)"
        );
    }
}
