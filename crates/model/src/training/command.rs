//! Parses the flags that a container's command passes to a launcher such as `mpirun` or `torchrun`.
//!
//! The command may be a shell script. The parser only splits words, and expands nothing.

use crate::template::Container;

/// The options that take no value, without their dashes.
const SWITCHES: &[&str] = &[
    "allow-run-as-root",
    "display-map",
    "m",
    "module",
    "no-python",
    "oversubscribe",
    "report-bindings",
    "run-path",
    "standalone",
    "tag-output",
    "timestamp-output",
    "use-env",
    "use-hwthread-cpus",
];

#[derive(Debug)]
pub struct Flag<'a> {
    /// The flag's name, with its dashes.
    pub written: &'a str,
    /// Empty for a switch. For `--mca NAME VALUE`, the name.
    pub value: &'a str,
}

impl Flag<'_> {
    /// Ignores the number of dashes and treats `_` as `-`, as launchers do.
    pub fn is_any(&self, names: &[&str]) -> bool {
        names.contains(&&*self.written.trim_start_matches('-').replace('_', "-"))
    }
}

pub fn mpirun(container: &Container) -> Option<Vec<Flag<'_>>> {
    flags(container, &["mpirun", "mpiexec"])
}

pub fn torchrun(container: &Container) -> Option<Vec<Flag<'_>>> {
    flags(container, &["torchrun", "torch.distributed.run", "torch.distributed.launch"])
}

/// The number after the flag or the variable of this name, wherever it is in the command. So
/// `world-size` finds both `--world_size 4` and `WORLD_SIZE=4`.
pub fn number(container: &Container, name: &str) -> Option<i64> {
    let mut parts = words(container).flat_map(|word| word.split('='));
    parts.find(|part| part.trim_start_matches('-').replace('_', "-").eq_ignore_ascii_case(name))?;
    unquote(parts.next()?).trim_end_matches(';').parse().ok()
}

/// Whether the command itself starts Python, and not only a script that may do anything.
pub fn runs_python(container: &Container) -> bool {
    words(container).any(|word| word.rsplit('/').next().is_some_and(|it| it.starts_with("python")))
}

fn words(container: &Container) -> impl Iterator<Item = &str> {
    let lines = container.command.iter().chain(&container.args).flat_map(|text| text.lines());
    let code = lines.filter(|line| !line.trim_start().starts_with('#'));
    code.flat_map(str::split_whitespace).filter(|word| *word != "\\").map(unquote)
}

fn unquote(word: &str) -> &str {
    word.trim_matches(['"', '\''])
}

/// The flags between the launcher's name and the program that it starts. `None` if the command has
/// none of these launchers.
fn flags<'a>(container: &'a Container, launchers: &[&str]) -> Option<Vec<Flag<'a>>> {
    let mut words = words(container).peekable();
    words.find(|word| word.rsplit('/').next().is_some_and(|name| launchers.contains(&name)))?;

    let mut flags = Vec::new();
    while let Some(word) = words.next_if(|word| word.starts_with('-')) {
        let (written, value) = word.split_once('=').unwrap_or((word, ""));
        let mut flag = Flag { written, value: unquote(value) };
        if value.is_empty() && !flag.is_any(SWITCHES) {
            flag.value = words.next_if(|word| !word.starts_with('-')).unwrap_or_default();
        }
        if written.ends_with("mca") {
            words.next();
        }
        flags.push(flag);
    }
    Some(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(launcher: fn(&Container) -> Option<Vec<Flag>>, command: &[&str]) -> Option<String> {
        let container = Container {
            command: command.iter().map(|it| it.to_string()).collect(),
            ..Default::default()
        };
        Some(
            launcher(&container)?
                .iter()
                .map(|it| format!("{}:{} ", it.written, it.value))
                .collect(),
        )
    }

    #[test]
    fn a_launchers_flags_end_at_its_program() {
        let script = "# mpirun -np 9\ncd /a && /usr/bin/mpirun -mca btl ^tcp \\\n -np '4' --tag-output fit -n 100";
        assert_eq!(read(mpirun, &["sh", "-c", script]).unwrap(), "-mca:btl -np:4 --tag-output: ");
        let command = [
            "python",
            "-m",
            "torch.distributed.run",
            "--nnodes=1",
            "--standalone",
            "a.py",
            "--nnodes=2",
        ];
        assert_eq!(read(torchrun, &command).unwrap(), "--nnodes:1 --standalone: ");
        assert_eq!(read(mpirun, &["horovodrun", "-np", "2"]), None);
    }
}
