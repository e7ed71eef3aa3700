use model::diagnosis::{Code, Severity};
use model::ray::cluster::WorkerGroupSpec;
use model::ray::keys::NodeType;

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::COMPETING_WRITERS,
    title: "GitOps and the autoscaler both write replicas",
    text: "\
Ray's autoscaler scales a worker group by editing `replicas` in the RayCluster, and Argo CD or
Flux reverts the field to the value in Git. Workers are then created and deleted in a loop, or are
left running with nothing to scale them down.

This is reported when a GitOps tool rewrites the worker groups of a running, autoscaling cluster
and so changes a group's size. It clears ten minutes after the last write by either the tool or
the autoscaler. To fix it, configure the tool to ignore those fields. The finding shows the
configuration.",
};

/// A pod that is created within this time of a write is attributed to that write.
const POD_CREATION_SECONDS: i64 = 10;
const QUIET_SECONDS: i64 = 600;

const FOR_ARGO: &str = "\
Add this to the Application's spec:
ignoreDifferences:
  - group: ray.io
    kind: RayCluster
    jqPathExpressions:
      - .spec.workerGroupSpecs[].replicas
      - .spec.workerGroupSpecs[].scaleStrategy
syncPolicy:
  syncOptions: [RespectIgnoreDifferences=true]";
const FOR_HELM_RELEASE: &str = "\
Add this to the HelmRelease's spec:
driftDetection:
  ignore:
    - paths: [/spec/workerGroupSpecs]
      target: {kind: RayCluster}";
const FOR_KUSTOMIZATION: &str = "\
Flux cannot ignore replicas alone, so let it create the cluster but never update it. Annotate the \
manifest with:
kustomize.toolkit.fluxcd.io/ssa: IfNotPresent";
/// The prefix of each GitOps tool's field manager name, and the fix for that tool.
const TOOLS: [(&str, &str); 3] = [
    ("argocd", FOR_ARGO),
    ("helm-controller", FOR_HELM_RELEASE),
    ("kustomize-controller", FOR_KUSTOMIZATION),
];

fn check(ctx: &Context) -> Vec<Finding> {
    conflict(ctx).into_iter().collect()
}

fn conflict(ctx: &Context) -> Option<Finding> {
    let spec =
        ctx.ray.cluster.map(|ray| ray.spec).filter(|spec| spec.enable_in_tree_autoscaling)?;
    // `workerGroupSpecs` is an atomic list, so it has one field manager at a time.
    let (writer, status) =
        ctx.stored?.managers.last_writer_of("workerGroupSpecs").zip(ctx.ray.status)?;
    let tool = TOOLS.iter().find(|(manager, _)| writer.name.starts_with(manager));
    let was_resized = |group: &&WorkerGroupSpec| {
        let pods = || {
            ctx.live_pods().filter(|pod| {
                pod.ray().node_type == Some(NodeType::Worker) && pod.ray().group == group.group_name
            })
        };
        let not_being_deleted =
            pods().filter(|pod| !group.scale_strategy.workers_to_delete.contains(&pod.meta.name));
        let follows = |created: model::time::Time| {
            created >= writer.time
                && created.timestamp() <= writer.time.plus_seconds(POD_CREATION_SECONDS)
        };
        let has_grown = group.replicas > group.min_replicas
            && pods().any(|pod| follows(pod.meta.creation_timestamp));
        not_being_deleted.count() as i64 > group.wanted_pods() || has_grown
    };
    // A revert takes three generations: the creation, the autoscaler's write, and the tool's write.
    let is_revert = ctx.meta.generation >= 3
        && ctx.head().is_some_and(|head| head.meta.creation_timestamp <= writer.time);
    if let Some(((manager, fix), group)) =
        tool.filter(|_| is_revert).zip(spec.worker_group_specs.iter().find(was_resized))
    {
        let summary = format!(
            "{manager} resets the replicas of group {}, which the autoscaler also writes",
            group.group_name
        );
        let is_over = spec.wanted_workers() >= i64::from(status.available_worker_replicas)
            && ctx.has_elapsed(writer.time, QUIET_SECONDS);
        return (!is_over).then(|| ctx.finding(PAGE, Severity::Warning, summary, fix));
    }
    // After the autoscaler writes again, `managedFields` no longer shows the tool. Keep the stored
    // diagnosis until the writes stop.
    let stored = status
        .diagnosis
        .as_ref()
        .filter(|it| it.code == PAGE.code && !ctx.has_elapsed(writer.time, QUIET_SECONDS))?;
    Some(ctx.finding(PAGE, Severity::Warning, &stored.summary, &stored.fix))
}
