//! A cluster's trouble is its job's trouble, under the same code.

use model::diagnosis::Severity;

use crate::evidence::Case;
use crate::{Finding, Subject};

pub fn check(case: &Case) -> Option<Finding> {
    let job = case.job?;
    let (name, status) = (&job.status.ray_cluster_name, job.cluster?);
    let describe = "See the cluster's Events:".to_owned() + &case.kubectl(format!("describe raycluster {name}"));
    let (code, severity, summary, fix) = match &status.diagnosis {
        Some(it) => (&*it.code, it.severity, &*it.summary, it.fix.clone()),
        // KubeRay's CRDs prune the diagnosis, and keep only its headline.
        None => {
            let is_ours = |(code, _): &(&str, &str)| super::ALL.iter().any(|rule| rule.page.code == *code);
            status
                .reason
                .split_once(": ")
                .filter(is_ours)
                .map(|(code, summary)| (code, Severity::Error, summary, describe))?
        }
    };
    // The user's own manifest is the one to patch, not its copy.
    let own_fix = case
        .ray
        .filter(|_| code == super::admission_denied::PAGE.code)
        .and_then(|_| super::admission_denied::fix_for_pod_security(case, summary, false));
    let object = Subject::new(case.kind.name(), &case.meta.namespace, &case.meta.name);
    Some(Finding::new(code, severity, object, format!("RayCluster {name}: {summary}"), own_fix.unwrap_or(fix)))
}
