use model::diagnosis::{Code, Severity};
use model::ray::keys::{NodeType, OVERWRITE_COMMAND};
use model::ray::node::Node;
use model::view::Pod;

use crate::context::Context;
use crate::read::mentions;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("command-before-ray"),
    title: "A Ray container's own command runs before Ray",
    text: "\
In a Ray container, your `command` and `args` run first, and `ray start` runs only after they
succeed. This is meant for set-up, such as installing a package. A program that needs Ray fails
because Ray is not running yet, and a program that never exits prevents Ray from starting.

| Severity | Meaning |
|---|---|
| error | The command failed or has run for two minutes, and Ray has not started. |
| warning | The command in a manifest runs a program that may need Ray. |
| note | The command in an existing cluster runs a program that may need Ray. |

To run work on Ray, use a RayJob, whose `clusterSelector` can name this cluster. To start Ray
yourself, put `ray start` in the command, or annotate the pod template with
`ray.io/overwrite-container-cmd: \"true\"` and run `$KUBERAY_GEN_RAY_START_CMD`.",
};

const FIX: &str = "\
Use the container's command only for set-up. Run work that needs Ray as the entrypoint of a \
RayJob, with a clusterSelector that names this cluster, or from a second container that \
waits for Ray.";
/// Commands that need a running Ray, or that never exit.
const BLOCKING_OR_CLIENT_COMMANDS: &[&str] =
    &["python -c", "ray job", "serve run", "serve deploy", "jupyter", "sleep infinity"];
/// Log text that shows that `ray start` ran. Its log lines and tracebacks name `scripts.py`.
const RAY_START_PHRASES: &[&str] = &["scripts.py", "Ray runtime started", "Local node IP"];
const GRACE_SECONDS: i64 = 120;

fn check(ctx: &Context) -> Vec<Finding> {
    // For a live RayJob or RayService, the child RayCluster reports this.
    let Some(ray) = ctx.ray.cluster.filter(|_| ctx.ray.status.is_some() || ctx.meta.uid.is_empty())
    else {
        return Vec::new();
    };
    let findings = ray.spec.nodes(ray.path).filter_map(|(path, node)| {
        let command = own_command(ctx, &node)?;
        let list = if node.container().command.is_empty() { "args" } else { "command" };
        let field = format!("{path}.template.spec.containers[0].{list}");
        let is_member =
            |pod: &Pod| pod.ray().node_type == Some(node.r#type) && pod.ray().group == node.group;
        failed(ctx, &field, &is_member)
            .or_else(|| still_running(ctx, &field, &node, &is_member))
            .or_else(|| {
                let severity =
                    if ctx.meta.uid.is_empty() { Severity::Warning } else { Severity::Note };
                let summary =
                    format!("{field} runs before `ray start`, so it finds no Ray cluster");
                (mentions(&command, BLOCKING_OR_CLIENT_COMMANDS) || runs_script(&command))
                    .then(|| ctx.finding(PAGE, severity, summary, FIX).at(&field))
            })
    });
    findings.collect()
}

/// Whether the command runs a Python file. Copying or editing one is only set-up.
fn runs_script(command: &str) -> bool {
    let is_script = |word: &str| word.trim_end_matches(['"', '\'']).ends_with(".py");
    let is_python = |word: &str| {
        let program = word.trim_start_matches(['"', '\'']).rsplit('/').next().unwrap_or_default();
        program.starts_with("python") || program == "torchrun"
    };
    command.split([';', '&', '|', '\n']).any(|simple| {
        let words: Vec<_> = simple.split_whitespace().collect();
        words.first().is_some_and(|first| is_script(first))
            || words.into_iter().skip_while(|word| !is_python(word)).any(is_script)
    })
}

fn own_command(ctx: &Context, node: &Node) -> Option<String> {
    let container = node.container();
    let command = container
        .command
        .iter()
        .chain(&container.args)
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(" ");
    let on_template = node.template.metadata.annotations.get(OVERWRITE_COMMAND);
    let is_overwritten = ctx.meta.annotation_is_true(OVERWRITE_COMMAND)
        || on_template.is_some_and(|it| it.eq_ignore_ascii_case("true"));
    (!command.trim().is_empty() && !command.contains("ray start") && !is_overwritten)
        .then_some(command)
}

fn failed(ctx: &Context, field: &str, is_member: &dyn Fn(&Pod) -> bool) -> Option<Finding> {
    let crash = ctx.crashes().iter().find(|crash| {
        let is_ray =
            crash.pods.pod.containers.first().is_some_and(|ray| ray.name == crash.container.name);
        let has_log =
            crash.log_error.is_none() && !crash.output.is_empty() && !crash.end.is_start_failure();
        is_ray && is_member(crash.pods.pod) && has_log && !mentions(crash.output, RAY_START_PHRASES)
    })?;
    let (who, code, cause) = (crash.describe(), crash.end.exit_code, crash.cause(ctx));
    let summary =
        format!("{field} runs before `ray start`, and in {who} it exited with code {code}{cause}");
    Some(crash.finding(ctx, PAGE, summary, format!("{FIX} Its log:{}", crash.logs_command(ctx))))
}

/// Skips Serve workers. They are not ready until they host a replica, so their logs would be polled
/// forever.
fn still_running(
    ctx: &Context,
    field: &str,
    node: &Node,
    is_member: &dyn Fn(&Pod) -> bool,
) -> Option<Finding> {
    let is_watched = |pod: &&Pod| {
        is_member(pod) && (node.r#type == NodeType::Head || pod.ray().serves.is_none())
    };
    let pod = ctx.unready_pods().into_iter().find(is_watched)?;
    let ray = pod.containers.first().filter(|ray| !ray.ready)?;
    let started = ray.state.running.as_ref()?.started_at?;
    let log = ctx.has_elapsed(started, GRACE_SECONDS).then(|| ctx.log(pod, ray, false))??.ok()?;
    let summary =
        format!("{field} runs before `ray start`, and has not ended in pod {}", pod.meta.name);
    (!mentions(log, RAY_START_PHRASES)).then(|| ctx.finding(PAGE, Severity::Error, summary, FIX))
}

#[cfg(test)]
mod tests {
    use super::runs_script;

    #[test]
    fn only_running_a_script_counts() {
        for command in ["python3 -u a.py", "cd x && ./a.py", "bash -c '/usr/bin/python a.py'"] {
            assert!(runs_script(command), "{command}");
        }
        for command in ["cp /lib/python3/a.py b.py", "python -m pip install x; sed -i s/a/b/ c.py"]
        {
            assert!(!runs_script(command), "{command}");
        }
    }
}
