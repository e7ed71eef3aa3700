//! How a Ray pod authenticates. Callers read this from the pod, since the spec may have changed
//! after the pod was created.

use std::fmt;

use super::cluster::RayClusterSpec;
use crate::view::Pod;

/// The value of the pod's `heliostat.dev/access` annotation.
#[derive(Clone, Debug, PartialEq)]
pub enum PodAuth {
    Disabled,
    /// Holds the name of the Secret whose `auth_token` key has the token, if there is such a
    /// Secret.
    Token(Option<String>),
}

impl PodAuth {
    pub fn parse(text: &str) -> Option<PodAuth> {
        match text {
            "disabled" => Some(PodAuth::Disabled),
            "token" => Some(PodAuth::Token(None)),
            _ => text.strip_prefix("Secret/").map(|secret| PodAuth::Token(Some(secret.to_owned()))),
        }
    }

    pub fn secret(&self) -> Option<&str> {
        if let PodAuth::Token(secret) = self { secret.as_deref() } else { None }
    }
}

impl fmt::Display for PodAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PodAuth::Disabled => f.write_str("disabled"),
            PodAuth::Token(None) => f.write_str("token"),
            PodAuth::Token(Some(secret)) => write!(f, "Secret/{secret}"),
        }
    }
}

/// The Secret with the token that this head expects. A head that KubeRay created has no annotation,
/// so `authOptions` decide.
pub fn token_secret(head: &Pod, cluster: &str, spec: Option<&RayClusterSpec>) -> Option<String> {
    match &head.ray().auth {
        Some(auth) => auth.secret().map(str::to_owned),
        None => spec?.token_secret(cluster),
    }
}
