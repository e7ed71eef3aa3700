//! Decodes the labels and annotations of workloads' pods into compact structs.
//!
//! This saves memory in workloads with thousands of pods. Other kinds read `pod.meta.labels`.

use std::mem::take;
use std::sync::LazyLock;

use super::Pod;
use crate::interned::Interned;
use crate::jobset::keys::{NAME, PodIndex};
use crate::kind::Kind;
use crate::meta::Meta;
use crate::ray::keys::{NODE_TYPE, NodeType, RayLabels};
use crate::training::keys::RankLabels;

#[derive(Clone, Debug, Default)]
pub enum FamilyLabels {
    #[default]
    None,
    Ray(RayLabels),
    Training(RankLabels),
    /// Holds the JobSet's name.
    JobSet(Interned, PodIndex),
}

impl FamilyLabels {
    /// Removes the annotations from `meta`, and the labels too if a family decodes them.
    pub(super) fn take_from(meta: &mut Meta) -> FamilyLabels {
        let annotations = take(&mut meta.annotations);
        let is_owned_by = |kind| meta.controller.as_ref().is_some_and(|owner| owner.is(kind));
        let (is_clusters, is_jobs) = (is_owned_by(Kind::RAY_CLUSTER), is_owned_by(Kind::JOB));
        if let Some(index) = PodIndex::of(&meta.labels, &annotations).filter(|_| is_jobs) {
            let set = take(&mut meta.labels).get(NAME).unwrap_or_default().into();
            return FamilyLabels::JobSet(set, index);
        }
        let decoded = match RankLabels::of(&meta.name, &meta.labels, &annotations) {
            Some(rank) if !is_clusters => FamilyLabels::Training(rank),
            _ if is_clusters || meta.labels.contains_key(NODE_TYPE) => {
                FamilyLabels::Ray(RayLabels::of(&meta.labels, &annotations))
            }
            _ => return FamilyLabels::None,
        };
        take(&mut meta.labels);
        decoded
    }
}

impl Pod {
    /// All fields are empty unless the pod is a Ray node.
    pub fn ray(&self) -> &RayLabels {
        static EMPTY: LazyLock<RayLabels> = LazyLock::new(RayLabels::default);
        if let FamilyLabels::Ray(labels) = &self.family { labels } else { &EMPTY }
    }

    /// Present if the pod belongs to a training job.
    pub fn rank(&self) -> Option<&RankLabels> {
        if let FamilyLabels::Training(labels) = &self.family { Some(labels) } else { None }
    }

    /// Present if the pod belongs to a JobSet.
    pub fn job_set_index(&self) -> Option<PodIndex> {
        if let FamilyLabels::JobSet(_, index) = self.family { Some(index) } else { None }
    }

    pub fn is_in_job_set(&self, name: &str) -> bool {
        matches!(&self.family, FamilyLabels::JobSet(set, _) if *set == name)
    }

    /// Sorts a workload's pods for display: the head or the master first, and ranks by number.
    pub fn display_order(&self) -> impl Ord + use<> {
        let rank = self.rank().map(|rank| (rank.role.clone(), rank.index));
        let is_head = self.ray().node_type == Some(NodeType::Head);
        (!is_head, rank, self.job_set_index(), self.meta.name.clone())
    }
}
