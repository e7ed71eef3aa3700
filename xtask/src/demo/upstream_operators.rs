//! Finds another Ray operator that would also reconcile the demo's job.

use serde_json::Value;

/// Selects the Deployments of KubeRay's chart and kustomization, and of ours.
pub const SELECTOR: &str = "app.kubernetes.io/name in (kuberay-operator,kuberay,heliostat)";

/// The namespace and name of the first of `deployments` that runs and serves `namespace`.
pub fn serving<'a>(namespace: &str, deployments: &'a Value) -> Option<(&'a str, &'a str)> {
    let operator = deployments["items"].as_array()?.iter().find(|deployment| {
        let is_on = deployment["spec"]["replicas"] != 0;
        is_on
            && watched(deployment)
                .is_none_or(|list| list.split(',').any(|watched| watched == namespace))
    })?;
    operator["metadata"]["namespace"].as_str().zip(operator["metadata"]["name"].as_str())
}

/// The value of `--watch-namespace`, in any of its spellings; `None` means all.
fn watched(deployment: &Value) -> Option<&str> {
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array()?;
    let mut words =
        arguments.iter().filter_map(Value::as_str).flat_map(|argument| argument.splitn(2, '='));
    words.find(|word| word.trim_start_matches('-') == "watch-namespace")?;
    words.next().filter(|list| !list.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_rival(replicas: u32, arguments: &[&str]) -> bool {
        let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [{"args": arguments}]}}});
        let deployments = json!({"items": [{"metadata": {"namespace": "ray", "name": "operator"}, "spec": spec}]});
        serving("demo", &deployments).is_some()
    }

    #[test]
    fn a_running_operator_that_watches_the_namespace_is_a_rival() {
        assert!(is_rival(1, &[]));
        assert!(is_rival(1, &["--watch-namespace="]));
        assert!(is_rival(1, &["--watch-namespace=a,demo"]));
        assert!(is_rival(1, &["-watch-namespace", "demo"]));
    }

    #[test]
    fn one_that_is_off_or_looks_elsewhere_is_not() {
        assert!(!is_rival(0, &[]));
        assert!(!is_rival(1, &["--watch-namespace", "demo-2"]));
    }
}
