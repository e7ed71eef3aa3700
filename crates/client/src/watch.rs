//! Lists and watches, into slim views.
//!
//! kube's watcher is not used because it hides a list's resource version, which the cache needs in
//! order to merge the operator's own writes.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use model::kind::Kind;
use model::meta::Meta;
use model::object::Object;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::api::{Api, Body, DEADLINE, collection_path, decode, escaped, within};
use crate::error::ApiError;

/// Whole pods are large; small pages keep the peak near what the slim views need.
const PAGE_SIZE: u32 = 100;
/// For each page, as in client-go.
const PAGE_TRIES: u32 = 10;
const PAGE_RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The server is asked to end each watch request after this long. A quiet kind gets no bookmarks, so that end is the
/// only sign of life that is sure to come, and unlike a TCP keep-alive it comes through every proxy.
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that is silent for this long past that end is dead.
const WATCH_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct ListQuery {
    pub kind: Kind,
    /// All, if absent.
    pub namespace: Option<String>,
    pub selector: &'static str,
}

pub enum Change {
    Applied(Object),
    Deleted(Object),
    /// Nothing has changed up to this version.
    Bookmark(Box<Meta>),
}

impl Change {
    pub fn meta(&self) -> &Meta {
        match self {
            Change::Applied(object) | Change::Deleted(object) => object.meta(),
            Change::Bookmark(meta) => meta,
        }
    }
}

impl ListQuery {
    pub fn path(&self) -> String {
        format!("{}?labelSelector={}", collection_path(self.kind, self.namespace.as_deref()), escaped(self.selector))
    }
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

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Bookmark {
    metadata: Box<Meta>,
}

impl Api {
    /// Every match, and the version to watch from.
    pub async fn list(&self, query: &ListQuery) -> Result<(Vec<Object>, String), ApiError> {
        self.list_through(query, |object| object).await
    }

    /// The same, with each object passed through `keep` as it arrives.
    pub async fn list_through(
        &self,
        query: &ListQuery,
        keep: impl Fn(Object) -> Object,
    ) -> Result<(Vec<Object>, String), ApiError> {
        self.list_at(&query.path(), |item| decode(query.kind, item.as_bytes()).map(|it| Some(keep(it)))).await
    }

    /// What `read` keeps of each item's JSON. `path` has a query already.
    pub async fn list_at<T>(
        &self,
        path: &str,
        read: impl Fn(&str) -> Result<Option<T>, ApiError>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let mut objects = Vec::new();
        let mut token = String::new();
        loop {
            let path = format!("{path}&limit={PAGE_SIZE}&continue={}", escaped(&token));
            let body = self.page(&path, !token.is_empty()).await?;
            let page: Page = serde_json::from_slice(&body).map_err(ApiError::caused_by)?;
            for item in page.items.unwrap_or_default() {
                objects.extend(read(item.get())?);
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok((objects, page.metadata.resource_version));
            }
        }
    }

    /// Tries again while the server asks for that, and after any passing fault if earlier pages would be lost.
    async fn page(&self, path: &str, is_continued: bool) -> Result<Bytes, ApiError> {
        for _ in 1..PAGE_TRIES {
            match self.call(Method::GET, path, Body::None).await {
                Err(error) if error.is_throttled() || (is_continued && matches!(error.code, 0 | 500..)) => {
                    sleep(error.retry_after.max(PAGE_RETRY_INTERVAL)).await;
                }
                reply => return reply,
            }
        }
        self.call(Method::GET, path, Body::None).await
    }

    /// The version that a list would have now.
    pub async fn current_version(&self, query: &ListQuery) -> Result<String, ApiError> {
        // With a selector, the server would read on until it found a match.
        let path = collection_path(query.kind, query.namespace.as_deref()) + "?limit=1";
        let body = self.call(Method::GET, &path, Body::None).await?;
        serde_json::from_slice(&body).map(|page: Page| page.metadata.resource_version).map_err(ApiError::caused_by)
    }

    /// Changes after `version`. The stream ends only with an error, which has the code 408 after a silence.
    pub async fn watch(
        &self,
        query: &ListQuery,
        version: &str,
    ) -> Result<impl Stream<Item = Result<Change, ApiError>> + use<>, ApiError> {
        let kind = query.kind;
        let watch = Watch::open(self.clone(), query.path(), version.to_owned()).await?;
        Ok(watch.decoded(move |line| change(kind, line), |change| &change.meta().resource_version))
    }

    /// The same for any path with a query: each change's type, and the whole object.
    pub async fn watch_at(
        &self,
        path: &str,
        version: &str,
    ) -> Result<impl Stream<Item = Result<(String, Value), ApiError>> + use<>, ApiError> {
        let watch = Watch::open(self.clone(), path.to_owned(), version.to_owned()).await?;
        Ok(watch.decoded(untyped_change, |(_, object)| object["metadata"]["resourceVersion"].as_str().unwrap_or("")))
    }
}

/// One watch request after another, each from where the last one ended.
struct Watch {
    api: Api,
    path: String,
    version: String,
    lines: BoxStream<'static, Result<String, ApiError>>,
    /// When the server is to end the current request.
    ends_at: Instant,
}

impl Watch {
    async fn open(api: Api, path: String, version: String) -> Result<Watch, ApiError> {
        let options = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={}", WATCH_TIMEOUT.as_secs());
        let uri = format!("{path}&{options}&resourceVersion={}", escaped(&version));
        let body = within(DEADLINE, api.open(Method::GET, &uri, Body::None)).await?;
        let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let lines = FramedRead::new(bytes, LinesCodec::new()).map_err(ApiError::caused_by).boxed();
        Ok(Watch { api, path, version, lines, ends_at: Instant::now() + WATCH_TIMEOUT })
    }

    fn decoded<T>(
        self,
        decode: impl Fn(&str) -> Result<T, ApiError> + Copy,
        version_of: fn(&T) -> &str,
    ) -> impl Stream<Item = Result<T, ApiError>> {
        futures::stream::try_unfold(self, move |mut watch| async move {
            let change = decode(&watch.next_line().await?)?;
            version_of(&change).clone_into(&mut watch.version);
            Ok(Some((change, watch)))
        })
    }

    async fn next_line(&mut self) -> Result<String, ApiError> {
        loop {
            let deadline = self.ends_at.max(Instant::now()) + WATCH_PATIENCE;
            let line = timeout_at(deadline, self.lines.next()).await;
            if let Some(line) = line.map_err(|_| ApiError::new(408, "the connection has fallen silent"))? {
                return line;
            }
            // At any other time, the server may have restarted. The caller decides whether its version still holds.
            let now = Instant::now();
            if now.max(self.ends_at) - now.min(self.ends_at) > WATCH_TIMEOUT / 10 {
                return Err(ApiError::unanswered("the connection was closed"));
            }
            *self = Watch::open(self.api.clone(), self.path.clone(), self.version.clone()).await?;
        }
    }
}

fn untyped_change(line: &str) -> Result<(String, Value), ApiError> {
    let Line { r#type, object } = serde_json::from_str(line).map_err(ApiError::caused_by)?;
    match r#type {
        "ERROR" => Err(serde_json::from_str(object.get()).unwrap_or_else(ApiError::caused_by)),
        _ => Ok((r#type.to_owned(), serde_json::from_str(object.get()).map_err(ApiError::caused_by)?)),
    }
}

fn change(kind: Kind, line: &str) -> Result<Change, ApiError> {
    // Knowing how the API server spells the commonest lines saves scanning each object twice.
    let usual = [r#"{"type":"MODIFIED","object":"#, r#"{"type":"ADDED","object":"#];
    let object = usual.iter().find_map(|start| line.strip_prefix(start)?.strip_suffix('}'));
    if let Some(object) = object.and_then(|json| decode(kind, json.as_bytes()).ok()) {
        return Ok(Change::Applied(object));
    }
    let Line { r#type, object } = serde_json::from_str(line).map_err(ApiError::caused_by)?;
    let json = object.get().as_bytes();
    match r#type {
        "ADDED" | "MODIFIED" => decode(kind, json).map(Change::Applied),
        "DELETED" => decode(kind, json).map(Change::Deleted),
        "BOOKMARK" => {
            serde_json::from_slice(json).map(|it: Bookmark| Change::Bookmark(it.metadata)).map_err(ApiError::caused_by)
        }
        _ => Err(serde_json::from_slice(json).unwrap_or_else(ApiError::caused_by)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_means_the_same_however_it_is_spelt() {
        for line in [
            r#"{"type":"ADDED","object":{"metadata":{"name":"a"}}}"#,
            r#"{"type":"ADDED","object":{"metadata":{"name":"a"}},"later":{}}"#,
            r#"{ "object": {"metadata":{"name":"a"}}, "type": "MODIFIED" }"#,
        ] {
            assert!(matches!(change(Kind::POD, line), Ok(Change::Applied(pod)) if pod.meta().name == "a"), "{line}");
        }
    }
}
