//! Caches the auth tokens of Ray clusters, which are read from their Secrets by name.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use model::kind::{Key, Kind};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use crate::api::Api;
use crate::error::ApiError;

const LIFETIME: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct Secret {
    #[serde(default)]
    data: HashMap<String, ByteString>,
}

#[derive(Default)]
pub struct Tokens(Mutex<HashMap<(Key, String), (String, Instant)>>);

impl Tokens {
    /// The cache key includes the head pod, because a cluster that is recreated under the same name
    /// has a new token.
    pub async fn get(
        &self,
        api: &Api,
        namespace: &str,
        secret: &str,
        pod: &str,
    ) -> Result<String, ApiError> {
        let key = (Key::new(Kind::SECRET, namespace, secret), pod.to_owned());
        if let Some((token, _)) =
            self.0.lock().get(&key).filter(|(_, read)| read.elapsed() < LIFETIME)
        {
            return Ok(token.clone());
        }
        let unusable = |cause: &str| {
            ApiError::unanswered(format!("cannot read Ray's token from Secret {secret}: {cause}"))
        };
        let stored: Secret = api.get_as(&key.0).await.map_err(|error| unusable(&error.message))?;
        let ByteString(bytes) =
            stored.data.get("auth_token").ok_or_else(|| unusable("it has no key auth_token"))?;
        let token = String::from_utf8_lossy(bytes).trim().to_owned();
        let mut tokens = self.0.lock();
        tokens.retain(|_, (_, read)| read.elapsed() < LIFETIME);
        tokens.insert(key, (token.clone(), Instant::now()));
        Ok(token)
    }

    pub fn forget(&self, namespace: &str, pod: &str) {
        self.0.lock().retain(|(secret, of), _| (&*secret.namespace, &**of) != (namespace, pod));
    }
}
