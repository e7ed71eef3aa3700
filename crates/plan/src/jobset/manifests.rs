//! The manifests of a JobSet's children.

use model::jobset::revision::Revision;
use model::jobset::spec::{ClaimTemplate, JobSpec, ReplicatedJob, Retention};
use model::jobset::{JobSet, Replica, claim_name, keys};
use model::kind::Kind;
use model::meta::{DIGEST, MANAGED_LABEL};
use model::stacks::OPERATOR_IMAGE;
use model::template::{PodSpec, TemplateMeta};
use model::training::keys::REVISION;
use model::{StringMap, string_map};
use serde_json::json;

use super::placement::Exclusive;
use super::{JOB, Planner, placement};
use crate::Child;
use crate::child::prefer_other_nodes;

impl Planner<'_> {
    pub(super) fn job(
        &self,
        replica: Replica,
        revision: &Revision,
        exclusive: Option<Exclusive>,
    ) -> Child {
        let (set, template) = (self.set, &replica.of.template);
        let name = replica.job_name(&set.meta);
        let identity = identity(set, replica, self.plan.status.restarts);
        let mut spec = self.job_spec(replica.of);
        let mut metadata = TemplateMeta { name: name.clone(), ..template.metadata.clone() };
        metadata.finalizers.clear();
        for metadata in [&mut metadata, &mut spec.template.metadata] {
            metadata.labels.extend(identity.clone());
            metadata.annotations.extend(identity.clone());
            metadata.annotations.extend(exclusive.iter().flat_map(|it| it.annotations()));
        }
        metadata.annotations.insert(REVISION.to_owned(), revision.fixed.clone());
        metadata.annotations.insert(DIGEST.to_owned(), revision.scheduling.clone());
        placement::label_priority(&mut spec.template);

        let mut job = Child::new(set, Kind::JOB, JOB, metadata, spec);
        // The watch selects these Jobs by the JobSet's own label.
        job.manifest["metadata"]["labels"].as_object_mut().map(|it| it.remove(MANAGED_LABEL));
        let pod = &mut job.manifest["spec"]["template"];
        if let Some(exclusive) = exclusive {
            exclusive.apply(pod, &set.meta.namespace, &name);
        }
        let suspects: Vec<_> =
            self.disruptions.suspects(self.cx.time()).map(|it| it.node.clone()).collect();
        if !suspects.is_empty() {
            prefer_other_nodes(&mut pod["spec"], &suspects);
        }
        job
    }

    fn job_spec(&self, job: &ReplicatedJob) -> JobSpec {
        let (set, mut spec) = (self.set, job.template.spec.clone());
        spec.suspend = set.spec.suspend;
        spec.completion_mode.get_or_insert_with(|| "Indexed".to_owned());
        // A Job that was deleted would run again, so its TTL is set once the JobSet has ended.
        spec.ttl_seconds_after_finished = None;
        let own_image = self.cx.settings.training.own_image.clone();
        spec.template.metadata.annotations.insert(OPERATOR_IMAGE.to_owned(), own_image);
        let pod = &mut spec.template.spec;
        if pod.restart_policy.is_empty() {
            pod.restart_policy = "OnFailure".to_owned();
        }
        if set.spec.network.enable_dns_hostnames {
            pod.rest.insert("subdomain".to_owned(), json!(set.spec.subdomain(&set.meta)));
        }
        add_claims(pod, set);
        spec
    }
}

/// The labels of a Job and its pods, which are annotations too.
fn identity(set: &JobSet, replica: Replica, attempt: i32) -> StringMap {
    let Replica { of: job, index } = replica;
    // The replica's index among the Jobs of these replicated jobs, and their number.
    let among = |is_counted: &dyn Fn(&ReplicatedJob) -> bool| {
        let counted = set.spec.replicated_jobs.iter().filter(|it| is_counted(it));
        let before = counted.clone().take_while(|it| it.name != job.name);
        let before: i32 = before.map(|it| it.replicas).sum();
        ((before + index).to_string(), counted.map(|it| it.replicas).sum::<i32>().to_string())
    };
    let (global_index, global_replicas) = among(&|_| true);
    let (group_index, group_replicas) = among(&|it| it.group_name == job.group_name);
    let mut labels = string_map([
        (keys::NAME, &set.meta.name),
        (keys::UID, &set.meta.uid),
        (keys::REPLICATED_JOB, &job.name),
        (keys::REPLICAS, &job.replicas.to_string()),
        (keys::JOB_INDEX, &index.to_string()),
        (keys::GLOBAL_INDEX, &global_index),
        (keys::GLOBAL_REPLICAS, &global_replicas),
        (keys::GROUP, &job.group_name),
        (keys::GROUP_INDEX, &group_index),
        (keys::GROUP_REPLICAS, &group_replicas),
        (keys::ATTEMPT, &attempt.to_string()),
        (keys::JOB_KEY, &keys::job_key(&set.meta.namespace, &replica.job_name(&set.meta))),
    ]);
    labels.extend(set.spec.coordinator_host(&set.meta).map(|it| (keys::COORDINATOR.into(), it)));
    labels
}

fn add_claims(pod: &mut PodSpec, set: &JobSet) {
    let templates = set.spec.volume_claim_policies.iter().flat_map(|policy| &policy.templates);
    for name in templates.map(|template| &template.metadata.name) {
        if pod.mounts(name) {
            let claim = json!({"claimName": claim_name(name, &set.meta)});
            pod.add_volume(name, json!({"persistentVolumeClaim": claim}));
        }
    }
}

/// JobSets may share a subdomain, and users may bring their own Service.
pub fn service(set: &JobSet) -> Child {
    let name = set.spec.subdomain(&set.meta).to_owned();
    let spec = json!({
        "clusterIP": "None",
        "selector": {keys::NAME: set.meta.name},
        "publishNotReadyAddresses": set.spec.network.publish_not_ready_addresses,
    });
    let metadata = TemplateMeta { name, ..TemplateMeta::default() };
    Child { may_be_shared: true, ..Child::new(set, Kind::SERVICE, "Service", metadata, spec) }
}

pub fn claim(set: &JobSet, template: &ClaimTemplate, retention: Retention) -> Child {
    let name = claim_name(&template.metadata.name, &set.meta);
    let mut metadata = TemplateMeta { name, finalizers: Vec::new(), ..template.metadata.clone() };
    metadata.labels.insert(keys::NAME.to_owned(), set.meta.name.clone());
    let kind = Kind::PERSISTENT_VOLUME_CLAIM;
    let mut claim = Child::new(set, kind, kind.name(), metadata, &template.spec);
    if retention == Retention::Retain {
        claim.manifest["metadata"]["ownerReferences"] = json!([]);
    }
    claim
}
