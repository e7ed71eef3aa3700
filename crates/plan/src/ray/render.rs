//! The children that the operator would create, found by running the planners as if each child came up at once.

use std::sync::Arc;

use jiff::Timestamp;
use model::kind::Kind;
use model::object::Object;
use model::ray::cluster::{RayCluster, RayClusterSpec};
use model::ray::cluster_status::{READY, RayClusterStatus};
use model::ray::job::RayJob;
use model::ray::job_status::RayJobStatus;
use model::ray::keys::NodeType;
use serde_json::{Value, json};

use super::{cluster, job};
use crate::{Action, Child, Context, PodBatch, PodNames, Settings};

/// More than the longest chain of children that wait for each other.
const PASSES: usize = 8;
/// The most pods of one group that are spelt out.
pub const MOST_LISTED: usize = 256;

/// One child, or the pods of one group.
#[derive(Debug)]
pub struct Planned {
    /// The first, if there are several. An owner that does not exist yet has an empty UID.
    pub child: Child,
    /// How many there would be.
    pub count: i64,
    batch: Option<PodBatch>,
}

impl Planned {
    /// The Ray group, for Ray's pods.
    pub fn group(&self) -> Option<&str> {
        self.batch.as_ref().map(|batch| &*batch.group)
    }

    /// Each manifest, up to [`MOST_LISTED`].
    pub fn manifests(&self) -> Vec<Value> {
        match &self.batch {
            Some(batch) => batch.pods.iter().take(MOST_LISTED).map(|pod| batch.child(pod).manifest).collect(),
            None => vec![self.child.manifest.clone()],
        }
    }

    /// The pod that this is, or the one that Kubernetes makes of a Job.
    pub fn pod(&self) -> Option<Value> {
        let manifest = &self.child.manifest;
        match self.child.kind {
            Kind::Pod => Some(manifest.clone()),
            Kind::Job => {
                let template = &manifest["spec"]["template"];
                let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
                    "name": model::names::derive(&self.child.name, "-pod", model::names::is_subdomain),
                    "namespace": manifest["metadata"]["namespace"],
                }});
                for field in ["labels", "annotations"] {
                    pod["metadata"][field] = template["metadata"][field].clone();
                }
                Some(pod)
            }
            _ => None,
        }
    }

    fn is_same_as(&self, other: &Planned) -> bool {
        let (this, that) = (&self.child, &other.child);
        (this.kind, this.role, self.group()) == (that.kind, that.role, other.group())
            && (self.batch.is_some() || this.name == that.name)
    }

    /// As the operator would see it once it is up.
    fn observed(&self) -> Option<Object> {
        let mut manifest = self.child.manifest.clone();
        if self.child.kind == Kind::Pod {
            manifest["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        }
        Object::decode(self.child.kind, manifest.to_string().as_bytes()).ok()
    }
}

/// Every child of a new cluster, in the order of creation.
pub fn cluster(cluster: &RayCluster, settings: &Settings) -> Vec<Planned> {
    missing_from_cluster(cluster, &RayClusterStatus::default(), &cluster::Observed::default(), settings)
}

/// The children that a cluster lacks, including those that wait for others.
pub fn missing_from_cluster(
    cluster: &RayCluster,
    status: &RayClusterStatus,
    seen: &cluster::Observed,
    settings: &Settings,
) -> Vec<Planned> {
    bring_up(cluster, status.clone(), seen, settings).0
}

/// Every child of a new job, and those of its cluster. A job that selects a cluster gets a submitter only if
/// that cluster is given.
pub fn job(job: &RayJob, selected: Option<&RayCluster>, settings: &Settings) -> Vec<Planned> {
    let fresh = |cluster: &RayCluster| bring_up(cluster, Default::default(), &Default::default(), settings);
    let mut seen = job::Observed { cluster: selected.map(|cluster| fresh(cluster).1), ..job::Observed::default() };
    let (mut status, mut all) = (RayJobStatus::default(), Vec::new());
    for _ in 0..PASSES {
        let plan = job::plan(job, &status, &seen, &context(settings, &PodNames::default()));
        status = plan.status;
        for planned in creations(plan.actions, &all) {
            let mut below = Vec::new();
            match planned.observed() {
                Some(Object::Service(service)) => seen.services.push(service),
                Some(Object::Job(submitter)) => seen.submitter = Some(submitter),
                Some(Object::Workload(stored)) => {
                    if let Ok(cluster) = stored.validate::<RayClusterSpec>() {
                        let (children, up) = fresh(&cluster);
                        (below, seen.cluster) = (children, Some(up));
                    }
                }
                _ => {}
            }
            all.push(planned);
            all.append(&mut below);
        }
    }
    all
}

/// The children that a job lacks at its present stage. Those of its cluster are not among them.
pub fn missing_from_job(
    job: &RayJob,
    status: &RayJobStatus,
    seen: &job::Observed,
    settings: &Settings,
) -> Vec<Planned> {
    creations(job::plan(job, status, seen, &context(settings, &PodNames::default())).actions, &[])
}

/// What is created on the way, and the cluster at the end. One pod stands for its group.
fn bring_up(
    cluster: &RayCluster,
    mut status: RayClusterStatus,
    at_first: &cluster::Observed,
    settings: &Settings,
) -> (Vec<Planned>, job::ObservedCluster) {
    let (mut seen, mut all) = (at_first.clone(), Vec::new());
    for _ in 0..PASSES {
        let plan = cluster::plan(cluster, &status, &seen, &context(settings, &PodNames::default()));
        status = plan.status;
        let created = creations(plan.actions, &all);
        if created.is_empty() {
            break;
        }
        for mut planned in created {
            match planned.observed() {
                Some(Object::Pod(pod)) if pod.ray.node_type == Some(NodeType::Worker) => {
                    planned.count = planned.count.max(missing_workers(cluster, &pod.ray.group, at_first));
                }
                Some(Object::Pod(head)) => seen.pods.push(head),
                Some(Object::Service(service)) => seen.services.push(service),
                Some(Object::Ingress(ingress)) => seen.ingresses.push(ingress),
                _ => {}
            }
            all.push(planned);
        }
    }
    READY.clone_into(&mut status.state);
    (all, job::ObservedCluster { meta: cluster.meta.clone(), spec: Some(cluster.spec.clone()), status, children: seen })
}

/// A large group takes several passes, so its first batch does not tell.
fn missing_workers(cluster: &RayCluster, name: &str, seen: &cluster::Observed) -> i64 {
    let is_member = |pod: &&Arc<model::view::Pod>| pod.ray.node_type == Some(NodeType::Worker) && pod.ray.group == name;
    let group = cluster.spec.worker_group_specs.iter().find(|group| group.group_name == name);
    group.map_or(0, |group| group.wanted_pods()) - seen.pods.iter().filter(is_member).count() as i64
}

/// Time stands still at its beginning, so no deadline passes.
fn context<'a>(settings: &'a Settings, pod_names: &'a PodNames) -> Context<'a> {
    Context { now: Timestamp::UNIX_EPOCH, settings, pod_names, refusals: &[], diagnosis: None }
}

fn creations(actions: Vec<Action>, known: &[Planned]) -> Vec<Planned> {
    let planned = actions.into_iter().filter_map(|action| match action {
        Action::Create(child) => Some(Planned { child, count: 1, batch: None }),
        Action::CreatePods(batch) => Some(Planned {
            child: batch.child(batch.pods.first()?),
            count: batch.pods.len() as i64,
            batch: Some(batch),
        }),
        _ => None,
    });
    planned.filter(|new| !known.iter().any(|known| known.is_same_as(new))).collect()
}

#[cfg(test)]
mod tests {
    use model::workload::{Spec, Stored, Valid};

    use super::*;

    fn valid<S: Spec>(spec: Value) -> Valid<S> {
        let object = json!({"metadata": {"name": "a", "namespace": "team"}, "spec": spec});
        serde_json::from_str::<Stored>(&object.to_string()).unwrap().validate().unwrap()
    }

    fn cluster_spec(replicas: i32) -> Value {
        let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray:1"}]}});
        json!({
            "headGroupSpec": {"template": template, "enableIngress": true},
            "workerGroupSpecs": [{"groupName": "cpu", "replicas": replicas, "template": template}],
        })
    }

    fn roles(planned: &[Planned]) -> Vec<(&str, i64)> {
        planned.iter().map(|it| (it.child.role, it.count)).collect()
    }

    #[test]
    fn a_job_has_its_clusters_children_too() {
        let spec = json!({"entrypoint": "true", "rayClusterSpec": cluster_spec(3), "activeDeadlineSeconds": 1});
        let planned = job(&valid(spec), None, &Settings::default());
        let cluster = [("RayCluster", 1), ("Service", 1), ("Ingress", 1), ("HeadPod", 1), ("WorkerPod", 3)];
        assert_eq!(roles(&planned), [&cluster[..], &[("RayJobSubmitter", 1), ("Service", 1)]].concat());
        assert_eq!(planned[5].pod().unwrap()["spec"]["containers"][0]["image"], "ray:1");
    }

    #[test]
    fn a_selected_cluster_is_not_among_the_children() {
        let selecting = valid(json!({"entrypoint": "true", "clusterSelector": {"ray.io/cluster": "a"}}));
        let planned = job(&selecting, Some(&valid(cluster_spec(1))), &Settings::default());
        assert_eq!(roles(&planned), [("RayJobSubmitter", 1)]);
    }

    #[test]
    fn a_huge_group_is_counted_and_not_spelt_out() {
        let workers = cluster(&valid(cluster_spec(20_000)), &Settings::default()).pop().unwrap();
        assert_eq!((workers.count, workers.manifests().len()), (20_000, MOST_LISTED));
    }

    #[test]
    fn children_that_exist_are_not_missing() {
        let (spec, settings) = (valid(cluster_spec(3)), Settings::default());
        let (planned, mut up) = bring_up(&spec, Default::default(), &Default::default(), &settings);
        let Some(Object::Pod(worker)) = planned[3].observed() else { panic!("{planned:?}") };
        up.children.pods.push(worker);
        assert_eq!(roles(&missing_from_cluster(&spec, &up.status, &up.children, &settings)), [("WorkerPod", 2)]);
    }
}
