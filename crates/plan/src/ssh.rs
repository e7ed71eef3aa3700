//! What every MPI launcher needs to reach its hosts over SSH.

use model::kind::Kind;
use model::template::{EnvVar, PodSpec, TemplateMeta};
use model::training::launch::{Implementation, ROOTS_SSH_FOLDER};
use model::workload::{Spec, Valid};
use serde_json::{Value, json};

use crate::Child;
use crate::child::{Generated, SSH_PRIVATE_KEY, SSH_PUBLIC_KEY, append};

pub const CONFIG_FOLDER: &str = "/etc/mpi";
pub const HOSTFILE: &str = "/etc/mpi/hostfile";
/// A host's name can resolve before its sshd listens.
const SSH_FLAGS: &str = "-o ConnectionAttempts=10";

pub fn key_secret<S: Spec>(owner: &Valid<S>, name: String) -> Child {
    let metadata = TemplateMeta { name, ..TemplateMeta::default() };
    let fields = json!({"type": "kubernetes.io/ssh-auth", "immutable": true});
    let secret = Child::without_spec(owner, Kind::SECRET, "SSHKey", metadata, fields);
    Child { generated: Some(Generated::SshKey), ..secret }
}

/// The source of the volume that is mounted at `folder`. The files belong to root, and ssh refuses
/// a key that belongs to its user and that others may read. `mode` is for any other user's folder.
pub fn key_volume(secret: &str, folder: &str, mode: u16) -> Value {
    let mode = if folder.trim_end_matches('/') == ROOTS_SSH_FOLDER { 0o600 } else { mode };
    let items = json!([
        {"key": SSH_PRIVATE_KEY, "path": "id_rsa", "mode": mode},
        {"key": SSH_PUBLIC_KEY, "path": "id_rsa.pub"},
        {"key": SSH_PUBLIC_KEY, "path": "authorized_keys"},
    ]);
    json!({"secret": {"secretName": secret, "items": items}})
}

pub fn hostfile(
    implementation: Implementation,
    hosts: impl Iterator<Item = String>,
    slots: i64,
) -> String {
    let separator = if implementation == Implementation::OpenMpi { " slots=" } else { ":" };
    hosts.map(|host| format!("{host}{separator}{slots}\n")).collect()
}

/// The name of a launcher that runs ranks too, for its own hostfile. An MPI must recognise that
/// name, or it tries SSH to itself. Open MPI 5 only compares it with the host name, and the others
/// look it up before DNS has a new pod.
pub fn own_name(address: String, launcher: &PodSpec) -> String {
    match address.split_once('.') {
        Some((host, _)) if !launcher.has_host_network() => host.to_owned(),
        _ => address,
    }
}

/// Lets a pod look up the launcher by its host name.
pub fn search_in(domain: String, pod: &mut PodSpec) {
    append(pod.rest.entry("dnsConfig").or_insert(json!({})), &["searches"], json!(domain));
}

pub fn launcher_env(implementation: Implementation, slots: i64) -> Vec<EnvVar> {
    let slots = slots.to_string();
    let variables: &[(&str, &str)] = match implementation {
        // Open MPI 4 reads the `OMPI` names, and Open MPI 5 the `PRTE` ones.
        Implementation::OpenMpi => &[
            ("OMPI_MCA_orte_default_hostfile", HOSTFILE),
            ("PRTE_MCA_prte_default_hostfile", HOSTFILE),
            ("OMPI_MCA_orte_keep_fqdn_hostnames", "true"),
            ("PRTE_MCA_prte_keep_fqdn_hostnames", "true"),
            ("OMPI_MCA_orte_set_default_slots", &slots),
            ("PRTE_MCA_prte_set_default_slots", &slots),
            ("OMPI_MCA_plm_rsh_args", SSH_FLAGS),
            ("PRTE_MCA_plm_ssh_args", SSH_FLAGS),
        ],
        Implementation::Intel => &[
            ("I_MPI_HYDRA_HOST_FILE", HOSTFILE),
            ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", SSH_FLAGS),
            ("I_MPI_PERHOST", &slots),
        ],
        Implementation::Mpich => {
            &[("HYDRA_HOST_FILE", HOSTFILE), ("HYDRA_LAUNCH_EXTRA_ARGS", SSH_FLAGS)]
        }
    };
    variables.iter().map(|&(name, value)| EnvVar::new(name, value)).collect()
}
