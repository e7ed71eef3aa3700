//! Exclusive placement: each Job gets a topology domain, such as a rack, to itself.
//!
//! Affinities make the scheduler enforce that. A scheduling gate lets one pod choose the domain,
//! and the others follow with a node selector, which is cheaper and which cluster autoscalers can
//! meet.

use std::sync::Arc;

use model::StringMap;
use model::jobset::spec::ReplicatedJob;
use model::jobset::{JobSet, keys};
use model::kind::Kind;
use model::meta::Meta;
use model::names::digest;
use model::template::PodTemplate;
use model::view::Pod;
use serde_json::{Value, json};

use super::Planner;
use super::attempt::Member;
use crate::Target;
use crate::child::append;
use crate::plan::escape_pointer;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Copy)]
pub struct Exclusive<'a> {
    /// The node label that names the domains.
    topology: &'a str,
    /// Present if the user has reserved nodes for each Job.
    node_selector: Option<&'a str>,
}

impl<'a> Exclusive<'a> {
    pub fn of(set: &'a JobSet, job: &'a ReplicatedJob) -> Option<Exclusive<'a>> {
        let get = |key| {
            let own = job.template.metadata.annotations.get(key).map(String::as_str);
            own.or(set.meta.annotation(key))
        };
        let topology = get(keys::EXCLUSIVE_TOPOLOGY)?;
        Some(Exclusive { topology, node_selector: get(keys::NODE_SELECTOR_STRATEGY) })
    }

    /// What an existing Job was created with.
    pub fn of_job(job: &'a Meta) -> Option<Exclusive<'a>> {
        let topology = job.annotation(keys::EXCLUSIVE_TOPOLOGY)?;
        Some(Exclusive { topology, node_selector: job.annotation(keys::NODE_SELECTOR_STRATEGY) })
    }

    pub fn annotations(self) -> StringMap {
        let strategy = self.node_selector.map(|value| (keys::NODE_SELECTOR_STRATEGY, value));
        let all = [(keys::EXCLUSIVE_TOPOLOGY, self.topology)].into_iter().chain(strategy);
        all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// Edits the pod template of this Job.
    pub fn apply(self, pod: &mut Value, namespace: &str, job: &str) {
        let class = pod["metadata"]["labels"][keys::PRIORITY_CLASS].clone();
        let spec = &mut pod["spec"];
        if self.node_selector.is_some() {
            let mut selector = spec["nodeSelector"].as_object().cloned().unwrap_or_default();
            selector.insert(keys::NAMESPACED_JOB.to_owned(), json!(format!("{namespace}_{job}")));
            spec["nodeSelector"] = selector.into();
            let toleration = json!({"key": keys::NO_SCHEDULE_TAINT, "operator": "Exists", "effect": "NoSchedule"});
            return append(spec, &["tolerations"], toleration);
        }
        let own = [keys::job_key(namespace, job)];
        let term = |expressions: Value| {
            let selector = json!({"matchExpressions": expressions});
            json!({"labelSelector": selector, "namespaceSelector": {}, "topologyKey": self.topology})
        };
        // The scheduler cannot preempt across nodes for an anti-affinity. So a Job shuns only Jobs
        // of its own priority class, and can still preempt the others.
        let same_class = match class {
            Value::Null => json!({"key": keys::PRIORITY_CLASS, "operator": "DoesNotExist"}),
            class => json!({"key": keys::PRIORITY_CLASS, "operator": "In", "values": [class]}),
        };
        let siblings = json!([{"key": keys::JOB_KEY, "operator": "In", "values": own}]);
        let rivals = json!([
            {"key": keys::JOB_KEY, "operator": "Exists"},
            {"key": keys::JOB_KEY, "operator": "NotIn", "values": own},
            same_class,
        ]);
        append(spec, &["affinity", "podAffinity", REQUIRED], term(siblings));
        append(spec, &["affinity", "podAntiAffinity", REQUIRED], term(rivals));
        append(spec, &["schedulingGates"], json!({"name": keys::PLACEMENT_GATE}));
    }
}

/// A digest, because the name of a PriorityClass can be too long for a label.
pub fn label_priority(pod: &mut PodTemplate) {
    let class = pod.spec.rest.get("priorityClassName").and_then(Value::as_str);
    if let Some(class) = class.filter(|class| !class.is_empty()) {
        pod.metadata.labels.insert(keys::PRIORITY_CLASS.to_owned(), digest(&[class]));
    }
}

impl Planner<'_> {
    pub(super) fn place_pods(&mut self) {
        for member in self.attempt.members() {
            self.place(member);
        }
    }

    fn place(&mut self, member: &Member) {
        let is_live = |pod: &&Pod| !pod.phase.is_terminal() && !pod.meta.is_terminating();
        let live = member.pods.iter().map(|pod| Arc::as_ref(pod)).filter(is_live);
        let (gated, free): (Vec<_>, Vec<_>) = live.partition(|pod| is_gated(pod));
        match free.iter().find(|pod| !pod.node.is_empty()) {
            Some(leader) => {
                let topology = member.job.meta.annotation(keys::EXCLUSIVE_TOPOLOGY);
                let node = self.cx.nodes.get(&leader.node);
                let domain = topology.and_then(|key| Some((key, node?.labels.get(key)?)));
                gated.into_iter().for_each(|pod| self.ungate(pod, domain));
            }
            None if free.is_empty() => {
                if let Some(leader) = gated.into_iter().min_by_key(|pod| pod.job_set_index()) {
                    self.ungate(leader, None);
                }
            }
            None => {}
        }
    }

    fn ungate(&mut self, pod: &Pod, domain: Option<(&str, &str)>) {
        let Some(unplaced) = &pod.unplaced else { return };
        let others = unplaced.gates.iter().filter(|gate| *gate != keys::PLACEMENT_GATE);
        let gates = others.map(|name| json!({"name": name})).collect();
        let selector = domain.map(|(key, value)| match unplaced.has_node_selector {
            true => (format!("/spec/nodeSelector/{}", escape_pointer(key)), json!(value)),
            false => ("/spec/nodeSelector".to_owned(), json!({key: value})),
        });
        let patch = [("/spec/schedulingGates".to_owned(), gates)].into_iter().chain(selector);
        self.plan.patch(Target::new(Kind::POD, "Pod", &pod.meta), patch.collect());
    }
}

fn is_gated(pod: &Pod) -> bool {
    pod.unplaced.as_ref().is_some_and(|it| it.gates.iter().any(|gate| gate == keys::PLACEMENT_GATE))
}
