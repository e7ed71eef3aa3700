//! Finds webhooks of an upstream operator that have no backend. They remain after the operator is
//! removed, and make every write to its kinds fail.

use model::diagnosis::Severity;
use serde::Deserialize;

use super::{Installation, Product};
use crate::context::Context;
use crate::read::api::{List, Metadata, Object, ServiceSpec};
use crate::rules::admission_denied;
use crate::{Finding, Subject};

const KINDS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
const KEEP: [&str; 4] = [
    "items/*/metadata/name",
    "items/*/webhooks/*/name",
    "items/*/webhooks/*/failurePolicy",
    "items/*/webhooks/*/clientConfig/service",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    webhooks: Vec<Webhook<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook<'a> {
    name: &'a str,
    failure_policy: &'a str,
    client_config: ClientConfig<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClientConfig<'a> {
    #[serde(borrow)]
    service: Option<ServiceReference<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceReference<'a> {
    namespace: &'a str,
    name: &'a str,
    port: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EndpointSlice {
    endpoints: Vec<Endpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    conditions: EndpointConditions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EndpointConditions {
    /// Absent means ready.
    ready: Option<bool>,
}

pub fn check(installation: &Installation, ctx: &Context) -> Vec<Finding> {
    let of_kind = |kind: &'static str| {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{}s", kind.to_lowercase());
        let list = ctx.get::<List<Configuration>>(path, &KEEP);
        let configurations = list.into_iter().flatten().flat_map(|list| list.items);
        configurations.filter_map(move |configuration| {
            check_configuration(kind, &configuration, installation, ctx)
        })
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

fn check_configuration(
    kind: &str,
    configuration: &Configuration,
    installation: &Installation,
    ctx: &Context,
) -> Option<Finding> {
    let mut blocking = configuration.webhooks.iter().filter(|it| it.failure_policy != "Ignore");
    let (product, service) =
        blocking.find_map(|it| Some((owner(it)?, it.client_config.service.as_ref()?)))?;
    let cause = why_unreachable(service, ctx)?;
    let name = configuration.metadata.name;
    let delete = format!("\nkubectl delete {} {name}", kind.to_lowercase());
    let fix = if installation.operators.iter().any(|it| it.product == product && it.replicas > 0) {
        format!(
            "Repair {product} or its Service. If you are removing that operator, delete the \
             webhook:{delete}"
        )
    } else {
        format!(
            "Delete the webhook. Heliostat does not need it, and reinstalling {product} restores \
             it:{delete}"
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

/// Kueue's webhooks have the same names as KubeRay's and JobSet's, so the Service tells them apart.
fn owner(webhook: &Webhook) -> Option<Product> {
    if webhook.name.ends_with(".training-operator.kubeflow.org") {
        return Some(Product::TrainingOperator);
    }
    let service = &webhook.client_config.service.as_ref()?.name;
    let owners = [
        ("kuberay", Product::KubeRay),
        ("jobset", Product::JobSet),
        ("kubeflow-trainer", Product::Trainer),
    ];
    owners.into_iter().find(|(prefix, _)| service.starts_with(prefix)).map(|(_, product)| product)
}

/// Why a call to the Service reaches no pod. `None` if it does reach one, or if that is unknown.
fn why_unreachable(service: &ServiceReference, ctx: &Context) -> Option<String> {
    let (namespace, name, port) = (service.namespace, service.name, service.port.unwrap_or(443));
    let path = format!("/api/v1/namespaces/{namespace}/services/{name}");
    let fault = match ctx.get::<Object<ServiceSpec>>(path, &["spec/ports/*/port"])? {
        Err(error) => (error.code == 404).then(|| "does not exist".to_owned())?,
        Ok(live) if live.spec.ports.iter().all(|it| it.port != port) => {
            format!("has no port {port}")
        }
        Ok(_) => {
            let selector = format!("labelSelector=kubernetes.io/service-name%3D{name}");
            let path = format!(
                "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices?{selector}"
            );
            let slices: List<EndpointSlice> =
                ctx.get(path, &["items/*/endpoints/*/conditions/ready"])?.ok()?;
            let mut endpoints = slices.items.iter().flat_map(|slice| &slice.endpoints);
            endpoints
                .all(|it| it.conditions.ready == Some(false))
                .then(|| "has no ready pod".to_owned())?
        }
    };
    Some(format!("it calls Service {namespace}/{name}, which {fault}"))
}
