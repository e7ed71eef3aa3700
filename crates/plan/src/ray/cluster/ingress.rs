//! Exposes the dashboard through an Ingress, or through a Route on OpenShift.

use model::kind::Kind;
use model::meta::OWN_PREFIX;
use model::names::{digest, label_value};
use model::ray::cluster::RayCluster;
use model::ray::keys::{self, NodeType};
use model::ray::names;
use model::string_map;
use model::template::TemplateMeta;
use model::view::Service;
use serde_json::{Value, json};

use super::{ClusterPlan, Observed};
use crate::{Child, Context, Target};

const ROLE: &str = "Ingress";

pub fn reconcile(
    cluster: &RayCluster,
    head_service: &Service,
    seen: &Observed,
    cx: &Context,
    plan: &mut ClusterPlan,
) {
    if !cluster.spec.head_group_spec.enable_ingress {
        // The dashboard runs arbitrary code, so remove access as soon as it is turned off.
        plan.delete(
            Kind::ROUTE,
            "Route",
            seen.all(Kind::ROUTE).map(|it| &it.meta),
            "enableIngress is off",
        );
        return plan.delete(
            Kind::INGRESS,
            ROLE,
            seen.ingresses.iter().map(|it| &it.meta),
            "enableIngress is off",
        );
    }
    if cx.settings.ray.use_routes {
        seen.ensure(route(cluster, head_service), plan);
        return;
    }
    let (mut metadata, mut spec) = (metadata(cluster), spec(cluster, head_service));
    let wanted = digest(&[&json!([metadata, spec]).to_string()]);
    metadata.annotations.insert(model::meta::DIGEST.to_owned(), wanted.clone());

    let Some(live) = seen.ingresses.iter().find(|live| live.meta.name == metadata.name) else {
        return plan.create(Child::new(cluster, Kind::INGRESS, ROLE, metadata, spec));
    };
    if live.meta.annotation(model::meta::DIGEST) != Some(&wanted) {
        if spec.get("ingressClassName").is_none() {
            // Keep the live class: the API server sets the default class only on create.
            spec["ingressClassName"] = json!(live.spec.ingress_class_name);
        }
        let manifest = Child::new(cluster, Kind::INGRESS, ROLE, metadata, spec).manifest;
        let patch = ["/metadata/labels", "/metadata/annotations", "/spec"]
            .map(|path| (path.to_owned(), manifest.pointer(path).cloned().unwrap_or_default()));
        plan.patch(Target::new(Kind::INGRESS, ROLE, &live.meta), patch.into());
    }
}

fn metadata(cluster: &RayCluster) -> TemplateMeta {
    let name = &cluster.meta.name;
    let mut labels = keys::standard_labels();
    labels.extend(string_map([
        (keys::CLUSTER, &label_value(name)),
        (keys::IDENTIFIER, &names::identifier(name, NodeType::Head)),
    ]));
    let mut annotations = cluster.meta.annotations.to_map();
    annotations.retain(|key, _| key != keys::INGRESS_CLASS && !key.starts_with(OWN_PREFIX));
    TemplateMeta { name: names::ingress(name), labels, annotations, ..TemplateMeta::default() }
}

fn dashboard_port(cluster: &RayCluster, head_service: &Service) -> i32 {
    let named = head_service.spec.ports.iter().find(|port| port.name == "dashboard");
    named.map_or(cluster.spec.head().dashboard_port(), |port| port.port)
}

/// The Route is never updated, since the host that OpenShift assigns must not change.
fn route(cluster: &RayCluster, head_service: &Service) -> Child {
    let name = names::route(&cluster.meta.name, &cluster.meta.namespace);
    let spec = json!({
        "to": {"kind": "Service", "name": head_service.meta.name, "weight": 100},
        "port": {"targetPort": cluster.spec.head().dashboard_port()},
        "wildcardPolicy": "None",
    });
    Child::new(cluster, Kind::ROUTE, "Route", TemplateMeta { name, ..metadata(cluster) }, spec)
}

fn spec(cluster: &RayCluster, head_service: &Service) -> Value {
    let options = &cluster.spec.head_group_spec.ingress_options;
    let or =
        |value: &'_ str, default: &'_ str| json!(if value.is_empty() { default } else { value });
    let port = dashboard_port(cluster, head_service);
    let path = json!({
        "path": or(&options.path, "/"),
        "pathType": or(&options.path_type, "Prefix"),
        "backend": {"service": {"name": head_service.meta.name, "port": {"number": port}}},
    });
    let mut spec =
        json!({"rules": [{"host": options.host, "http": {"paths": [path]}}], "tls": options.tls});
    if let Some(class) = cluster.meta.annotation(keys::INGRESS_CLASS) {
        spec["ingressClassName"] = json!(class);
    }
    spec
}
