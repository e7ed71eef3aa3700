//! Token authentication. All containers of a cluster need the same settings, since Ray rejects a
//! token that it does not expect.

use model::ray::auth::PodAuth;
use model::ray::cluster::RayClusterSpec;
use model::ray::names;
use model::ray::options::AuthMode;
use model::ray::release::TOKEN_BY_DEFAULT;
use model::template::{Container, EnvVar, PodSpec};
use model::view::Pod;
use serde_json::json;

use crate::Settings;

pub const TOKEN_KEY: &str = "auth_token";
const TOKEN_VOLUME: &str = "ray-token";
const MODE: &str = "RAY_AUTH_MODE";
const TOKEN: &str = "RAY_AUTH_TOKEN";
const TOKEN_PATH: &str = "RAY_AUTH_TOKEN_PATH";
const KUBERNETES_TOKENS: &str = "RAY_ENABLE_K8S_TOKEN_AUTH";

/// The auth settings of a cluster's containers and of its submitter.
pub struct Auth {
    mode: Option<EnvVar>,
    token: Option<Token>,
}

enum Token {
    /// The name of a Secret that the operator creates.
    Generated(String),
    /// A variable that the user wrote, or that refers to the user's Secret.
    Provided(EnvVar),
    /// Each pod's service account token.
    Kubernetes,
}

impl Auth {
    /// The head's own variables take precedence, then `authOptions`. Without either, a running
    /// cluster keeps the settings of `node`, and a new cluster gets the default of its Ray release.
    /// So a new default never leaves a running cluster with mixed settings.
    pub fn of(
        cluster: &str,
        spec: &RayClusterSpec,
        node: Option<&Pod>,
        settings: &Settings,
    ) -> Auth {
        let (ray, options) = (spec.head().container(), spec.auth_options.as_ref());
        let own = |name| {
            ray.env(name).or(settings.ray.pod_defaults.env(name).filter(|_| options.is_none()))
        };
        let unstated = match (node, spec.release()) {
            (Some(node), _) => node.ray().auth.as_deref().map(mode_of),
            (None, Some(release)) => (release >= TOKEN_BY_DEFAULT).then_some(AuthMode::Token),
            (None, None) => settings.ray.auth_mode,
        };
        let chosen = options.map(|options| options.mode.unwrap_or(AuthMode::Token)).or(unstated);
        let mode = own(MODE).cloned().or(chosen.map(|mode| EnvVar::new(MODE, mode.as_str())));
        if mode.as_ref().is_none_or(is_disabled) {
            return Auth { mode, token: None };
        }

        let in_secret = |secret: &str| match secret == names::namesake(cluster) {
            true => Token::Generated(secret.to_owned()),
            false => Token::Provided(token_from(secret)),
        };
        // A user who sets the mode may also supply the token in a way that the spec does not show.
        let is_hidden = |mode: &EnvVar| mode.value.is_empty() || ray.rest.contains_key("envFrom");
        let is_supplied = own(TOKEN_PATH).or(own(KUBERNETES_TOKENS)).is_some()
            || own(MODE).is_some_and(is_hidden);
        let token = match (own(TOKEN), spec.auth(), node) {
            (_, Some(options), _) if options.enable_k8s_token_auth => Some(Token::Kubernetes),
            (Some(own), ..) => Some(Token::Provided(own.clone())),
            (_, Some(options), _) if options.secret_name.is_empty() => {
                Some(in_secret(&names::namesake(cluster)))
            }
            (_, Some(options), _) => Some(Token::Provided(token_from(&options.secret_name))),
            (.., Some(node)) => node.ray().auth.as_deref().and_then(PodAuth::secret).map(in_secret),
            (.., None) => (!is_supplied).then(|| in_secret(&names::namesake(cluster))),
        };
        Auth { mode, token }
    }

    /// Variables that the container already sets are kept.
    pub fn apply(&self, container: &mut Container) {
        let Some(mode) = &self.mode else { return };
        container.default_env(mode.clone());
        match &self.token {
            Some(Token::Generated(secret)) => container.default_env(token_from(secret)),
            Some(Token::Provided(variable)) => container.default_env(variable.clone()),
            Some(Token::Kubernetes) => {
                container.default_env(EnvVar::new(KUBERNETES_TOKENS, "true"));
                container.mount(
                    TOKEN_VOLUME,
                    "/var/run/secrets/ray.io/serviceaccount",
                    json!({"readOnly": true}),
                );
            }
            None => {}
        }
        if !is_disabled(mode) {
            // From 2.61 on, metrics need the token too, and one scrape configuration cannot hold
            // every cluster's token.
            container.default_env(EnvVar::new("RAY_AUTH_SKIP_METRICS", "true"));
        }
    }

    /// Adds the volume that [`Auth::apply`] mounts for Kubernetes tokens.
    pub fn add_volume(&self, pod: &mut PodSpec) {
        if matches!(self.token, Some(Token::Kubernetes)) {
            let token = json!({"serviceAccountToken": {"path": "token"}});
            pod.add_volume(TOKEN_VOLUME, json!({"projected": {"sources": [token]}}));
        }
    }

    /// The Secret that the operator must create.
    pub fn generated_secret(&self) -> Option<&str> {
        if let Some(Token::Generated(secret)) = &self.token { Some(secret) } else { None }
    }

    /// The value of a new pod's `heliostat.dev/access` annotation.
    pub fn record(&self) -> Option<PodAuth> {
        let secret = match &self.token {
            Some(Token::Generated(secret)) => Some(&**secret),
            Some(Token::Provided(variable)) => {
                let source = variable.rest.get("valueFrom").map(|source| &source["secretKeyRef"]);
                source
                    .filter(|source| source["key"] == TOKEN_KEY)
                    .and_then(|source| source["name"].as_str())
            }
            Some(Token::Kubernetes) | None => None,
        };
        Some(if is_disabled(self.mode.as_ref()?) {
            PodAuth::Disabled
        } else {
            PodAuth::Token(secret.map(Into::into))
        })
    }
}

fn mode_of(auth: &PodAuth) -> AuthMode {
    if *auth == PodAuth::Disabled { AuthMode::Disabled } else { AuthMode::Token }
}

fn is_disabled(mode: &EnvVar) -> bool {
    mode.value.eq_ignore_ascii_case(AuthMode::Disabled.as_str())
}

fn token_from(secret: &str) -> EnvVar {
    EnvVar::from_source(TOKEN, json!({"secretKeyRef": {"name": secret, "key": TOKEN_KEY}}))
}
