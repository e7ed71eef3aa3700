//! How a Ray pod authenticates. Its callers go by this and not by the spec, which may have changed
//! since.

use std::fmt;

use super::cluster::RayClusterSpec;
use crate::view::Pod;

/// As recorded on the pod.
#[derive(Clone, Debug, PartialEq)]
pub enum PodAuth {
    Disabled,
    /// With the Secret that has the token under `auth_token`, if one does.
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

/// The Secret with the token that this head wants. KubeRay's heads have no record, and follow
/// `authOptions`.
pub fn token_secret(head: &Pod, cluster: &str, spec: Option<&RayClusterSpec>) -> Option<String> {
    match &head.ray().auth {
        Some(auth) => auth.secret().map(str::to_owned),
        None => spec?.token_secret(cluster),
    }
}
