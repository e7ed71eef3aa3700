//! NetworkPolicies: one for the head, and one for each group.

use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayCluster;
use model::ray::job::SubmissionMode;
use model::ray::keys::{self, NodeType};
use model::ray::names;
use model::ray::node::Node;
use model::ray::options::{NetworkPolicyConfig, NetworkPolicyMode};
use model::string_map;
use serde_json::{Value, json};

use super::{ClusterPlan, Observed, metadata};
use crate::Child;

const KIND: Kind = Kind::NETWORK_POLICY;

/// Returns whether all wanted policies exist.
pub fn reconcile(cluster: &RayCluster, seen: &Observed, plan: &mut ClusterPlan) -> bool {
    let config = cluster.spec.network_policy.iter();
    let wanted: Vec<Child> = config
        .flat_map(|config| cluster.spec.nodes("").map(|(_, node)| policy(cluster, config, &node)))
        .collect();
    // A group that was removed from the spec keeps its policy until its pods are gone.
    let has_pods =
        |group: &str| !wanted.is_empty() && seen.pods.iter().any(|pod| pod.ray().group == group);
    let unwanted = seen.all(KIND).map(|live| &live.meta).filter(|live| {
        wanted.iter().all(|policy| policy.name != live.name)
            && !live.label(keys::GROUP).is_some_and(has_pods)
    });
    plan.delete(KIND, KIND.name(), unwanted, "the spec no longer asks for it");
    let mut are_all_there = true;
    for policy in wanted {
        let live = seen.named(KIND, &policy.name).map(|live| &live.meta);
        are_all_there &= live.is_some();
        plan.enforce(policy, live);
    }
    are_all_there
}

fn policy(cluster: &RayCluster, config: &NetworkPolicyConfig, node: &Node) -> Child {
    let label = label_value(&cluster.meta.name);
    let mut selector =
        string_map([(keys::CLUSTER, &label), (keys::NODE_TYPE, node.r#type.as_str())]);
    let (ending, extra) = match node.r#type {
        NodeType::Head => ("-head".to_owned(), config.head.as_ref()),
        NodeType::Worker => {
            selector.insert(keys::GROUP.to_owned(), node.group.to_owned());
            let own = config.worker_groups.iter().find(|group| group.group_name == node.group);
            (
                format!("-workers-{}", node.group),
                own.map(|group| &group.rules).or(config.worker.as_ref()),
            )
        }
    };
    let extra = extra.cloned().unwrap_or_default();
    let own_pods = json!([{"podSelector": {"matchLabels": {keys::CLUSTER: label}}}]);
    let (mut spec, mut types) = (json!({"podSelector": {"matchLabels": selector}}), Vec::new());
    if config.mode != NetworkPolicyMode::DenyAllEgress {
        let built_in =
            [json!({"from": own_pods})].into_iter().chain(from_the_submitter(cluster, node));
        spec["ingress"] = built_in.chain(extra.ingress_rules).collect();
        types.push("Ingress");
    }
    if config.mode != NetworkPolicyMode::DenyAllIngress {
        spec["egress"] = [json!({"to": own_pods})].into_iter().chain(extra.egress_rules).collect();
        types.push("Egress");
    }
    spec["policyTypes"] = json!(types);
    let mut metadata = metadata(cluster, names::around("", &cluster.meta.name, &ending));
    metadata.labels.insert(keys::GROUP.to_owned(), node.group.to_owned());
    Child::new(cluster, KIND, KIND.name(), metadata, spec)
}

fn from_the_submitter(cluster: &RayCluster, node: &Node) -> Option<Value> {
    let job = cluster.meta.controller.as_ref().filter(|owner| owner.is(Kind::RAY_JOB))?;
    let has_one =
        cluster.meta.label(keys::SUBMISSION_MODE) == Some(SubmissionMode::K8sJob.as_str());
    let labels = json!({keys::ORIGIN_NAME: label_value(&job.name), keys::ORIGIN_KIND: job.kind});
    (has_one && node.r#type == NodeType::Head).then(|| {
        json!({"from": [{"podSelector": {"matchLabels": labels}}], "ports": [{"protocol": "TCP", "port": node.dashboard_port()}]})
    })
}
