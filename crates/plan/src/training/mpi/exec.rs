//! The launcher starts its ranks by `exec` in idle workers, with a ServiceAccount that may exec only
//! into those pods.

use model::kind::Kind;
use model::quantity::Quantity;
use model::template::{Container, EnvVar, PodSpec, Resources, Rest, Volume, VolumeMount};
use model::training::launch::Launch;
use model::training::{Framework, LAUNCHER, Role, WORKER};
use serde_json::{Value, json};

use super::{CONFIG_VOLUME, Planner, hide_gpus};
use crate::shell;
use crate::ssh::{CONFIG_FOLDER, HOSTFILE};

/// The launcher's init container, which waits for the workers.
const DELIVERY_CONTAINER: &str = "kubectl-delivery";

const CLIENT_VOLUME: &str = "mpi-job-kubectl";
const CLIENT_FOLDER: &str = "/opt/kube";
/// The hostfile in MPICH's format.
const HYDRA_HOSTFILE: &str = "/etc/mpi/hydra-hostfile";
const REMOTE_SHELL: &str = "/etc/mpi/kubexec.sh";

impl<F: Framework> Planner<'_, F> {
    /// Creates or updates the launcher's ServiceAccount, ConfigMap, Role and RoleBinding.
    pub(super) fn equip_for_exec(&mut self, launch: Launch) {
        let Some(launcher) = self.layout.role(LAUNCHER) else { return };
        let (name, account) = (self.layout.host(launcher.rank(0)), self.account(launcher));
        if self.lacks_account(launcher, &account) {
            self.plan.create(self.equipment(Kind::SERVICE_ACCOUNT, &account, json!({})));
        }
        let binding = json!({
            "roleRef": {"apiGroup": Kind::ROLE.group(), "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.job.meta.namespace}],
        });
        for child in [
            self.equipment(
                Kind::CONFIG_MAP,
                &self.config_name(),
                json!({"data": self.files(launcher, launch)}),
            ),
            self.equipment(Kind::ROLE, &name, json!({"rules": self.rules()})),
            self.equipment(Kind::ROLE_BINDING, &name, binding),
        ] {
            let live = self.seen.other(child.kind, &child.name);
            self.plan.create_or_update(child, live.map(|live| &live.meta));
        }
    }

    pub(super) fn adapt_to_exec(&self, role: &Role, pod: &mut PodSpec) {
        let file = |name, mode| json!({"key": name, "path": name, "mode": mode});
        let mut files = vec![file("kubexec.sh", 0o555)];
        if self.layout.is_launcher(role) {
            files.extend([
                file("hostfile", 0o444),
                file("hydra-hostfile", 0o444),
                file("discover_hosts.sh", 0o555),
            ]);
            pod.rest.insert("serviceAccountName".to_owned(), json!(self.account(role)));
            pod.volumes.push(volume(CLIENT_VOLUME, "emptyDir", json!({})));
            pod.init_containers.push(self.delivery(pod.main()));
            pod.main_mut().volume_mounts.push(mount(CLIENT_VOLUME, CLIENT_FOLDER));
            add_launcher_env(pod.main_mut(), role.has_gpu());
            if self.layout.replicas(WORKER) > 0 {
                let has_own_network = !pod.has_host_network();
                add_hydra_env(pod.main_mut(), has_own_network);
            }
        } else if pod.main().command.is_empty() {
            pod.main_mut().command = vec!["sleep".to_owned()];
            pod.main_mut().args = vec!["365d".to_owned()];
        }
        pod.volumes.push(volume(
            CONFIG_VOLUME,
            "configMap",
            json!({"name": self.config_name(), "items": files}),
        ));
        pod.main_mut().volume_mounts.push(mount(CONFIG_VOLUME, CONFIG_FOLDER));
    }

    fn account(&self, launcher: &Role) -> String {
        own_account(launcher).map_or_else(|| self.layout.host(launcher.rank(0)), str::to_owned)
    }

    /// A ServiceAccount that the user names usually exists, but is not in the cache since the job
    /// does not own it. Only a rejected pod create shows that it is missing.
    fn lacks_account(&self, launcher: &Role, account: &str) -> bool {
        let not_found = format!("serviceaccount {account:?} not found");
        let is_missed = self.cx.refusals.iter().any(|refusal| refusal.message.contains(&not_found));
        self.replica_index.members.keys().all(|(role, _)| *role != LAUNCHER)
            && self.seen.other(Kind::SERVICE_ACCOUNT, account).is_none()
            && (own_account(launcher).is_none() || is_missed)
    }

    fn rules(&self) -> Vec<Value> {
        // Use the job's actual pods, not the spec: another job's pod may have a worker's name.
        let workers: Vec<_> = self.workers().map(|worker| &worker.pod.meta.name).collect();
        let mut rules = vec![
            json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}),
        ];
        // Empty `resourceNames` would allow every pod. `get` is needed to open a WebSocket.
        if !workers.is_empty() {
            let verbs = ["create", "get"];
            rules
                .push(json!({"apiGroups": [""], "resources": ["pods/exec"], "resourceNames": workers, "verbs": verbs}));
        }
        rules
    }

    fn files(&self, launcher: &Role, Launch { slots, container, .. }: Launch) -> Value {
        let own = launcher.has_gpu().then(|| self.layout.host(launcher.rank(0)));
        let hosts: Vec<_> = own.iter().cloned().chain(self.layout.hosts(WORKER)).collect();
        let workers = self.workers().filter(|it| it.is_active());
        let mut running: Vec<_> = workers.map(|worker| &worker.pod.meta.name).collect();
        running.sort();
        let echoes: String =
            own.iter().chain(running).map(|host| format!("echo {host}:{slots}\n")).collect();
        // Name the container, since a webhook may inject a mesh's proxy as the first container.
        let container = Some(container)
            .filter(|name| !name.is_empty())
            .or(self.layout.role(WORKER).and_then(default_container));
        let container = container
            .map(|name| format!(" --container {}", shell::quote(name)))
            .unwrap_or_default();
        // Launchers of adopted jobs have the real kubectl at this path, so use kubectl's syntax.
        let exec =
            format!(r#"exec {CLIENT_FOLDER}/kubectl exec "$pod"{container} -- /bin/sh -c "$*""#);
        json!({
            "hostfile": hosts.iter().map(|host| format!("{host} slots={slots}\n")).collect::<String>(),
            "hydra-hostfile": hosts.iter().map(|host| format!("{host}:{slots}\n")).collect::<String>(),
            "kubexec.sh": format!("#!/bin/sh\nset -x\npod=$1\nshift\n{exec}\n"),
            "discover_hosts.sh": format!("#!/bin/sh\n{echoes}"),
        })
    }

    /// The init container that installs the exec client and waits for the workers.
    fn delivery(&self, main: &Container) -> Container {
        let settings = &self.cx.settings.training;
        let mut resources = Resources::of((100, 512), (100, 512));
        for list in [&mut resources.requests, &mut resources.limits] {
            list.insert("ephemeral-storage".to_owned(), Quantity::mebibytes(5 << 10));
        }
        let mut container = Container {
            env: vec![
                EnvVar::new("TARGET_DIR", CLIENT_FOLDER),
                EnvVar::new("NAMESPACE", &self.job.meta.namespace),
            ],
            volume_mounts: vec![
                mount(CLIENT_VOLUME, CLIENT_FOLDER),
                mount(CONFIG_VOLUME, CONFIG_FOLDER),
            ],
            ..main.companion(DELIVERY_CONTAINER, resources)
        };
        container.rest.insert("imagePullPolicy".to_owned(), json!("IfNotPresent"));
        if let Some(image) = &settings.kubectl_delivery_image {
            container.image.clone_from(image);
        } else {
            container.image.clone_from(&settings.own_image);
            container.args =
                ["prepare-launcher", HOSTFILE, CLIENT_FOLDER].map(str::to_owned).into();
        }
        container
    }
}

fn own_account<'a>(launcher: &Role<'a>) -> Option<&'a str> {
    launcher.template.spec.rest.get("serviceAccountName")?.as_str().filter(|name| !name.is_empty())
}

/// The container that `kubectl exec` would choose if no webhook changed the pod.
fn default_container<'a>(role: &Role<'a>) -> Option<&'a str> {
    let annotated =
        role.template.metadata.annotations.get("kubectl.kubernetes.io/default-container");
    annotated.or(role.container().map(|main| &main.name)).map(String::as_str)
}

fn add_launcher_env(main: &mut Container, has_gpu: bool) {
    main.env.push(EnvVar::new("OMPI_MCA_plm_rsh_agent", REMOTE_SHELL));
    main.env.push(EnvVar::new("OMPI_MCA_orte_default_hostfile", HOSTFILE));
    // Open MPI 5 starts its ranks through PRRTE, which has its own variables.
    main.default_env(EnvVar::new("PRTE_MCA_plm_ssh_agent", REMOTE_SHELL));
    main.default_env(EnvVar::new("PRTE_MCA_prte_default_hostfile", HOSTFILE));
    // With over 64 workers, both would have workers start other workers, but only the launcher may
    // exec.
    main.default_env(EnvVar::new("OMPI_MCA_plm_rsh_no_tree_spawn", "1"));
    main.default_env(EnvVar::new("PRTE_MCA_plm_ssh_no_tree_spawn", "1"));
    if !has_gpu {
        hide_gpus(main);
    }
    main.default_env(EnvVar::new("I_MPI_HYDRA_BOOTSTRAP", "rsh"));
    main.default_env(EnvVar::new("I_MPI_HYDRA_BOOTSTRAP_EXEC", REMOTE_SHELL));
}

fn add_hydra_env(main: &mut Container, has_own_network: bool) {
    main.default_env(EnvVar::new("HYDRA_HOST_FILE", HYDRA_HOSTFILE));
    main.default_env(EnvVar::new("I_MPI_HYDRA_HOST_FILE", HYDRA_HOSTFILE));
    main.default_env(EnvVar::new("HYDRA_LAUNCHER", "rsh"));
    main.default_env(EnvVar::new("HYDRA_LAUNCHER_EXEC", REMOTE_SHELL));
    if has_own_network {
        // Otherwise workers connect back to the launcher by its hostname, which has no DNS record.
        main.default_env(EnvVar::new("HYDRA_IFACE", "eth0"));
    }
}

fn volume(name: &str, kind: &str, source: Value) -> Volume {
    Volume { name: name.to_owned(), source: Rest::from_iter([(kind.to_owned(), source)]) }
}

fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.to_owned(), mount_path: path.to_owned(), rest: Rest::new() }
}
