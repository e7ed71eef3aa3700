//! The stacks of one pod's processes, and the ephemeral container that takes them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// On training pods: the operator's image, for users who may not read its Deployment.
pub const OPERATOR_IMAGE: &str = "heliostat.dev/operator-image";
/// Kubernetes never removes an ephemeral container from its pod.
pub const MOST_DUMPS: usize = 32;
/// The limits of a dump.
pub const MOST_RANKS: usize = 128;
pub const MOST_FRAMES: usize = 64;
pub const MOST_RELATED: usize = 8;
pub const MOST_RELATED_FRAMES: usize = 12;
const CONTAINER_PREFIX: &str = "heliostat-stacks-";

/// What the container prints. The command line and the image may be of different releases, so
/// every field is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dump {
    pub ranks: Vec<RankProcess>,
    /// Each distinct command with its state, such as `python (sleeping)`.
    pub processes: Vec<String>,
    /// Why some process that may run Python could not be read.
    pub error: Option<String>,
}

/// A Python process that trains, as opposed to a launcher or a data loader.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RankProcess {
    pub pid: i32,
    /// From the variable that its launcher sets.
    pub rank: Option<u32>,
    /// Such as `sleeping` or `stopped`.
    pub state: String,
    /// The main thread's.
    pub frames: Vec<Frame>,
    pub related: Vec<Related>,
}

/// The stack of another thread, or of a child process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Related {
    pub name: String,
    pub frames: Vec<Frame>,
}

/// A stack lists the innermost frame first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub file: String,
    pub line: i32,
    pub function: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Privilege {
    /// Root with `SYS_PTRACE`, which can read any process.
    Ptrace,
    /// The same as the target container, which admission has already accepted. That is enough
    /// unless the node's kernel restricts ptrace.
    AsTarget,
}

/// The number of dumps that this pod, as raw JSON, has had.
pub fn dumps_in(pod: &Value) -> usize {
    let containers = pod["spec"]["ephemeralContainers"].as_array().into_iter().flatten();
    containers
        .filter(|it| it["name"].as_str().is_some_and(|it| it.starts_with(CONTAINER_PREFIX)))
        .count()
}

/// The ephemeral container that dumps the stacks of the container `target`.
pub fn dump_container(pod: &Value, target: &str, image: &str, privilege: Privilege) -> Value {
    let named = |list: &Value| {
        let found = list.as_array().into_iter().flatten().find(|it| it["name"] == target);
        found.cloned().unwrap_or_default()
    };
    let (spec, status) =
        (named(&pod["spec"]["containers"]), named(&pod["status"]["containerStatuses"]));
    let security = match privilege {
        Privilege::Ptrace => json!({
            "runAsUser": 0,
            "runAsNonRoot": false,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"], "add": ["SYS_PTRACE", "DAC_OVERRIDE"]},
        }),
        Privilege::AsTarget => {
            let mut security = spec["securityContext"].as_object().cloned().unwrap_or_default();
            // The user may come from the target's image, which is not this container's image.
            for (field, id) in [("runAsUser", "uid"), ("runAsGroup", "gid")] {
                if let Some(id) = status["user"]["linux"][id].as_i64() {
                    security.insert(field.to_owned(), id.into());
                }
            }
            security.into()
        }
    };
    let mut args = vec!["dump-stacks"];
    // Such a container sees the processes of every pod on the node.
    if pod["spec"]["hostPID"] == true {
        let id = status["containerID"].as_str().and_then(|id| id.rsplit('/').next());
        args.extend(["--container-id", id.unwrap_or("unknown")]);
    }
    json!({
        "name": format!("{CONTAINER_PREFIX}{}", dumps_in(pod) + 1),
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": args,
        "targetContainerName": target,
        "securityContext": security,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unprivileged_dump_runs_as_its_target_and_sees_no_other_pod() {
        let security = json!({"runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}});
        let status = json!({"name": "a", "containerID": "containerd://f00", "user": {"linux": {"uid": 7, "gid": 8}}});
        let pod = json!({
            "spec": {
                "hostPID": true,
                "containers": [{"name": "proxy"}, {"name": "a", "securityContext": security}],
                "ephemeralContainers": [{"name": "debugger"}, {"name": "heliostat-stacks-1"}],
            },
            "status": {"containerStatuses": [status]},
        });
        let container = dump_container(&pod, "a", "image", Privilege::AsTarget);
        assert_eq!(container["name"], "heliostat-stacks-2");
        assert_eq!(container["args"], json!(["dump-stacks", "--container-id", "f00"]));
        assert_eq!(
            container["securityContext"],
            json!({"runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}, "runAsUser": 7, "runAsGroup": 8})
        );
    }
}
