//! An upstream operator's webhooks outlive it, and then refuse every workload.

use model::diagnosis::Severity;
use serde_json::Value;

use super::{Installation, Product};
use crate::case::Case;
use crate::read::objects::{items, text};
use crate::rules::admission_denied;
use crate::{Finding, Subject};

const KINDS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
const KEPT: [&str; 4] = [
    "items/*/metadata/name",
    "items/*/webhooks/*/name",
    "items/*/webhooks/*/failurePolicy",
    "items/*/webhooks/*/clientConfig/service",
];

pub fn check(installation: &Installation, case: &Case) -> Vec<Finding> {
    let of_kind = |kind: &'static str| {
        let list = case
            .get(format!("/apis/admissionregistration.k8s.io/v1/{}s", kind.to_lowercase()), &KEPT);
        let configurations = list.into_iter().flatten().flat_map(|list| items(&list["items"]));
        configurations
            .filter_map(move |configuration| unanswered(kind, configuration, installation, case))
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

fn unanswered(
    kind: &str,
    configuration: &Value,
    installation: &Installation,
    case: &Case,
) -> Option<Finding> {
    let mut binding =
        items(&configuration["webhooks"]).iter().filter(|it| it["failurePolicy"] != "Ignore");
    let (product, service) =
        binding.find_map(|it| Some((owner(it)?, it["clientConfig"].get("service")?)))?;
    let cause = dead_end(service, case)?;
    let name = text(&configuration["metadata"]["name"]);
    let delete = format!("\nkubectl delete {} {name}", kind.to_lowercase());
    let fix = if installation.operators.iter().any(|it| it.product == product && it.replicas > 0) {
        format!(
            "Repair {product} or its Service. If you are leaving it, delete the webhook:{delete}"
        )
    } else {
        format!(
            "Delete it. Heliostat needs none, and the manifests of {product} bring it back:{delete}"
        )
    };
    let summary = format!(
        "nothing answers the webhook of {product}, so its kinds cannot be created or edited"
    );
    let finding = Finding::new(
        admission_denied::PAGE.code,
        Severity::Error,
        Subject::new(kind, "", name),
        summary,
        fix,
    );
    Some(finding.with_evidence([cause]))
}

/// Kueue names its webhooks as KubeRay does, so those are told by their Service.
fn owner(webhook: &Value) -> Option<Product> {
    if text(&webhook["name"]).ends_with(".training-operator.kubeflow.org") {
        return Some(Product::TrainingOperator);
    }
    text(&webhook["clientConfig"]["service"]["name"])
        .starts_with("kuberay")
        .then_some(Product::KubeRay)
}

/// Why a call to the Service reaches no pod, if that can be seen.
fn dead_end(service: &Value, case: &Case) -> Option<String> {
    let (namespace, name) = (text(&service["namespace"]), text(&service["name"]));
    let port = service["port"].as_i64().unwrap_or(443);
    let fault = match case
        .get(format!("/api/v1/namespaces/{namespace}/services/{name}"), &["spec/ports/*/port"])?
    {
        Err(error) => (error.code == 404).then(|| "does not exist".to_owned())?,
        Ok(live) if items(&live["spec"]["ports"]).iter().all(|it| it["port"] != port) => {
            format!("has no port {port}")
        }
        Ok(_) => {
            let selector = format!("labelSelector=kubernetes.io/service-name%3D{name}");
            let path = format!(
                "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices?{selector}"
            );
            let slices = case.get(path, &["items/*/endpoints/*/conditions/ready"])?.ok()?;
            let mut endpoints =
                items(&slices["items"]).iter().flat_map(|slice| items(&slice["endpoints"]));
            endpoints
                .all(|it| it["conditions"]["ready"] == false)
                .then(|| "has no ready pod".to_owned())?
        }
    };
    Some(format!("it calls Service {namespace}/{name}, which {fault}"))
}
