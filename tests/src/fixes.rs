//! Runs the commands that a diagnosis tells its reader to paste.

use std::process::Command;

use crate::Run;

/// A shell prelude that turns mutating commands into server-side dry runs. Commands that would wait
/// or follow a log are only parsed.
const HARMLESS: &str = r#"
kubectl() {
  case " $* " in
    *" annotate "* | *" apply "* | *" create "* | *" delete "* | *" label "* | *" patch "* | *" scale "* | \
      *" set "* | *" taint "*)
      command kubectl "$@" --dry-run=server ;;
    *" wait "*) command kubectl "$@" --help ;;
    *) command kubectl "$@" ;;
  esac
}
heliostat() {
  case "$*" in
    logs*" -f") "$HELIOSTAT_BIN" status "${@:2:3}" && "$HELIOSTAT_BIN" "$@" --help ;;
    doctor*) "$HELIOSTAT_BIN" "$@" || (($? == 1)) ;;
    *) "$HELIOSTAT_BIN" "$@" ;;
  esac
}
"#;

/// Each command of `fix` that fails, with what it said.
pub fn failing_commands(fix: &str) -> Vec<String> {
    let commands =
        fix.lines().filter(|line| line.starts_with("kubectl ") || line.starts_with("heliostat "));
    let failures = commands.filter_map(|line| {
        let mut shell = Command::new("bash");
        shell
            .args(["-o", "pipefail", "-c", &format!("{HARMLESS}{line}")])
            .env_remove("KUBERNETES_SERVICE_HOST");
        let output = shell.run();
        (output.code != Some(0)).then(|| format!("{line}: {}", output.stderr))
    });
    failures.collect()
}
