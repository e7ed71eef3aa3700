//! The operator's service account, with the chart's RBAC, and its requests from the audit log.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::{self, JSON};
use crate::program::path_from;
use crate::{Json, Namespace, Run, SERVICE_ACCOUNT, checkout, documents, helm};

/// Stands for the namespace, so that the chart is rendered only once.
const PLACEHOLDER: &str = "the-tests-namespace";

/// The account, its Role and its ClusterRole are all named after the namespace.
#[derive(Clone)]
pub struct Account {
    pub namespace: String,
    pub kubeconfig: PathBuf,
}

/// A line of the audit log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub verb: String,
    /// Such as `pods` or `rayjobs/status`; the path, if it is no resource.
    pub resource: String,
    pub name: String,
    pub code: u64,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch")
    }
}

impl Account {
    /// The account of a single-namespace installation.
    pub fn of(ns: &Namespace) -> Self {
        Self::with_chart_values(ns, "singleNamespaceInstall=true")
    }

    /// `values` is as for `helm --set`.
    pub fn with_chart_values(ns: &Namespace, values: &'static str) -> Self {
        for object in documents(&rendered(values).replace(PLACEHOLDER, &ns.name)) {
            if object.text("/kind").starts_with("Cluster") {
                let plural = object.text("/kind").to_lowercase() + "s";
                api::call(
                    "POST",
                    &format!("/apis/rbac.authorization.k8s.io/v1/{plural}"),
                    JSON,
                    &object,
                );
            } else {
                ns.create(&object);
            }
        }
        let kubeconfig = Self::kubeconfig(ns, &ns.name);
        let account = Self { namespace: ns.name.clone(), kubeconfig };
        account.wait_until_allowed("list", "", "pods", true);
        account.wait_until_allowed("create", "coordination.k8s.io", "leases", true);
        account
    }

    /// A user's kubeconfig, with the rights of these ClusterRoles in this namespace only.
    pub fn of_user(ns: &Namespace, roles: &[&str]) -> PathBuf {
        ns.create(
            &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "user"}}),
        );
        for role in roles {
            let (account, role_flag) =
                (format!("--serviceaccount={}:user", ns.name), format!("--clusterrole={role}"));
            ns.kubectl(&["create", "rolebinding", role, &role_flag, &account]).run().ok();
        }
        let kubeconfig = Self::kubeconfig(ns, "user");
        let client = api::Client::new(&kubeconfig);
        let list = || client.send("GET", &crate::RUN.path(&ns.name), JSON, String::new());
        crate::eventually("the roles to take effect", list, Result::is_ok).unwrap();
        kubeconfig
    }

    /// Writes a kubeconfig for one of the namespace's service accounts.
    pub fn kubeconfig(ns: &Namespace, account: &str) -> PathBuf {
        let request = json!({"spec": {}});
        let token =
            api::call("POST", &(ns.path(SERVICE_ACCOUNT, account) + "/token"), JSON, &request);
        let config = documents(&fs::read_to_string(path_from("KUBECONFIG")).unwrap())
            .remove(0)
            .with("/users/0/user", json!({"token": token["status"]["token"]}))
            .with("/contexts/0/context/namespace", &*ns.name);
        let kubeconfig =
            path_from("HELIOSTAT_CLUSTER_DIR").join(format!("{}-{account}.conf", ns.name));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        kubeconfig
    }

    /// The authorizer learns of a Role a moment after it is stored.
    pub fn wait_until_allowed(&self, verb: &str, group: &str, resource: &str, is_allowed: bool) {
        let attributes = json!({"namespace": self.namespace, "verb": verb, "group": group, "resource": resource});
        let review = json!({"spec": {"user": self.user(), "resourceAttributes": attributes}});
        let look = || {
            api::call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", JSON, &review)
        };
        crate::eventually("a change of permissions", look, |review| {
            review["status"]["allowed"] == is_allowed
        });
    }

    pub fn user(&self) -> String {
        format!("system:serviceaccount:{0}:{0}", self.namespace)
    }

    /// The account's requests that have been answered so far, in order. A watch counts once it
    /// starts.
    pub fn requests(&self) -> Vec<Request> {
        let log = fs::read(path_from("HELIOSTAT_CLUSTER_DIR").join("log/audit.log")).unwrap();
        let (log, user) =
            (String::from_utf8_lossy(&log), format!("\"username\":\"{}\"", self.user()));
        let lines =
            log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(&user));
        let entries = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries
            .filter(|it| (it["verb"] == "watch") == (it["stage"] == "ResponseStarted"))
            .map(request)
            .collect()
    }

    /// The account's writes, except Leases and Events, which are sent outside reconciles.
    pub fn writes(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(|it| it.is_write() && !matches!(&*it.resource, "leases" | "events"))
            .collect()
    }
}

fn request(entry: Value) -> Request {
    let resource = match (entry.text("/objectRef/resource"), entry.text("/objectRef/subresource")) {
        ("", _) => entry.text("/requestURI").to_owned(),
        (resource, "") => resource.to_owned(),
        (resource, subresource) => format!("{resource}/{subresource}"),
    };
    let code = entry.at("/responseStatus/code").as_u64().unwrap_or_default();
    Request {
        verb: entry.text("/verb").to_owned(),
        resource,
        name: entry.text("/objectRef/name").to_owned(),
        code,
    }
}

fn rendered(values: &'static str) -> String {
    static RENDERED: LazyLock<Mutex<HashMap<&str, String>>> = LazyLock::new(Mutex::default);
    let render = || {
        helm(&[
            "template",
            "--namespace",
            PLACEHOLDER,
            "--set",
            &format!("fullnameOverride={PLACEHOLDER},{values}"),
        ])
        .args([
            "--show-only",
            "templates/serviceaccount.yaml",
            "--show-only",
            "templates/rbac.yaml",
        ])
        .arg(checkout().join("deploy/helm/heliostat"))
        .run()
        .ok()
    };
    RENDERED.lock().entry(values).or_insert_with(render).clone()
}
