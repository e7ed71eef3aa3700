//! A bucket in S3, Google Cloud Storage or Azure, for records and whole logs.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::buffered::BufWriter;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{
    Certificate, ClientOptions, ObjectStore, ObjectStoreExt, ObjectStoreScheme, RetryConfig,
};
use tokio::io::AsyncWriteExt;

use crate::error::ApiError;

/// The smallest part that S3 takes in an upload of several parts.
const PART_BYTES: usize = 5 << 20;
const RETRY_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
}

/// Also trusts Mozilla's root certificates, since the operator's image has none.
#[derive(Debug)]
struct WithPublicRoots;

impl HttpConnector for WithPublicRoots {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options = options.clone();
        for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
            options = options.with_root_certificate(Certificate::from_der(root)?);
        }
        ReqwestConnector::default().connect(&options)
    }
}

impl Bucket {
    /// Takes the credentials and the endpoint from the provider's usual environment variables. No
    /// request is made.
    pub fn open(url: &str) -> Result<Bucket, String> {
        const EXPECTED: &str =
            "expected s3://BUCKET/FOLDER, gs://BUCKET/FOLDER or az://CONTAINER/FOLDER";
        crate::tls::choose_cryptography();
        let parsed = url.parse().ok().and_then(|url| ObjectStoreScheme::parse(&url).ok());
        let (scheme, prefix) = parsed.ok_or(EXPECTED)?;
        let retry = RetryConfig { retry_timeout: RETRY_TIME, ..RetryConfig::default() };
        macro_rules! build {
            ($builder:ty) => {{
                let builder = <$builder>::from_env().with_url(url).with_retry(retry);
                let store = builder.with_http_connector(WithPublicRoots).build();
                Arc::new(store.map_err(|error| error.to_string())?)
            }};
        }
        let store: Arc<dyn ObjectStore> = match scheme {
            ObjectStoreScheme::AmazonS3 => build!(AmazonS3Builder),
            ObjectStoreScheme::GoogleCloudStorage => build!(GoogleCloudStorageBuilder),
            ObjectStoreScheme::MicrosoftAzure => build!(MicrosoftAzureBuilder),
            _ => return Err(EXPECTED.to_owned()),
        };
        Ok(Bucket { store, prefix })
    }

    /// Each part is escaped, so none can reach another folder.
    fn path(&self, parts: &[&str]) -> Path {
        self.prefix.parts().chain(parts.iter().map(|&part| part.into())).collect()
    }

    pub async fn put(&self, parts: &[&str], content: Vec<u8>) -> Result<(), ApiError> {
        self.store.put(&self.path(parts), content.into()).await.map(drop).map_err(failure)
    }

    /// If `content` breaks off, stores what has arrived and then returns the error.
    pub async fn upload(
        &self,
        parts: &[&str],
        content: impl Stream<Item = Result<Bytes, ApiError>>,
    ) -> Result<(), ApiError> {
        let writer = BufWriter::with_capacity(self.store.clone(), self.path(parts), PART_BYTES);
        let (mut writer, mut content) = (writer.with_max_concurrency(1), pin!(content));
        let mut result = Ok(());
        while let Some(chunk) = content.next().await.filter(|_| result.is_ok()) {
            match chunk {
                Ok(chunk) => writer.put(chunk).await.map_err(failure)?,
                Err(error) => result = Err(error),
            }
        }
        writer.shutdown().await.map_err(ApiError::caused_by).and(result)
    }

    pub async fn get(&self, parts: &[&str]) -> Result<Bytes, ApiError> {
        self.store.get(&self.path(parts)).await.map_err(failure)?.bytes().await.map_err(failure)
    }

    /// The files in a folder and below it, each as its path from that folder, with the newest first.
    pub async fn list(&self, folder: &[&str]) -> Result<Vec<Vec<String>>, ApiError> {
        let folder = self.path(folder);
        let mut files: Vec<_> =
            self.store.list(Some(&folder)).try_collect().await.map_err(failure)?;
        files.sort_by_key(|file| std::cmp::Reverse(file.last_modified));
        let below = |file: &object_store::ObjectMeta| {
            Some(file.location.prefix_match(&folder)?.map(|it| it.as_ref().to_owned()).collect())
        };
        Ok(files.iter().filter_map(below).collect())
    }
}

fn failure(error: object_store::Error) -> ApiError {
    let code = if matches!(error, object_store::Error::NotFound { .. }) { 404 } else { 0 };
    ApiError::new(code, text::line(&crate::error::with_causes(&error), text::QUOTE_LIMIT))
}
