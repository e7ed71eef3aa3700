//! Kinds that Kubernetes and other projects define, and that Heliostat reads or creates.

use super::{Kind, KindInfo};

impl Kind {
    pub const POD: Kind = Kind(&KindInfo::new("v1", "Pod", "pods"));
    pub const NAMESPACE: Kind =
        Kind(&KindInfo::new("v1", "Namespace", "namespaces").cluster_scoped());
    pub const NODE: Kind = Kind(&KindInfo::new("v1", "Node", "nodes").cluster_scoped());
    pub const SERVICE: Kind = Kind(&KindInfo::new("v1", "Service", "services"));
    pub const INGRESS: Kind = Kind(&KindInfo::new("networking.k8s.io/v1", "Ingress", "ingresses"));
    pub const JOB: Kind = Kind(&KindInfo::new("batch/v1", "Job", "jobs"));
    pub const CONFIG_MAP: Kind = Kind(&KindInfo::new("v1", "ConfigMap", "configmaps"));
    pub const SECRET: Kind = Kind(&KindInfo::new("v1", "Secret", "secrets"));
    pub const PERSISTENT_VOLUME_CLAIM: Kind =
        Kind(&KindInfo::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims"));
    pub const SERVICE_ACCOUNT: Kind =
        Kind(&KindInfo::new("v1", "ServiceAccount", "serviceaccounts"));
    pub const ROLE: Kind = Kind(&KindInfo::new("rbac.authorization.k8s.io/v1", "Role", "roles"));
    pub const ROLE_BINDING: Kind =
        Kind(&KindInfo::new("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"));
    pub const NETWORK_POLICY: Kind =
        Kind(&KindInfo::new("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"));
    pub const HORIZONTAL_POD_AUTOSCALER: Kind = Kind(&KindInfo::new(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
    ));
    pub const ROUTE: Kind = Kind(&KindInfo::new("route.openshift.io/v1", "Route", "routes"));
    pub const ISSUER: Kind = Kind(&KindInfo::new("cert-manager.io/v1", "Issuer", "issuers"));
    pub const CERTIFICATE: Kind =
        Kind(&KindInfo::new("cert-manager.io/v1", "Certificate", "certificates"));
    pub const GATEWAY: Kind =
        Kind(&KindInfo::new("gateway.networking.k8s.io/v1", "Gateway", "gateways"));
    pub const HTTP_ROUTE: Kind =
        Kind(&KindInfo::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes"));
    pub const VOLCANO_POD_GROUP: Kind = Kind(
        &KindInfo::new("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
            .with_id("VolcanoPodGroup"),
    );
    pub const PLUGINS_POD_GROUP: Kind = Kind(
        &KindInfo::new("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")
            .with_id("PluginsPodGroup"),
    );
    pub const DEPLOYMENT: Kind = Kind(&KindInfo::new("apps/v1", "Deployment", "deployments"));
    pub const LEASE: Kind = Kind(&KindInfo::new("coordination.k8s.io/v1", "Lease", "leases"));
    pub const EVENT: Kind = Kind(&KindInfo::new("events.k8s.io/v1", "Event", "events"));
    pub const CUSTOM_RESOURCE_DEFINITION: Kind = Kind(
        &KindInfo::new(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
        )
        .cluster_scoped(),
    );
    pub const SUBJECT_ACCESS_REVIEW: Kind = Kind(
        &KindInfo::new("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
            .cluster_scoped(),
    );
    pub const SELF_SUBJECT_ACCESS_REVIEW: Kind = Kind(
        &KindInfo::new(
            "authorization.k8s.io/v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
        )
        .cluster_scoped(),
    );
    pub const TOKEN_REVIEW: Kind = Kind(
        &KindInfo::new("authentication.k8s.io/v1", "TokenReview", "tokenreviews").cluster_scoped(),
    );
    pub const SELF_SUBJECT_REVIEW: Kind = Kind(
        &KindInfo::new("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews")
            .cluster_scoped(),
    );
}
