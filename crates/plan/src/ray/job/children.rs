//! A job's RayCluster, and the head Service that keeps its name across attempts.

use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayClusterSpec;
use model::ray::job::{RayJob, SPEC_DIGESTS, SubmissionMode};
use model::ray::job_status::RayJobStatus;
use model::ray::{keys, names};
use model::restarts::RESTARTS;
use model::template::TemplateMeta;
use model::{StringMap, string_map};
use serde_json::json;

use super::{JobPlan, Observed, submitter};
use crate::gang::Scheduler;
use crate::ray::head_service;
use crate::{Child, Settings, Target};

pub fn origin_labels(job: &RayJob) -> StringMap {
    string_map([
        (keys::ORIGIN_NAME, &label_value(&job.meta.name)),
        (keys::ORIGIN_KIND, Kind::RAY_JOB.name()),
    ])
}

pub fn cluster(
    job: &RayJob,
    status: &RayJobStatus,
    spec: &RayClusterSpec,
    settings: &Settings,
) -> Child {
    let mode = job.spec.submission_mode;
    let mut metadata = TemplateMeta {
        name: status.ray_cluster_name.clone(),
        labels: job.meta.labels.to_map(),
        annotations: job.meta.annotations.to_map(),
        finalizers: Vec::new(),
    };
    metadata.labels.extend(origin_labels(job));
    metadata.labels.extend(string_map([(keys::SUBMISSION_MODE, mode.as_str())]));
    metadata.annotations.retain(|key, _| {
        ![keys::SUBMITTED_TO, keys::RAY_SESSION, keys::PREVIOUS_HEAD, RESTARTS, SPEC_DIGESTS]
            .contains(&&**key)
    });

    if settings.ray.scheduler == Some(Scheduler::YuniKorn) {
        // YuniKorn creates placeholders from the first pod's annotation, so that annotation must
        // already include the submitter.
        let gang = super::gang::of(&Scheduler::YuniKorn, job, spec);
        if gang.is_gang {
            metadata.annotations.extend(gang.task_groups());
        }
    }

    let mut written = job.written("rayClusterSpec");
    if mode == SubmissionMode::Sidecar
        && let Some(template) = written.pointer_mut("/headGroupSpec/template")
    {
        let mut head = spec.head().template.clone();
        head.spec.containers.push(submitter::sidecar(job, status, spec, settings));
        head.spec.restart_policy = "Never".to_owned();
        *template = json!(head);
        metadata.annotations.extend(string_map([(keys::NO_HEAD_RESTART, "true")]));
    }
    Child::new(job, Kind::RAY_CLUSTER, "RayCluster", metadata, written)
}

pub fn job_service(job: &RayJob, seen: &Observed, settings: &Settings, plan: &mut JobPlan) {
    let Some((spec, cluster)) = job.spec.own_cluster().zip(seen.cluster.as_ref()) else { return };
    let name = names::head_service(&job.meta.name);
    let mut wanted = head_service::for_head(&cluster.meta.name, spec, true, settings);
    if wanted.metadata.name == name {
        return;
    }
    if let Some(live) = seen.services.iter().find(|live| live.meta.name == name) {
        if live.spec.selector.get(keys::CLUSTER)
            != wanted.spec.selector.get(keys::CLUSTER).map(String::as_str)
        {
            let patch = vec![("/spec/selector".to_owned(), json!(wanted.spec.selector))];
            plan.patch(Target::new(Kind::SERVICE, "Service", &live.meta), patch);
        }
        return;
    }
    wanted.metadata.name = name;
    wanted.metadata.labels.extend(origin_labels(job));
    wanted.metadata.labels.extend(head_service::head_labels(&job.meta.name));
    // The cluster's own Service already has any fixed node port or IP.
    wanted.spec.ports.iter_mut().for_each(|port| port.node_port = None);
    if wanted.spec.cluster_ip != "None" {
        wanted.spec.cluster_ip.clear();
        wanted.spec.rest.retain(|field, _| {
            !matches!(&**field, "clusterIPs" | "loadBalancerIP" | "healthCheckNodePort")
        });
    }
    plan.create(Child::new(job, Kind::SERVICE, "Service", wanted.metadata, wanted.spec));
}
