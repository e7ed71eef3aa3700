//! Gang schedulers, behind one interface for every kind of workload.

mod volcano;
mod yunikorn;

use std::collections::BTreeMap;
use std::str::FromStr;

use model::kind::Kind;
use model::meta::{Meta, OWN_PREFIX};
use model::names::label_value;
use model::quantity::Quantity;
use model::template::{PodSpec, PodTemplate, TemplateMeta};
use model::workload::{Spec, Stored, Valid};
use serde_json::{Value, json};
pub use yunikorn::TASK_GROUPS;

use crate::{Child, Plan};

pub const ROLE: &str = "PodGroup";
/// YuniKorn and scheduler-plugins gang-schedule a Ray workload only if it has this label.
pub const OPT_IN: &str = "ray.io/gang-scheduling-enabled";
const KAI_QUEUE: &str = "kai.scheduler/queue";

pub type Amounts = BTreeMap<String, Quantity>;

#[derive(Clone, Debug, PartialEq)]
pub enum Scheduler {
    Volcano,
    YuniKorn,
    /// Holds the `schedulerName` that scheduler-plugins was installed with.
    Plugins(String),
    Kai,
}

/// Pods that must be scheduled together.
pub struct Gang<'a> {
    /// The name of the PodGroup.
    pub name: String,
    /// The workload, whose labels choose the queue.
    pub parent: &'a Meta,
    pub tasks: Vec<Task>,
    /// If false, the scheduler places each pod separately.
    pub is_gang: bool,
    /// This field and the following ones override the values derived from `tasks` and `parent`.
    pub min_member: Option<i64>,
    pub min_resources: Option<Amounts>,
    pub queue: Option<&'a str>,
    pub priority_class: Option<&'a str>,
    pub timeout_seconds: Option<i32>,
    pub network_topology: Option<Value>,
}

/// Pods of one template.
pub struct Task {
    pub name: String,
    pub pod: PodSpec,
    pub members: i64,
    /// The task counts towards `minResources` but not `minMember`, since its pods are created only
    /// after the others run.
    pub comes_later: bool,
}

impl FromStr for Scheduler {
    type Err = String;

    fn from_str(name: &str) -> Result<Scheduler, String> {
        match name {
            "volcano" => Ok(Scheduler::Volcano),
            "yunikorn" => Ok(Scheduler::YuniKorn),
            "scheduler-plugins" => Ok(Scheduler::Plugins("scheduler-plugins-scheduler".to_owned())),
            "kai-scheduler" => Ok(Scheduler::Kai),
            _ => Err("the schedulers are volcano, yunikorn, scheduler-plugins and kai-scheduler"
                .to_owned()),
        }
    }
}

impl Scheduler {
    /// A pod's `schedulerName`.
    pub fn name(&self) -> &str {
        match self {
            Scheduler::Volcano => "volcano",
            Scheduler::YuniKorn => "yunikorn",
            Scheduler::Plugins(name) => name,
            Scheduler::Kai => "kai-scheduler",
        }
    }

    /// The kind of the scheduler's PodGroups, if it uses them.
    pub fn group_kind(&self) -> Option<Kind> {
        match self {
            Scheduler::Volcano => Some(Kind::VOLCANO_POD_GROUP),
            Scheduler::Plugins(_) => Some(Kind::PLUGINS_POD_GROUP),
            Scheduler::YuniKorn | Scheduler::Kai => None,
        }
    }

    /// Creates or updates the gang's PodGroup. Returns whether the pods may be created.
    pub fn reconcile<S: Spec, T>(
        &self,
        owner: &Valid<S>,
        gang: &Gang,
        live: Option<&Stored>,
        plan: &mut Plan<T>,
    ) -> bool {
        let Some(kind) = self.group_kind().filter(|_| gang.is_gang) else { return true };
        let mut metadata = TemplateMeta { name: gang.name.clone(), ..TemplateMeta::default() };
        metadata.annotations = owner.meta.annotations.to_map();
        metadata.annotations.retain(|key, _| !key.starts_with(OWN_PREFIX));
        let mut spec =
            json!({"minMember": gang.min_member(), "minResources": gang.min_resources()});
        if *self == Scheduler::Volcano {
            volcano::complete(&mut spec, gang, live);
        } else if let Some(seconds) = gang.timeout_seconds {
            spec["scheduleTimeoutSeconds"] = json!(seconds);
        }
        plan.create_or_update(
            Child::new(owner, kind, ROLE, metadata, spec),
            live.map(|live| &live.meta),
        );
        live.is_some_and(|live| !live.meta.is_terminating())
    }

    /// Adds this scheduler's name, labels and annotations to a pod of `task`. A `schedulerName` in
    /// the template is kept.
    pub fn add_to_gang(&self, gang: &Gang, task: &str, pod: &mut PodTemplate) {
        let name = pod.spec.rest.entry("schedulerName").or_insert(json!(""));
        if *name == "" {
            *name = json!(self.name());
        }
        let labels = &mut pod.metadata.labels;
        match self {
            Scheduler::Volcano => volcano::mark(&mut pod.metadata, gang, task),
            Scheduler::YuniKorn => yunikorn::mark(&mut pod.metadata, gang, task),
            Scheduler::Plugins(_) if gang.is_gang => {
                labels.insert("scheduling.x-k8s.io/pod-group".to_owned(), label_value(&gang.name));
            }
            Scheduler::Plugins(_) => {}
            Scheduler::Kai => {
                let queue = gang.queue.or(gang.parent.label(KAI_QUEUE));
                labels.extend(queue.map(|queue| (KAI_QUEUE.to_owned(), queue.to_owned())));
            }
        }
    }
}

impl<'a> Gang<'a> {
    pub fn new(name: String, parent: &'a Meta, tasks: Vec<Task>) -> Gang<'a> {
        let (min_member, min_resources, queue, priority_class, timeout_seconds) =
            Default::default();
        Gang {
            name,
            parent,
            tasks,
            is_gang: true,
            min_member,
            min_resources,
            queue,
            priority_class,
            timeout_seconds,
            network_topology: None,
        }
    }

    fn min_member(&self) -> i64 {
        let first = self.tasks.iter().filter(|task| !task.comes_later);
        self.min_member
            .unwrap_or_else(|| first.map(|task| task.members).fold(0, i64::saturating_add))
    }

    /// The requests of the first `min_member` pods, plus those of the tasks that are created later.
    fn min_resources(&self) -> Amounts {
        let mut total = Amounts::new();
        let mut uncounted = self.min_member();
        for task in &self.tasks {
            let members = if task.comes_later { task.members } else { task.members.min(uncounted) };
            uncounted -= if task.comes_later { 0 } else { members };
            for (resource, amount) in task.demand().into_iter().filter(|_| members > 0) {
                let sum = total.entry(resource).or_default();
                *sum = [*sum, amount.times(members)].into_iter().sum();
            }
        }
        self.min_resources.clone().unwrap_or(total)
    }
}

impl Task {
    pub fn new(name: &str, pod: &PodSpec, members: i64) -> Task {
        Task { name: name.to_owned(), pod: pod.clone(), members, comes_later: false }
    }

    /// The requests of one pod.
    fn demand(&self) -> Amounts {
        let resources = self.pod.containers.iter().map(|container| &container.resources);
        let names = resources
            .flat_map(|resources| resources.requests.keys().chain(resources.limits.keys()));
        names.map(|name| (name.clone(), self.pod.demand(|other| other == name))).collect()
    }
}
