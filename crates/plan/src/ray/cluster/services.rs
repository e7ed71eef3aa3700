//! A cluster's Services. They are never updated, since clients depend on their addresses and node
//! ports.

use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayCluster;
use model::ray::drift::Digests;
use model::ray::keys::{self, NodeType};
use model::ray::names;
use model::string_map;
use model::template::{ServiceTemplate, TemplateMeta};

use super::{ClusterPlan, Observed};
use crate::ray::head_service;
use crate::{Child, Context};

pub fn reconcile(cluster: &RayCluster, seen: &Observed, cx: &Context, plan: &mut ClusterPlan) {
    let wanted = [
        seen.head_service().is_none().then(|| head(cluster, cx)),
        cluster
            .spec
            .worker_group_specs
            .iter()
            .any(|group| group.hosts() > 1)
            .then(|| headless(cluster)),
        (cluster.meta.annotation(keys::ENABLE_SERVE_SERVICE) == Some("true"))
            .then(|| serve(cluster)),
    ];
    for ServiceTemplate { metadata, spec } in wanted.into_iter().flatten() {
        if !seen.services.iter().any(|service| service.meta.name == metadata.name) {
            plan.create(Child::new(cluster, Kind::SERVICE, "Service", metadata, spec));
        }
    }
}

fn head(cluster: &RayCluster, cx: &Context) -> ServiceTemplate {
    let name = &cluster.meta.name;
    let needs_dashboard = cluster.spec.head_group_spec.enable_ingress
        || cluster.meta.label(keys::SUBMISSION_MODE).is_some();
    let mut service = head_service::for_head(name, &cluster.spec, needs_dashboard, cx.settings);
    if service.metadata.name.is_empty() {
        service.metadata.name = names::head_service(name);
    }
    service.metadata.labels.extend(service.spec.selector.clone());
    service.metadata.labels.extend(head_service::head_labels(name));
    service.metadata.annotations.extend(cluster.spec.head_service_annotations.clone());
    let digests = Digests::of_head_service(&cluster.written_spec());
    service.metadata.annotations.insert(keys::DIGESTS.to_owned(), digests.to_string());
    service
}

/// Lets the hosts of a replica find each other.
fn headless(cluster: &RayCluster) -> ServiceTemplate {
    let label = label_value(&cluster.meta.name);
    let mut service = ServiceTemplate::default();
    service.metadata.name = names::headless_service(&cluster.meta.name);
    service.metadata.labels = string_map([(keys::HEADLESS_SERVICE, &label)]);
    service.spec.r#type = "ClusterIP".to_owned();
    service.spec.selector =
        string_map([(keys::CLUSTER, &label), (keys::NODE_TYPE, NodeType::Worker.as_str())]);
    head_service::make_headless(&mut service.spec);
    service
}

fn serve(cluster: &RayCluster) -> ServiceTemplate {
    let name = &cluster.meta.name;
    let label = label_value(name);
    let labels = string_map([
        (keys::ORIGIN_NAME, &label),
        (keys::ORIGIN_KIND, Kind::RAY_CLUSTER.name()),
        (keys::SERVE, &names::serve_label(name)),
    ]);
    let metadata =
        TemplateMeta { name: names::serve_service(name), labels, ..TemplateMeta::default() };
    let mut service = ServiceTemplate { metadata, ..ServiceTemplate::default() };
    service.spec.r#type.clone_from(&cluster.spec.head_group_spec.service_type);
    service.spec.selector = string_map([(keys::CLUSTER, &label)]);
    service.spec.ports = head_service::head_ports(&cluster.spec.head());
    service.spec.ports.retain(|port| port.name == "serve" || port.name.starts_with("serve-"));
    service
}
