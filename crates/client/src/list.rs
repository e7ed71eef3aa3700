//! Paged lists.

use std::time::Duration;

use bytes::Bytes;
use kube::api::{ListParams, WatchParams};
use model::kind::Kind;
use model::meta::Meta;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Api, Request, collection};
use crate::error::ApiError;

/// Whole pods are large. Small pages keep peak memory near what the slim views need.
const PAGE_SIZE: u32 = 100;
/// Attempts for each page, as in client-go.
const PAGE_TRIES: u32 = 10;
const PAGE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// What to list or watch.
#[derive(Clone, Debug)]
pub struct ListQuery {
    pub kind: Kind,
    /// `None` means all namespaces.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// Lists from the API server's watch cache, in one page. Use this for a few matches among many
    /// objects, where a consistent list would read every object from etcd.
    pub allows_stale: bool,
}

impl ListQuery {
    /// Empty `labels` select everything.
    pub fn new(kind: Kind, namespace: Option<&str>, labels: &str) -> ListQuery {
        let labels = Some(labels.to_owned()).filter(|labels| !labels.is_empty());
        ListQuery {
            kind,
            namespace: namespace.map(str::to_owned),
            labels,
            fields: None,
            allows_stale: false,
        }
    }

    fn collection(&self) -> kube::core::Request {
        collection(self.kind, self.namespace.as_deref())
    }

    fn page(&self, continue_token: &str) -> Result<Request, ApiError> {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.clone());
        let params = ListParams { label_selector, field_selector, ..ListParams::default() };
        let params = if self.allows_stale {
            params.at("0")
        } else {
            params.limit(PAGE_SIZE).continue_token(continue_token)
        };
        Ok(self.collection().list(&params)?)
    }

    pub(crate) fn watch(&self, version: &str, timeout: Duration) -> Result<Request, ApiError> {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.clone());
        let timeout = timeout.as_secs().try_into().ok();
        Ok(self.collection().watch(
            &WatchParams { label_selector, field_selector, timeout, ..WatchParams::default() },
            version,
        )?)
    }
}

#[derive(Deserialize)]
pub(crate) struct Partial {
    pub metadata: Meta,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

impl Api {
    /// Lists every page and maps each item's JSON through `keep`. Also returns the resource version
    /// to watch from.
    pub async fn list<T>(
        &self,
        query: &ListQuery,
        keep: impl Fn(&str) -> serde_json::Result<Option<T>>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let (mut objects, mut body) = (Vec::new(), self.page(query, "").await?);
        loop {
            let page: Page = serde_json::from_slice(&body).map_err(ApiError::caused_by)?;
            let token = page.metadata.r#continue;
            // The server works on the next page while this one is decoded.
            let next = (!token.is_empty()).then(|| {
                let (api, query) = (self.clone(), query.clone());
                AbortOnDropHandle::new(tokio::spawn(async move { api.page(&query, &token).await }))
            });
            for item in page.items.unwrap_or_default() {
                objects.extend(
                    keep(item.get()).map_err(|error| ApiError::unreadable(query.kind, &error))?,
                );
            }
            let Some(next) = next else { return Ok((objects, page.metadata.resource_version)) };
            body = next.await.map_err(ApiError::caused_by)??;
        }
    }

    /// Lists only the objects' metadata, which spares both sides their bodies.
    pub async fn list_metadata<T>(
        &self,
        query: &ListQuery,
        keep: impl Fn(Meta) -> T,
    ) -> Result<Vec<T>, ApiError> {
        let keep =
            |json: &str| serde_json::from_str(json).map(|it: Partial| Some(keep(it.metadata)));
        Ok(self.accepting("PartialObjectMetadataList").list(query, keep).await?.0)
    }

    /// Fetches one page. Retries when throttled. Pages after the first are also retried on network
    /// and server errors, because a failure would discard the earlier pages.
    async fn page(&self, query: &ListQuery, token: &str) -> Result<Bytes, ApiError> {
        for _ in 1..PAGE_TRIES {
            match self.call(query.page(token)?).await {
                Err(error)
                    if error.is_throttled()
                        || (!token.is_empty() && matches!(error.code, 0 | 500..)) =>
                {
                    sleep(error.retry_after.max(PAGE_RETRY_INTERVAL)).await;
                }
                reply => return reply,
            }
        }
        self.call(query.page(token)?).await
    }

    /// The resource version that a list would have now.
    pub(crate) async fn current_version(&self, query: &ListQuery) -> Result<String, ApiError> {
        // The label selector is dropped, or the server would scan until it found a match. The field
        // selector stays, because RBAC may require it.
        let params = ListParams {
            field_selector: query.fields.clone(),
            limit: Some(1),
            ..ListParams::default()
        };
        let body = self.call(query.collection().list(&params)?).await?;
        serde_json::from_slice(&body)
            .map(|page: Page| page.metadata.resource_version)
            .map_err(ApiError::caused_by)
    }
}
