//! The server's self-signed certificate. The replicas share it through a Secret, which the first one
//! creates. It does not expire.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError};
use k8s_openapi::api::core::v1::Secret;
use model::kind::{Key, Kind};
use rcgen::CertifiedKey;
use serde_json::json;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// In the operator's namespace.
pub const SECRET: &str = "heliostat-status-server";

/// The certificate in PEM, and an acceptor that presents it.
pub async fn load(
    api: &Api,
    host: &str,
) -> Result<(String, TlsAcceptor), Box<dyn Error + Send + Sync>> {
    let CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([host.to_owned()])?;
    let new = json!({
        "metadata": {"name": SECRET},
        "type": "kubernetes.io/tls",
        "stringData": {"tls.crt": cert.pem(), "tls.key": signing_key.serialize_pem()},
    });
    let mut data = loop {
        match get_or_create(api, &new).await {
            Err(error) if matches!(error.code, 400 | 403 | 404 | 422) => return Err(error.into()),
            Err(error) => tokio::time::sleep(error.retry_after.max(Duration::from_secs(1))).await,
            Ok(secret) => break secret.data.unwrap_or_default(),
        }
    };
    let [certificate, key] = ["tls.crt", "tls.key"].map(|it| data.remove(it).unwrap_or_default().0);
    let chain = CertificateDer::pem_slice_iter(&certificate).collect::<Result<_, _>>()?;
    let provider = CryptoProvider::get_default().ok_or("the client has chosen no cryptography")?;
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(&key)?)?;
    Ok((String::from_utf8(certificate)?, Arc::new(config).into()))
}

async fn get_or_create(api: &Api, new: &serde_json::Value) -> Result<Secret, ApiError> {
    let key = Key::new(Kind::SECRET, api.default_namespace(), SECRET);
    match api.get_as(&key).await {
        Err(error) if error.is_not_found() => api.create_as(key.kind, &key.namespace, new).await,
        found => found,
    }
}
