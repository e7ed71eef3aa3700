//! The Gateway and HTTPRoute of an incremental upgrade, and their status.

use model::kind::Kind;
use model::names::{derive, is_service_name};
use model::ray::names;
use model::ray::service::status::Side;
use model::template::TemplateMeta;
use model::time::Time;
use model::workload::Stored;
use serde_json::{Value, json};

use super::{Cluster, Observed, Planner, origin_labels, services};
use crate::Child;

impl Planner<'_> {
    pub(super) fn keep_gateway(&mut self) {
        let Some(steps) = self.steps else {
            return self.delete_gateway("the upgrade strategy needs none");
        };
        let gateway = self.name("-gateway");
        let listener = json!({"name": "http", "protocol": "HTTP", "port": 80});
        let spec = json!({"gatewayClassName": steps.gateway_class_name, "listeners": [listener]});
        self.keep(Kind::GATEWAY, gateway.clone(), spec, self.seen.gateway.as_deref());
        if self.plan.status.active.is_named() {
            let spec = json!({
                "parentRefs": [{"name": gateway, "namespace": self.service.meta.namespace}],
                "rules": [{"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": self.backends()}],
            });
            self.keep(Kind::HTTP_ROUTE, self.name("-httproute"), spec, self.seen.route.as_deref());
        }
    }

    pub(super) fn delete_gateway(&mut self, why: &str) {
        for (kind, live) in
            [(Kind::HTTP_ROUTE, &self.seen.route), (Kind::GATEWAY, &self.seen.gateway)]
        {
            self.plan.delete(kind, kind.name(), live.iter().map(|it| &it.meta), why);
        }
    }

    /// Whether the live route has the weights in the status and is accepted. The next step waits
    /// for that.
    pub(super) fn route_is_in_force(&self) -> bool {
        let split = |backends: &[Value]| {
            backends.iter().map(|it| json!([it["name"], it["weight"]])).collect::<Vec<_>>()
        };
        let has_both = self.seen.gateway.is_some() && self.seen.route.is_some();
        has_both
            && objection(self.seen).is_none()
            && split(&live_backends(self.seen)) == split(&self.backends())
    }

    fn name(&self, ending: &str) -> String {
        derive(&self.service.meta.name, ending, is_service_name)
    }

    fn keep(&mut self, kind: Kind, name: String, spec: Value, live: Option<&Stored>) {
        let metadata = TemplateMeta {
            name,
            labels: origin_labels(&self.service.meta.name),
            ..TemplateMeta::default()
        };
        self.plan.create_or_update(
            Child::new(self.service, kind, kind.name(), metadata, spec),
            live.map(|it| &it.meta),
        );
    }

    fn backends(&self) -> Vec<Value> {
        let backend = |side: &Side| {
            let service = services::backend(self.seen.cluster(side)?)?;
            let port = service.spec.ports.iter().min_by_key(|port| port.name != "serve")?.port;
            let (name, namespace) = (service.metadata.name, &self.service.meta.namespace);
            Some(
                json!({"name": name, "namespace": namespace, "port": port, "weight": side.traffic_routed_percent}),
            )
        };
        [&self.plan.status.active, &self.plan.status.pending]
            .into_iter()
            .filter_map(backend)
            .collect()
    }
}

fn live_backends(seen: &Observed) -> Vec<Value> {
    let spec = seen.route.as_ref().map(|route| route.spec_json()).unwrap_or_default();
    spec["rules"][0]["backendRefs"].as_array().cloned().unwrap_or_default()
}

pub fn routes_to(seen: &Observed, cluster: &Cluster) -> bool {
    let name = names::serve_service(&cluster.meta.name);
    live_backends(seen).iter().any(|backend| backend["name"] == name && backend["weight"] != 0)
}

/// Why the Gateway or the route is not in effect, and since when.
pub fn objection(seen: &Observed) -> Option<(String, Time)> {
    let gateway = seen.gateway.as_ref()?;
    let status = json!(gateway.status_json());
    unmet(Kind::GATEWAY, gateway, &status["conditions"], ["Accepted", "Programmed"]).or_else(|| {
        let route = seen.route.as_ref()?;
        let status = json!(route.status_json());
        let mut parents = status["parents"].as_array().into_iter().flatten();
        let ours = parents
            .find(|parent| parent["parentRef"]["name"] == gateway.meta.name)
            .unwrap_or(&Value::Null);
        unmet(Kind::HTTP_ROUTE, route, &ours["conditions"], ["Accepted", "ResolvedRefs"])
    })
}

fn unmet(
    kind: Kind,
    object: &Stored,
    conditions: &Value,
    needed: [&str; 2],
) -> Option<(String, Time)> {
    needed.into_iter().find_map(|name| {
        let mut all = conditions.as_array().into_iter().flatten();
        let condition = all.find(|it| it["type"] == name).unwrap_or(&Value::Null);
        let is_current = condition["observedGeneration"]
            .as_i64()
            .is_none_or(|seen| seen >= object.meta.generation);
        let cause = match (condition["status"].as_str(), condition["message"].as_str()) {
            (Some("True"), _) if is_current => return None,
            (Some("True"), _) => "its controller has not seen the latest change",
            (_, Some(message)) => message,
            _ => "no controller has reported on it",
        };
        // The Gateway API's CRDs default the conditions, with timestamps from 1970.
        let since: Time =
            serde_json::from_value(condition["lastTransitionTime"].clone()).unwrap_or_default();
        let summary = format!("{kind} {} lacks the condition {name}: {cause}", object.meta.name);
        Some((summary, since.max(object.meta.creation_timestamp)))
    })
}
