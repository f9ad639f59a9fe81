//! A prefix in an S3 bucket.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3ConfigKey;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWriteExt;

use super::address::{Address, decoded};
use super::place::{Entry, Place, Waiter, denied, failed};
use crate::formats::read::Content;
use crate::model::Result;
use crate::storage::s3::{self, Depth, Object};

/// A file is fetched in ranges, so that each is tried again by itself.
const RANGE_BYTES: u64 = 4 << 20;
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RETRIES: usize = 6;

pub struct Bucket {
    client: Arc<s3::Client>,
    /// Empty, or with a closing slash.
    prefix: String,
    waiter: Waiter,
}

async fn get_range(client: Arc<s3::Client>, key: String, version: Option<String>, range: Range<u64>) -> Result<Bytes> {
    client.get_range(&key, version, range).await.map_err(failed)
}

impl Bucket {
    pub fn open(address: &Address, waiter: Waiter) -> Result<Self> {
        let url = address.url();
        let mut settings = s3::Settings::new();
        if !url.username().is_empty() {
            settings.push((AmazonS3ConfigKey::AccessKeyId, decoded(url.username())));
        }
        if let Some(secret) = url.password() {
            settings.push((AmazonS3ConfigKey::SecretAccessKey, decoded(secret)));
        }
        for (name, value) in url.query_pairs() {
            let key: AmazonS3ConfigKey = name.parse().map_err(denied)?;
            settings.push((key, value.into_owned()));
        }
        let bucket = url.host_str().unwrap_or_default();
        let client = s3::Client::new(bucket, s3::connection_settings(settings), MAX_RETRIES, RETRY_TIMEOUT);
        let prefix = decoded(url.path().trim_matches('/'));
        Ok(Self {
            client: Arc::new(client.map_err(denied)?),
            prefix: if prefix.is_empty() { prefix } else { prefix + "/" },
            waiter,
        })
    }

    /// The name of the object is the path as it stands. Hive's `%2F` stays three characters.
    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    fn object(&self, path: &str) -> Result<Path> {
        Path::parse(self.key(path)).map_err(denied)
    }

    fn entry(&self, object: Object) -> Entry {
        Entry {
            path: object.key.strip_prefix(&self.prefix).unwrap_or_default().into(),
            bytes: object.size,
            version: object.e_tag,
        }
    }

    fn entries(&self, folder: &str, depth: Depth) -> Result<Vec<Entry>> {
        let prefix = self.key(folder);
        let objects = self
            .waiter
            .wait(async { self.client.list(&prefix, depth).await.map_err(failed) })?;
        let entries = objects.into_iter().map(|object| self.entry(object));
        // Some programs mark a folder with an empty object of its name.
        Ok(entries
            .filter(|entry| entry.path.starts_with(folder) && entry.path.len() > folder.len())
            .collect())
    }
}

impl Place for Bucket {
    fn find(&self, path: &str) -> Result<Option<Entry>> {
        let object = self.object(path)?;
        self.waiter.wait(async {
            match self.client.store.head(&object).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(self.entry(found.map_err(failed)?.into()))),
            }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.entries(folder, Depth::All)
    }

    fn names(&self, folder: &str) -> Result<Option<Vec<String>>> {
        let entries = self.entries(folder, Depth::Children)?;
        let name = |entry: &Entry| entry.path[folder.len()..].trim_end_matches('/').to_owned();
        Ok((!entries.is_empty()).then(|| entries.iter().map(name).collect()))
    }

    fn open(&self, file: &Entry) -> Result<Content> {
        let client = self.client.clone();
        let key = self.key(&file.path);
        let Entry { bytes, version, .. } = file.clone();
        let fetch = move |start| {
            get_range(
                client.clone(),
                key.clone(),
                version.clone(),
                start..bytes.min(start + RANGE_BYTES),
            )
        };
        let starts = futures::stream::iter((0..bytes).step_by(RANGE_BYTES as usize));
        Ok(self.waiter.content(starts.then(fetch).boxed()))
    }

    fn read_range(&self, file: &Entry, range: Range<u64>) -> Result<Option<Bytes>> {
        let request = get_range(self.client.clone(), self.key(&file.path), file.version.clone(), range);
        self.waiter.wait(request).map(Some)
    }

    fn put(&self, path: &str, bytes: u64, content: &mut dyn Read) -> Result<()> {
        let part_bytes = s3::part_bytes(bytes);
        let mut writer = BufWriter::with_capacity(self.client.store.clone(), self.object(path)?, part_bytes as usize)
            .with_max_concurrency(1);
        let mut send_parts = || loop {
            let mut part = Vec::new();
            if content.take(part_bytes).read_to_end(&mut part)? == 0 {
                return Ok(());
            }
            self.waiter
                .wait(async { writer.put(part.into()).await.map_err(failed) })?;
        };
        if let Err(error) = send_parts() {
            // Parts that are not taken back stay in the bucket, unseen.
            _ = self
                .waiter
                .unstoppable()
                .wait(async { writer.abort().await.map_err(failed) });
            return Err(error);
        }
        self.waiter
            .unstoppable()
            .wait(async { writer.shutdown().await.map_err(failed) })
    }

    fn remove(&self, path: &str) -> Result<()> {
        let key = self.key(path);
        self.waiter
            .unstoppable()
            .wait(async { self.client.delete(&key).await.map_err(failed) })
    }
}
