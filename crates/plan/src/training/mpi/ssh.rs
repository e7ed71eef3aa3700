//! The launcher reaches the workers' sshd, with a key that is made for the job.

use model::kind::Kind;
use model::template::{EnvVar, PodSpec};
use model::training::launch::{Implementation, Ssh};
use model::training::{Framework, LAUNCHER, Role, WORKER, keys};
use serde_json::json;

use super::{CONFIG_VOLUME, Planner, hide_gpus};
use crate::Child;
use crate::ssh::{self, CONFIG_FOLDER};

const KEY_VOLUME: &str = "ssh-auth";

impl<'a, F: Framework> Planner<'a, F> {
    pub(in crate::training) fn ssh(&self) -> Option<Ssh<'a>> {
        self.spec.launch()?.ssh
    }

    /// Creates or updates the job's Service, ConfigMap and Secret.
    pub(super) fn equip_for_ssh(&mut self, ssh: Ssh, slots: i32) {
        let name = &self.job.meta.name;
        let spec = json!({
            "clusterIP": "None",
            "selector": {keys::OPERATOR_NAME: F::operator_name(), keys::JOB_NAME: name},
            "publishNotReadyAddresses": ssh.is_launcher_a_worker,
        });
        let service = self.equipment(Kind::SERVICE, name, json!({"spec": spec}));
        let live = self.seen.services.iter().map(|it| &it.meta).find(|it| it.name == *name);
        self.plan.create_or_update(service, live);

        let config = self.config(ssh, slots);
        let live = self.seen.other(config.kind, &config.name).map(|live| &live.meta);
        self.plan.create_or_update(config, live);

        if self.seen.other(Kind::SECRET, &self.secret_name()).is_none() {
            self.plan.create(ssh::key_secret(self.job, self.secret_name()));
        }
    }

    fn config(&self, ssh: Ssh, slots: i32) -> Child {
        let own = || self.layout.hosts(LAUNCHER).filter(|_| ssh.is_launcher_a_worker);
        let launcher = own().zip(self.layout.role(LAUNCHER));
        let launcher =
            launcher.map(|(host, it)| ssh::own_name(self.address(&host), &it.template.spec));
        let hosts = launcher.chain(self.layout.hosts(WORKER).map(|host| self.address(&host)));
        let running =
            self.workers().filter(|it| it.is_active()).map(|it| self.layout.host(it.rank));
        let echoes = own().chain(running).map(|host| format!("echo {}\n", self.address(&host)));
        let data = json!({
            "hostfile": ssh::hostfile(ssh.implementation, hosts, slots.into()),
            "discover_hosts.sh": format!("#!/bin/sh\n{}", echoes.collect::<String>()),
        });
        self.equipment(Kind::CONFIG_MAP, &self.config_name(), json!({"data": data}))
    }

    pub(super) fn adapt_to_ssh(&self, ssh: Ssh, slots: i32, role: &Role, pod: &mut PodSpec) {
        let (name, namespace) = (&self.job.meta.name, &self.job.meta.namespace);
        pod.rest.insert("subdomain".to_owned(), json!(name));
        if pod.has_host_network() {
            pod.rest.insert("dnsPolicy".to_owned(), json!("ClusterFirstWithHostNet"));
        }
        ssh::search_in(self.cx.settings.service_host(name, namespace), pod);
        pod.add_volume(KEY_VOLUME, ssh::key_volume(&self.secret_name(), ssh.key_folder, 0o644));
        let main = pod.main_mut();
        main.mount(KEY_VOLUME, ssh.key_folder.trim_end_matches('/'), json!({}));
        main.env.push(EnvVar::new("K_MPI_JOB_ROLE", &role.label));
        if self.layout.is_launcher(role) {
            self.adapt_launcher(ssh, slots, pod);
        } else if main.command.is_empty() && main.args.is_empty() {
            main.command = ["/usr/sbin/sshd", "-De"].map(str::to_owned).into();
        }
    }

    fn adapt_launcher(&self, ssh: Ssh, slots: i32, pod: &mut PodSpec) {
        let file = |name, mode| json!({"key": name, "path": name, "mode": mode});
        let files = [file("hostfile", 0o444), file("discover_hosts.sh", 0o555)];
        let source = json!({"name": self.config_name(), "items": files});
        pod.add_volume(CONFIG_VOLUME, json!({"configMap": source}));
        let has_host_network = pod.has_host_network();
        let main = pod.main_mut();
        main.mount(CONFIG_VOLUME, CONFIG_FOLDER, json!({}));
        if !ssh.is_launcher_a_worker {
            hide_gpus(main);
        }
        // mpirun refuses an empty hostfile.
        if ssh.is_launcher_a_worker || self.layout.replicas(WORKER) > 0 {
            let env = ssh::launcher_env(ssh.implementation, slots.into());
            env.into_iter().for_each(|variable| main.default_env(variable));
        }
        // Otherwise workers connect back by the launcher's name, before that is in DNS.
        let interface = match ssh.implementation {
            Implementation::Mpich => Some("HYDRA_IFACE"),
            Implementation::Intel => Some("I_MPI_HYDRA_IFACE"),
            Implementation::OpenMpi => None,
        };
        if let Some(variable) = interface.filter(|_| !has_host_network) {
            main.default_env(EnvVar::new(variable, "eth0"));
        }
    }

    /// Whether the job has workers, and the launcher cannot start with only some of them.
    pub(in crate::training) fn needs_all_workers(&self) -> bool {
        let workers = self.layout.role(WORKER).filter(|_| self.ssh().is_some());
        workers.is_some_and(|it| it.replicas > 0 && !self.spec.is_elastic(self.layout, it))
    }

    fn address(&self, host: &str) -> String {
        let (name, namespace) = (&self.job.meta.name, &self.job.meta.namespace);
        let domain = self.layout.domain.map(|it| format!(".{it}")).unwrap_or_default();
        format!("{host}.{name}.{namespace}.svc{domain}")
    }

    fn secret_name(&self) -> String {
        format!("{}-ssh", self.job.meta.name)
    }
}
