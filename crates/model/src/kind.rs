//! Every kind that Heliostat reads or writes. Their paths are fixed, so it never walks discovery.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Each row is the variant, which bundles store, and the kind's name, API version and plural.
macro_rules! kinds {
    ($($variant:ident: $name:literal, $version:literal, $plural:literal;)*) => {
        /// A workload stands after the workloads that it creates.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind {
            $($variant),*
        }

        impl Kind {
            pub const ALL: [Kind; [$($name),*].len()] = [$(Kind::$variant),*];

            const fn names(self) -> (&'static str, &'static str, &'static str) {
                match self { $(Kind::$variant => ($name, $version, $plural)),* }
            }
        }
    };
}

kinds! {
    RayCluster: "RayCluster", "ray.io/v1", "rayclusters";
    RayJob: "RayJob", "ray.io/v1", "rayjobs";
    RayService: "RayService", "ray.io/v1", "rayservices";
    RayCronJob: "RayCronJob", "ray.io/v1", "raycronjobs";
    PyTorchJob: "PyTorchJob", "kubeflow.org/v1", "pytorchjobs";
    TFJob: "TFJob", "kubeflow.org/v1", "tfjobs";
    MPIJob: "MPIJob", "kubeflow.org/v1", "mpijobs";
    XGBoostJob: "XGBoostJob", "kubeflow.org/v1", "xgboostjobs";
    PaddleJob: "PaddleJob", "kubeflow.org/v1", "paddlejobs";
    JAXJob: "JAXJob", "kubeflow.org/v1", "jaxjobs";
    MXJob: "MXJob", "kubeflow.org/v1", "mxjobs";
    Pod: "Pod", "v1", "pods";
    Service: "Service", "v1", "services";
    Ingress: "Ingress", "networking.k8s.io/v1", "ingresses";
    Job: "Job", "batch/v1", "jobs";
    ConfigMap: "ConfigMap", "v1", "configmaps";
    Secret: "Secret", "v1", "secrets";
    PersistentVolumeClaim: "PersistentVolumeClaim", "v1", "persistentvolumeclaims";
    ServiceAccount: "ServiceAccount", "v1", "serviceaccounts";
    Role: "Role", "rbac.authorization.k8s.io/v1", "roles";
    RoleBinding: "RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings";
    NetworkPolicy: "NetworkPolicy", "networking.k8s.io/v1", "networkpolicies";
    HorizontalPodAutoscaler: "HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers";
    Route: "Route", "route.openshift.io/v1", "routes";
    Issuer: "Issuer", "cert-manager.io/v1", "issuers";
    Certificate: "Certificate", "cert-manager.io/v1", "certificates";
    Gateway: "Gateway", "gateway.networking.k8s.io/v1", "gateways";
    HTTPRoute: "HTTPRoute", "gateway.networking.k8s.io/v1", "httproutes";
    VolcanoPodGroup: "PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups";
    PluginsPodGroup: "PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups";
}

impl Kind {
    pub const fn name(self) -> &'static str {
        self.names().0
    }

    pub const fn api_version(self) -> &'static str {
        self.names().1
    }

    pub const fn plural(self) -> &'static str {
        self.names().2
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// The name that RBAC errors and CRDs use, such as `rayjobs.ray.io`.
    pub fn resource(self) -> String {
        match self.group() {
            "" => self.plural().to_owned(),
            group => format!("{}.{group}", self.plural()),
        }
    }

    /// Whether users create this kind and Heliostat reconciles it.
    pub fn is_workload(self) -> bool {
        self.family().is_some()
    }

    pub fn family(self) -> Option<Family> {
        match self.group() {
            "ray.io" => Some(Family::RAY),
            "kubeflow.org" => Some(Family::TRAINING),
            _ => None,
        }
    }

    /// The workload kind that kubectl would take this word for.
    pub fn workload_named(word: &str) -> Option<Kind> {
        let (word, group) = word.split_once('.').map_or((word, None), |(word, group)| (word, Some(group)));
        Kind::ALL.into_iter().filter(|kind| kind.is_workload()).find(|kind| {
            [kind.name(), kind.plural()].iter().any(|name| name.eq_ignore_ascii_case(word))
                && group.is_none_or(|group| group.ends_with(kind.group()))
        })
    }

    /// The kind that an object or an owner reference names, in any version.
    pub fn of(api_version: &str, name: &str) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.name() == name && kind.group() == group_of(api_version))
    }
}

/// The kinds that one of the operators that Heliostat replaces would serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Ray,
    Training,
}

impl Family {
    pub const ALL: [Family; 2] = [Family::RAY, Family::TRAINING];
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Family::RAY { "Ray workloads" } else { "training jobs" })
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Key {
        Key { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
