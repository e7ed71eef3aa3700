//! Mutual TLS through cert-manager: a CA for each cluster, one certificate for the head and one for
//! the workers.

use std::collections::BTreeSet;

use model::kind::Kind;
use model::ray::cluster::RayCluster;
use model::ray::keys::NodeType;
use model::ray::names;
use model::view::Service;
use serde_json::{Value, json};

use super::{ClusterPlan, Observed, metadata};
use crate::ray::pod::security::tls_secret;
use crate::{Child, Context};

/// Returns whether pods can be created. Each pod then waits until the certificate includes its IP.
pub fn reconcile(
    cluster: &RayCluster,
    head_service: &Service,
    seen: &Observed,
    cx: &Context,
    plan: &mut ClusterPlan,
) -> bool {
    if !cluster.spec.uses_tls() {
        return true;
    }
    let name = &cluster.meta.name;
    let uid: String = cluster.meta.uid.chars().take(8).collect();
    let ca_secret = names::around("", name, format!("-ca-secret-{uid}").trim_end_matches('-'));
    // Create the Secrets with an owner. Secrets that cert-manager creates outlive the cluster.
    let secrets =
        [ca_secret.clone(), tls_secret(name, NodeType::Head), tls_secret(name, NodeType::Worker)]
            .map(|secret| {
                let empty =
                    json!({"type": "kubernetes.io/tls", "data": {"tls.crt": "", "tls.key": ""}});
                seen.ensure(
                    Child::without_spec(
                        cluster,
                        Kind::SECRET,
                        "Secret",
                        metadata(cluster, secret),
                        empty,
                    ),
                    plan,
                )
            });
    if secrets.contains(&false) {
        return false;
    }
    let child = |kind: Kind, start: &str, component: &str, spec: Value| {
        let mut metadata = metadata(cluster, names::around(start, name, ""));
        metadata.labels.insert("app.kubernetes.io/component".to_owned(), component.to_owned());
        Child::new(cluster, kind, kind.name(), metadata, spec)
    };
    let root = child(
        Kind::ISSUER,
        "ray-selfsigned-issuer-",
        "selfsigned-issuer",
        json!({"selfSigned": {}}),
    );
    let issuer = child(
        Kind::ISSUER,
        "ray-ca-issuer-",
        "ca-issuer",
        json!({"ca": {"secretName": ca_secret}}),
    );
    let by = |issuer: &Child| json!({"group": Kind::ISSUER.group(), "kind": "Issuer", "name": issuer.name});
    let authority = json!({
        "isCA": true, "commonName": format!("ray-ca-{name:.57}"), "secretName": ca_secret, "issuerRef": by(&root),
        "privateKey": {"algorithm": "RSA", "size": 4096}, "duration": "87600h", "renewBefore": "720h",
        "usages": ["cert sign", "crl sign"],
    });
    let issued_by = by(&issuer);
    for once in
        [root, child(Kind::CERTIFICATE, "ray-ca-certificate-", "ca-certificate", authority), issuer]
    {
        seen.ensure(once, plan);
    }
    let head_host = cx.settings.service_host(&head_service.meta.name, &cluster.meta.namespace);
    let issued = [(NodeType::Head, vec!["localhost", &head_host]), (NodeType::Worker, vec!["localhost"])].map(|(node, hosts)| {
        // Terminating pods are included, since a draining worker still talks to its peers.
        let pods = seen.nodes(node).filter(|pod| !pod.is_dead() && !pod.ip.is_empty());
        let addresses: BTreeSet<&str> = pods.map(|pod| &*pod.ip).chain(["127.0.0.1"]).collect();
        let spec = json!({
            "secretName": tls_secret(name, node), "issuerRef": issued_by, "dnsNames": hosts, "ipAddresses": addresses,
            "duration": "2160h", "renewBefore": "360h",
            "usages": ["digital signature", "key encipherment", "server auth", "client auth"],
        });
        let role = node.as_str();
        let leaf = child(Kind::CERTIFICATE, &format!("ray-{role}-cert-"), &format!("{role}-certificate"), spec);
        let is_issued = seen.named(Kind::CERTIFICATE, &leaf.name).is_some_and(model::view::has_been_issued);
        seen.create_or_update(leaf, plan);
        is_issued
    });
    !issued.contains(&false)
}
