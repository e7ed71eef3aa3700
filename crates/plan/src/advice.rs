//! Rewrites the kubectl command in a failed job's fix, since the job's pods are stopped or deleted.

use model::time::Time;
use model::view::Pod;

/// `pods` are the pods that are not deleted, and `ended` is when the job failed.
/// `keep_logs` says how a job of this kind keeps the logs of its pods.
pub fn without_dead_ends(fix: &str, pods: &[&Pod], ended: Option<Time>, keep_logs: &str) -> String {
    let Some((prose, command)) = fix.rsplit_once("\nkubectl ") else { return fix.to_owned() };
    let words: Vec<_> = command.split(' ').collect();
    // The last sentence introduces the command.
    let advice = prose.rsplit_once(". ").map_or("Correct the cause", |(advice, _)| advice);
    let (name, container) = match words[..] {
        [_, _, "logs", name, "-c", container, ..] => (name, container),
        [_, _, "describe", "pod", name] => (name, ""),
        [_, _, "exec", ..] => return format!("{advice}, delete the job, and apply it again."),
        _ => return fix.to_owned(),
    };
    let Some(pod) = pods.iter().find(|pod| pod.meta.name == name) else {
        let saved = "`heliostat logs` prints what was saved of its log";
        return format!("{advice}. Pod {name} has been deleted; {saved}. {keep_logs}");
    };
    // Once a container will not restart, its last failure is the current state, so `--previous`
    // would show the wrong log.
    let status =
        pod.init_containers.iter().chain(&pod.containers).find(|status| status.name == container);
    let end = status.and_then(|status| status.state.terminated.as_ref());
    let is_last_run = end.is_some_and(|end| end.finished_at <= ended);
    fix.strip_suffix(" --previous").filter(|_| is_last_run).unwrap_or(fix).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_run_in_the_pod_of_a_job_that_has_failed() {
        let fix = "Check the resolver:\nkubectl -n a exec j-worker-0 -- cat /etc/resolv.conf";
        assert_eq!(
            without_dead_ends(fix, &[], None, ""),
            "Correct the cause, delete the job, and apply it again."
        );
    }
}
