//! The head and serve Services, which outlive clusters, and the per-cluster Services behind a
//! Gateway.

use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayClusterSpec;
use model::ray::service::ports::DEFAULT as SERVE_PORT;
use model::ray::{keys, names};
use model::string_map;
use model::template::{ServicePort, ServiceTemplate};
use model::view::Service;
use serde_json::{Value, json};

use super::shape::replace;
use super::{Cluster, Planner, origin_labels};
use crate::Child;
use crate::ray::head_service;

impl Planner<'_> {
    pub(super) fn keep_services(&mut self) {
        let (seen, status) = (self.seen, &self.plan.status);
        let (active, pending) = (seen.cluster(&status.active), seen.cluster(&status.pending));
        if self.steps.is_some() {
            active.into_iter().chain(pending).for_each(|cluster| self.keep_backend(cluster));
        }
        let Some((cluster, spec)) =
            active.and_then(|cluster| Some((&cluster.meta.name, cluster.spec.as_ref()?)))
        else {
            return;
        };
        let base = self.service.spec.serve_service.clone().unwrap_or_default();
        let serve = serve_service(&self.service.meta.name, base, cluster, spec);
        // Keep an existing serve Service: clients from before the Gateway may still use it.
        let is_wanted = self.steps.is_none()
            || seen.services.iter().any(|it| it.meta.name == serve.metadata.name);
        let wanted: Vec<_> = [self.head_service(cluster, spec)]
            .into_iter()
            .chain(is_wanted.then_some(serve))
            .collect();

        let is_renamed =
            |live: &&Service| wanted.iter().all(|it| it.metadata.name != live.meta.name);
        let renamed = seen.services.iter().map(AsRef::as_ref).filter(is_renamed);
        self.plan.delete(
            Kind::SERVICE,
            "Service",
            renamed.map(|it| &it.meta),
            "the spec gives it another name",
        );
        for ServiceTemplate { metadata, spec } in wanted {
            let live = seen.services.iter().find(|live| live.meta.name == metadata.name);
            match live.filter(|live| live.is_headless() != (spec.cluster_ip == "None")) {
                Some(live) => {
                    self.plan.delete(
                        Kind::SERVICE,
                        "Service",
                        [&live.meta],
                        "it must gain or lose its cluster IP",
                    );
                }
                None => {
                    let child = Child::new(self.service, Kind::SERVICE, "Service", metadata, spec);
                    self.plan.create_or_update(child, live.map(|it| &it.meta));
                }
            }
        }
    }

    /// This Service gets any name, IP or node port that the user fixed, since two clusters cannot
    /// share them.
    fn head_service(&self, cluster: &str, spec: &RayClusterSpec) -> ServiceTemplate {
        let name = &self.service.meta.name;
        let mut spec = spec.clone();
        spec.head_group_spec.head_service =
            self.service.spec.ray_cluster_config.head_group_spec.head_service.clone();
        let mut service = head_service::for_head(cluster, &spec, true, self.cx.settings);
        if service.metadata.name.is_empty() {
            service.metadata.name = names::head_service(name);
        }
        service.metadata.labels.extend(origin_labels(name));
        service.metadata.labels.extend(head_service::head_labels(name));
        service
    }

    /// The cluster owns this Service, so both are deleted together.
    fn keep_backend(&mut self, cluster: &Cluster) {
        let Some(ServiceTemplate { metadata, spec }) = backend(cluster) else { return };
        if cluster.children.services.iter().all(|live| live.meta.name != metadata.name) {
            let mut child = Child::new(self.service, Kind::SERVICE, "Service", metadata, spec);
            let owner = &mut child.manifest["metadata"]["ownerReferences"][0];
            owner["kind"] = json!(Kind::RAY_CLUSTER.name());
            (owner["name"], owner["uid"]) = (json!(cluster.meta.name), json!(cluster.meta.uid));
            self.plan.create(child);
        }
    }
}

/// The Service through which a route reaches one cluster.
pub fn backend(cluster: &Cluster) -> Option<ServiceTemplate> {
    let name = &cluster.meta.name;
    Some(serve_service(name, ServiceTemplate::default(), name, cluster.spec.as_ref()?))
}

fn serve_service(
    owner: &str,
    mut service: ServiceTemplate,
    cluster: &str,
    spec: &RayClusterSpec,
) -> ServiceTemplate {
    if service.metadata.name.is_empty() {
        service.metadata.name = names::serve_service(owner);
    }
    service.metadata.labels.extend(origin_labels(owner));
    service.metadata.labels.insert(keys::SERVE.to_owned(), names::serve_label(owner));
    service.spec.selector =
        string_map([(keys::CLUSTER, &label_value(cluster)), (keys::SERVE, "true")]);
    if service.spec.r#type.is_empty() {
        service.spec.r#type.clone_from(&spec.head_group_spec.service_type);
    }
    let mut ports = head_service::head_ports(&spec.head());
    ports.retain(|port| port.name == "serve" || port.name.starts_with("serve-"));
    let users = &service.spec.ports;
    if !ports.is_empty() {
        let users_or = |port: ServicePort| {
            users.iter().find(|own| own.name == port.name).cloned().unwrap_or(port)
        };
        service.spec.ports = ports.into_iter().map(users_or).collect();
    } else if users.is_empty() {
        service.spec.ports = vec![ServicePort {
            name: "serve".to_owned(),
            port: SERVE_PORT,
            ..ServicePort::default()
        }];
    }
    service
}

/// Removes from a `headService` the names, IPs and ports that only one Service can have.
pub fn without_fixed_addresses(service: &mut Value) {
    let fixed = [
        "/metadata/name",
        "/spec/loadBalancerIP",
        "/spec/healthCheckNodePort",
        "/spec/externalIPs",
    ];
    let is_headless = service["spec"]["clusterIP"] == "None";
    let addresses = ["/spec/clusterIP", "/spec/clusterIPs"].into_iter().filter(|_| !is_headless);
    fixed
        .into_iter()
        .chain(addresses)
        .for_each(|pointer| drop(replace(service, pointer, Value::Null)));
    let ports = service.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    ports.into_iter().flatten().for_each(|port| drop(replace(port, "/nodePort", Value::Null)));
}

/// Whether this is a serve Service that sends requests to `cluster`.
pub fn sends_to(service: &Service, cluster: &Cluster) -> bool {
    let selector = &service.spec.selector;
    selector.contains_key(keys::SERVE)
        && selector.get(keys::CLUSTER) == Some(&label_value(&cluster.meta.name))
}
