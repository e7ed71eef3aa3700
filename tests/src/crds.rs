//! Changes to the CRDs, which last as long as one test.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::api::{self, JSON, MERGE_PATCH};
use crate::program::path_from;
use crate::{Json, Namespace, Run, TIMEOUT, documents, eventually, eventually_within, heliostat};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

static SHIPPED: LazyLock<Vec<Value>> =
    LazyLock::new(|| documents(&heliostat(&["crds"]).run().ok()));

/// Installs a permanent, schemaless CRD for another project's kind. The test acts as that project's
/// controller.
pub fn serve_foreign_kind(kind: crate::Kind, name: &str) {
    let (group, version) = kind.0.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}]);
    let crd = json!({
        "metadata": {"name": format!("{}.{group}", kind.1), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": name, "plural": kind.1}, "versions": versions},
    });
    if let Err(refusal) = api::send("POST", CRDS, JSON, &crd) {
        assert_eq!(refusal.code, 409, "{}", refusal.message);
    }
    eventually(
        "the CRD to take effect",
        || api::find(&kind.path("default")).is_some(),
        |is_served| *is_served,
    );
}

pub fn serve_cert_managers_kinds() {
    serve_foreign_kind(crate::Kind("cert-manager.io/v1", "issuers"), "Issuer");
    serve_foreign_kind(crate::CERTIFICATE, "Certificate");
}

/// One of our CRDs, to change or remove. Dropping this puts it back.
pub struct Crd<'a> {
    ns: &'a Namespace,
    plural: &'a str,
}

impl<'a> Crd<'a> {
    pub fn borrow(ns: &'a Namespace, plural: &'a str) -> Self {
        assert!(ns.is_exclusive(), "a test that changes CRDs needs Namespace::exclusive");
        Self { ns, plural }
    }

    /// Serves MPIJob `v2beta1` in place of `v1`.
    pub fn mpi_job_v2(ns: &'a Namespace) -> Self {
        let crds = documents(&heliostat(&["crds", "--mpijob-version=v2beta1"]).run().ok());
        let crd = Crd::borrow(ns, "mpijobs");
        crd.install(crds.iter().find(|it| it.name() == "mpijobs.kubeflow.org").unwrap());
        crate::program::clear_kubectls_cache();
        crd
    }

    pub fn shipped(&self) -> Value {
        SHIPPED.iter().find(|crd| crd.at("/spec/names/plural") == self.plural).unwrap().clone()
    }

    fn group(&self) -> String {
        self.shipped().text("/spec/group").to_owned()
    }

    fn api_version(&self) -> String {
        let crd = api::find(&self.path()).unwrap_or_else(|| self.shipped());
        format!("{}/{}", self.group(), crd.text("/spec/versions/0/name"))
    }

    /// Also removes every object of the kind.
    pub fn remove(&self) {
        let path = self.path();
        if api::find(&path).is_none() {
            return;
        }
        // The operators of earlier tests are gone, and will not remove their finalizers.
        let objects = api::get(&format!("/apis/{}/{}", self.api_version(), self.plural));
        for object in
            objects.items("/items").iter().filter(|it| !it.items("/metadata/finalizers").is_empty())
        {
            let collection = crate::Kind(&self.api_version(), self.plural)
                .path(object.text("/metadata/namespace"));
            let patch = json!({"metadata": {"finalizers": null}});
            let _ =
                api::send("PATCH", &format!("{collection}/{}", object.name()), MERGE_PATCH, &patch);
        }
        api::send("DELETE", &path, JSON, &Value::Null).unwrap();
        self.wait_until_served(false);
        eventually("the CRD to go", || api::find(&path).is_some(), |exists| !exists);
    }

    /// Deletes and recreates the CRD, because the server does not signal when an edited schema
    /// applies.
    pub fn install(&self, crd: &Value) {
        self.serve(crd);
        self.wait_until_it_can_own();
    }

    /// Like [`Self::install`], but returns as soon as objects can be created.
    pub fn serve(&self, crd: &Value) {
        self.remove();
        api::send("POST", CRDS, JSON, crd).unwrap();
        self.wait_until_served(true);
    }

    /// Waits until the kind can be used in owner references. Their admission plugin discovers a new
    /// kind up to 30 s late, and skips administrators, so this checks as another user.
    fn wait_until_it_can_own(&self) {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let object = |kind: &str| json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": {"name": "owner"}});
        let rule = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["create", "update"]});
        self.ns.apply(&object("Role").with("/rules", json!([rule])));
        let binding =
            object("RoleBinding").with("/subjects", json!([{"kind": "User", "name": "owner"}]));
        self.ns.apply(
            &binding.with("/roleRef", json!({"apiGroup": RBAC, "kind": "Role", "name": "owner"})),
        );

        let kind = self.shipped()["spec"]["names"]["kind"].take();
        let owner = json!({"apiVersion": self.api_version(), "kind": kind, "name": "a", "uid": "a", "blockOwnerDeletion": true});
        let child = json!({"metadata": {"name": "child", "ownerReferences": [owner]}});
        let file = path_from("HELIOSTAT_CLUSTER_DIR").join("child.json");
        std::fs::write(&file, child.to_string()).unwrap();
        let path = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", self.ns.name);
        let create = || {
            self.ns
                .kubectl(&["--as=owner", "create", "--raw", &path, "-f"])
                .arg(&file)
                .output()
                .unwrap()
        };
        eventually_within(2 * *TIMEOUT, "the kind to be known as an owner", create, |it| {
            it.status.success()
        });
    }

    pub fn wait_until_served(&self, is_wanted: bool) {
        let path = crate::Kind(&self.api_version(), self.plural).path(&self.ns.name);
        let look = || {
            api::send("GET", &path, JSON, &Value::Null).map_or_else(|refusal| refusal.code, |_| 200)
        };
        eventually("the CRD to take effect", look, |code| {
            *code == if is_wanted { 200 } else { 404 }
        });
    }

    fn path(&self) -> String {
        format!("{CRDS}/{}.{}", self.plural, self.group())
    }
}

impl Drop for Crd<'_> {
    fn drop(&mut self) {
        crate::clean_up(|| {
            let (shipped, live) = (self.shipped(), api::find(&self.path()).unwrap_or_default());
            let schema = "/spec/versions/0/schema";
            if live.at(schema) != shipped.at(schema) {
                self.serve(&shipped);
                crate::program::clear_kubectls_cache();
            }
            self.wait_until_it_can_own();
        });
    }
}
