//! A job's roles with every default applied, and the names of its ranks.

use super::spec::{ReplicaSpec, RestartPolicy};
use super::{Facts, Framework, LAUNCHER, WORKER};
use crate::meta::Meta;
use crate::template::{Container, PodTemplate};

pub struct Layout<'a> {
    pub meta: &'a Meta,
    pub facts: &'static Facts,
    pub roles: Vec<Role<'a>>,
    /// The cluster's DNS domain, if addresses should include it.
    pub domain: Option<&'a str>,
    leaders: &'static [&'static str],
}

pub struct Role<'a> {
    /// The canonical spelling, whichever case the user wrote.
    pub name: &'a str,
    /// In lower case, as in names and labels.
    pub label: String,
    /// The role's field path in the job.
    pub path: String,
    pub replicas: i32,
    pub restart_policy: RestartPolicy,
    pub template: &'a PodTemplate,
    /// The index of the container that runs the framework.
    pub main: usize,
    pub port: i32,
}

/// A role and an index, which identify one pod of a job.
#[derive(Clone, Copy)]
pub struct Rank<'a> {
    pub role: &'a Role<'a>,
    pub index: i32,
}

impl<'a> Layout<'a> {
    pub fn of<F: Framework>(meta: &'a Meta, spec: &'a F) -> Layout<'a> {
        let facts = &F::FACTS;
        let mut roles: Vec<_> =
            spec.parts().0.iter().map(|(key, role)| Role::of(facts, key, role)).collect();
        roles.sort_by_key(|role| {
            facts.roles.iter().position(|name| *name == role.name).unwrap_or(usize::MAX)
        });
        Layout { meta, facts, roles, domain: None, leaders: F::LEADERS }
    }

    pub fn role(&self, name: &str) -> Option<&Role<'a>> {
        self.roles.iter().find(|role| role.name == name)
    }

    pub fn replicas(&self, role: &str) -> i32 {
        self.role(role).map_or(0, |role| role.replicas)
    }

    /// The total number of pods.
    pub fn size(&self) -> i64 {
        self.roles.iter().map(|role| i64::from(role.replicas)).sum()
    }

    /// See [`Framework::LEADERS`].
    pub fn leader(&self) -> Option<&Role<'a>> {
        let preferred = self.leaders.iter().filter_map(|name| self.role(name));
        preferred.chain(&self.roles).find(|role| role.replicas > 0)
    }

    pub fn leads(&self, role: &Role) -> bool {
        self.leader().is_some_and(|leader| leader.name == role.name)
    }

    /// A rank's host name, which is also the name of its pod, or of the Job that creates the pod.
    pub fn host(&self, rank: Rank) -> String {
        if self.is_launcher(rank.role) {
            format!("{}-launcher", self.meta.name)
        } else {
            format!("{}-{}-{}", self.meta.name, rank.role.label, rank.index)
        }
    }

    /// The hosts of a role's ranks, in order.
    pub fn hosts(&self, role: &str) -> impl Iterator<Item = String> {
        self.role(role).into_iter().flat_map(Role::ranks).map(|rank| self.host(rank))
    }

    pub fn is_launcher(&self, role: &Role) -> bool {
        role.name == LAUNCHER && self.facts.endpoint.is_none()
    }
}

impl<'a> Role<'a> {
    fn of(facts: &Facts, key: &'a str, spec: &'a ReplicaSpec) -> Role<'a> {
        let name =
            facts.roles.iter().copied().find(|name| name.eq_ignore_ascii_case(key)).unwrap_or(key);
        let containers = &spec.template.spec.containers;
        let main = facts
            .endpoint
            .and_then(|it| containers.iter().position(|c| c.name == it.container))
            .unwrap_or(0);
        let own_port = |name| containers.get(main)?.port_named(name);
        let is_launched = name == WORKER && facts.endpoint.is_none();
        Role {
            name,
            label: name.to_lowercase(),
            path: format!("spec.{}.{key}", facts.roles_field),
            replicas: spec.replicas.unwrap_or(if is_launched { 0 } else { 1 }),
            restart_policy: match spec.restart_policy {
                RestartPolicy::Unset => facts.restart_policy,
                own => own,
            },
            template: &spec.template,
            main,
            port: facts.endpoint.map_or(0, |it| own_port(it.port_name).unwrap_or(it.port)),
        }
    }

    pub fn container(&self) -> Option<&'a Container> {
        self.template.spec.containers.get(self.main)
    }

    /// The field path of that container's command.
    pub fn command_path(&self) -> Option<String> {
        let field = if self.container()?.command.is_empty() { "args" } else { "command" };
        Some(format!("{}.template.spec.containers[{}].{field}", self.path, self.main))
    }

    pub fn has_gpu(&self) -> bool {
        let mut limits = self
            .template
            .spec
            .containers
            .iter()
            .flat_map(|container| container.resources.limits.keys());
        limits.any(|resource| resource.contains("gpu"))
    }

    pub fn rank(&self, index: i32) -> Rank<'_> {
        Rank { role: self, index }
    }

    pub fn ranks(&self) -> impl Iterator<Item = Rank<'_>> {
        (0..self.replicas).map(|index| self.rank(index))
    }
}
