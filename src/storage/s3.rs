//! The client of S3 that the storage and connections share.
//!
//! It sends two kinds of request itself. The library deletes only in bulk, which not every server does, and has no path
//! for a key with `//`, so that one such key fails its whole listing.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use hyper::{Method, Request, StatusCode};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientConfigKey, ClientOptions, Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, Result,
    RetryConfig,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

/// S3 takes 10,000 parts, of at least 5 MiB each.
const MAX_PARTS: u64 = 9_000;
const MIN_PART_BYTES: u64 = 5 << 20;
/// A request that stalls is given up after this, unless `AWS_TIMEOUT` says otherwise.
const REQUEST_TIMEOUT: &str = "20s";
const MAX_BACKOFF: Duration = Duration::from_secs(3);
/// What a signature wants escaped in a path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

/// Of two with one key, the later counts.
pub type Settings = Vec<(Key, String)>;

/// The `AWS_` variables.
pub fn server_settings() -> Settings {
    let settings = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"))?;
        let key: Key = name.to_ascii_lowercase().parse().ok()?;
        Some((key, value.into_string().ok()?))
    });
    settings.filter(|(key, _)| *key != Key::Bucket).collect()
}

/// A connection with keys or an endpoint of its own gets neither of the server.
pub fn connection_settings(own: Settings) -> Settings {
    let has = |keys: &[Key]| own.iter().any(|(key, _)| keys.contains(key));
    let has_keys = has(&[Key::AccessKeyId, Key::SecretAccessKey]);
    let mut settings = server_settings();
    if has_keys || has(&[Key::Token, Key::Endpoint, Key::S3Endpoint, Key::StsEndpoint]) {
        settings.retain(|(key, _)| match key {
            Key::Client(ClientConfigKey::AllowHttp | ClientConfigKey::AllowInvalidCertificates) => false,
            Key::Client(_) | Key::Region | Key::DefaultRegion => true,
            _ => false,
        });
        // Without keys, the library would sign with those of the machine's role.
        settings.push((Key::SkipSignature, (!has_keys).to_string()));
    }
    let is_plain_http =
        |(key, value): &(Key, String)| matches!(key, Key::Endpoint | Key::S3Endpoint) && value.starts_with("http://");
    if own.iter().any(is_plain_http) {
        settings.push((Key::Client(ClientConfigKey::AllowHttp), "true".into()));
    }
    settings.extend(own);
    settings
}

/// The size of the parts in which a file of this size is sent.
pub fn part_bytes(file_bytes: u64) -> u64 {
    (file_bytes / MAX_PARTS).max(MIN_PART_BYTES)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Object {
    #[serde(alias = "Prefix")]
    pub key: String,
    #[serde(default)]
    pub size: u64,
    pub e_tag: Option<String>,
}

impl From<ObjectMeta> for Object {
    fn from(object: ObjectMeta) -> Self {
        Self {
            key: object.location.into(),
            size: object.size,
            e_tag: object.e_tag,
        }
    }
}

/// An answer to `ListObjectsV2`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Object>,
    #[serde(default)]
    common_prefixes: Vec<Object>,
    next_continuation_token: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// A folder below the prefix is one empty object.
    Children,
    All,
}

fn failure(cause: impl ToString) -> Error {
    Error::Generic {
        store: "S3",
        source: cause.to_string().into(),
    }
}

pub struct Client {
    pub store: Arc<AmazonS3>,
    bucket_url: String,
    region: String,
    is_anonymous: bool,
    is_express: bool,
    requester_pays: bool,
    retry: RetryConfig,
    options: ClientOptions,
    /// Making it reads the system's certificates, which most clients can do without.
    http: OnceLock<HttpClient>,
}

impl Client {
    /// `retry_timeout` must be longer than a request's timeout, or one that stalls is never tried again.
    pub fn new(bucket: &str, settings: Settings, max_retries: usize, retry_timeout: Duration) -> Result<Self> {
        let retry = RetryConfig {
            backoff: BackoffConfig {
                max_backoff: MAX_BACKOFF,
                ..BackoffConfig::default()
            },
            max_retries,
            retry_timeout,
        };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_retry(retry.clone());
        let mut options = ClientOptions::new().with_config(ClientConfigKey::Timeout, REQUEST_TIMEOUT);
        for (key, value) in settings {
            match key {
                Key::Client(key) => options = options.with_config(key, value),
                _ => builder = builder.with_config(key, value),
            }
        }
        let value = |key: Key| builder.get_config_value(&key);
        let is_on = |key: Key| {
            value(key).is_some_and(|value| matches!(value.to_lowercase().as_str(), "1" | "true" | "on" | "yes" | "y"))
        };
        let bucket = value(Key::Bucket).unwrap_or_default();
        let region = value(Key::Region).unwrap_or_else(|| "us-east-1".into());
        let endpoint = value(Key::S3Endpoint).or(value(Key::Endpoint));
        let bucket_url = match (endpoint, is_on(Key::VirtualHostedStyleRequest)) {
            (Some(endpoint), true) => endpoint,
            (Some(endpoint), false) => format!("{}/{bucket}", endpoint.trim_end_matches('/')),
            (None, true) => format!("https://{bucket}.s3.{region}.amazonaws.com"),
            (None, false) => format!("https://s3.{region}.amazonaws.com/{bucket}"),
        };
        Ok(Self {
            store: Arc::new(builder.clone().with_client_options(options.clone()).build()?),
            bucket_url,
            region,
            is_anonymous: is_on(Key::SkipSignature),
            is_express: is_on(Key::S3Express),
            requester_pays: is_on(Key::RequestPayer),
            retry,
            options,
            http: OnceLock::new(),
        })
    }

    fn url(&self, key: &str) -> Result<Url> {
        // A URL resolves such steps, and would name another object.
        if key.split('/').any(|step| matches!(step, "." | "..")) {
            return Err(failure(format_args!("the key {key} has . or .. as a step")));
        }
        Url::parse(&format!("{}/{}", self.bucket_url, utf8_percent_encode(key, ESCAPED))).map_err(failure)
    }

    async fn signed(&self, method: &Method, url: &Url, headers: &[(&str, String)]) -> Result<HttpRequest> {
        let mut request = {
            let mut builder = Request::builder().method(method.clone()).uri(url.as_str());
            for (name, value) in headers {
                builder = builder.header(*name, value.as_str());
            }
            builder.body(HttpRequestBody::empty()).map_err(failure)?
        };
        if !self.is_anonymous {
            let credential = self.store.credentials().get_credential().await?;
            AwsAuthorizer::new(&credential, "s3", &self.region)
                .with_request_payer(self.requester_pays)
                .authorize(&mut request, None);
        }
        Ok(request)
    }

    /// Sends a request that may be repeated, until the answer is no passing fault.
    async fn send(&self, method: Method, url: &Url, headers: &[(&str, String)]) -> Result<(StatusCode, Bytes)> {
        async fn execute(http: &HttpClient, request: HttpRequest) -> Result<(StatusCode, Bytes), HttpError> {
            let response = http.execute(request).await?;
            Ok((response.status(), response.into_body().bytes().await?))
        }
        let http = match self.http.get() {
            Some(http) => http,
            None => {
                let http = ReqwestConnector::default().connect(&self.options)?;
                self.http.get_or_init(|| http)
            }
        };
        let start = Instant::now();
        let mut pause = self.retry.backoff.init_backoff;
        let mut retries = 0;
        loop {
            let request = self.signed(&method, url, headers).await?;
            let answer = execute(http, request).await;
            let is_final = matches!(&answer, Ok((status, _)) if !matches!(status.as_u16(), 408 | 429 | 500..));
            if is_final || retries == self.retry.max_retries || start.elapsed() > self.retry.retry_timeout {
                return answer.map_err(failure);
            }
            tokio::time::sleep(pause).await;
            pause = MAX_BACKOFF.min(pause * 2);
            retries += 1;
        }
    }

    /// An object that is gone already is no error.
    pub async fn delete(&self, key: &str) -> Result<()> {
        // Only the library opens the sessions that such a bucket needs.
        if self.is_express {
            return self.store.delete(&Path::parse(key)?).await;
        }
        let url = self.url(key)?;
        let (status, _) = self.send(Method::DELETE, &url, &[]).await?;
        if status.is_success() || status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        Err(failure(format_args!("deleting {key} was answered with {status}")))
    }

    pub async fn get_range(&self, key: &str, e_tag: Option<String>, range: Range<u64>) -> Result<Bytes> {
        if let Ok(path) = Path::parse(key) {
            let options = GetOptions::new().with_range(Some(range)).with_if_match(e_tag);
            return self.store.get_opts(&path, options).await?.bytes().await;
        }
        let mut headers = vec![(
            "range",
            format!("bytes={}-{}", range.start, range.end.saturating_sub(1)),
        )];
        headers.extend(e_tag.map(|e_tag| ("if-match", e_tag)));
        let url = self.url(key)?;
        let (status, bytes) = self.send(Method::GET, &url, &headers).await?;
        if status.is_success() && bytes.len() as u64 == range.end - range.start {
            return Ok(bytes);
        }
        Err(failure(format_args!("a range of {key} was answered with {status}")))
    }

    /// `prefix` is empty, or ends in a slash.
    pub async fn list(&self, prefix: &str, depth: Depth) -> Result<Vec<Object>> {
        match self.list_paths(prefix, depth).await {
            Err(Error::InvalidPath { .. }) => self.list_keys(prefix, depth).await,
            listed => listed,
        }
    }

    async fn list_paths(&self, prefix: &str, depth: Depth) -> Result<Vec<Object>> {
        let prefix = Path::parse(prefix)?;
        if depth == Depth::All {
            return self.store.list(Some(&prefix)).map_ok(Object::from).try_collect().await;
        }
        let listed = self.store.list_with_delimiter(Some(&prefix)).await?;
        let folders = listed.common_prefixes.into_iter().map(|folder| Object {
            key: folder.into(),
            size: 0,
            e_tag: None,
        });
        Ok(listed.objects.into_iter().map(Object::from).chain(folders).collect())
    }

    async fn list_keys(&self, prefix: &str, depth: Depth) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut token = None::<String>;
        loop {
            let mut url = self.url("")?;
            url.query_pairs_mut()
                .extend_pairs([("list-type", "2"), ("prefix", prefix)])
                .extend_pairs((depth == Depth::Children).then_some(("delimiter", "/")))
                .extend_pairs(token.as_deref().map(|token| ("continuation-token", token)));
            let (status, body) = self.send(Method::GET, &url, &[]).await?;
            if !status.is_success() {
                return Err(failure(format_args!("listing {prefix} was answered with {status}")));
            }
            let page: Page = quick_xml::de::from_reader(&body[..]).map_err(failure)?;
            objects.extend(page.contents);
            objects.extend(page.common_prefixes);
            token = page.next_continuation_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(objects);
            }
        }
    }
}
