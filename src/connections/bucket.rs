//! A prefix in an S3 bucket.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;

use super::address::{Address, decoded};
use super::place::{Entry, Place, Waiter, failed};
use crate::formats::read::Content;
use crate::model::Result;
use crate::storage::s3;

/// A file is fetched in ranges, so that each is tried again by itself.
const RANGE_BYTES: u64 = 4 << 20;
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RETRIES: usize = 6;

pub struct Bucket {
    store: Arc<AmazonS3>,
    /// Empty, or with a closing slash.
    prefix: String,
    waiter: Waiter,
}

async fn get_range(store: Arc<AmazonS3>, path: Path, version: Option<String>, range: Range<u64>) -> Result<Bytes> {
    let options = GetOptions::new().with_range(Some(range)).with_if_match(version);
    store
        .get_opts(&path, options)
        .await
        .map_err(failed)?
        .bytes()
        .await
        .map_err(failed)
}

impl Bucket {
    pub fn open(address: &Address, waiter: Waiter) -> Result<Self> {
        let url = address.url();
        let mut builder = s3::builder(url.host_str().unwrap_or_default(), MAX_RETRIES, RETRY_TIMEOUT);
        if let Some(secret) = url.password() {
            builder = builder
                .with_access_key_id(decoded(url.username()))
                .with_secret_access_key(decoded(secret));
        }
        for (name, value) in url.query_pairs() {
            if name == "endpoint" && value.starts_with("http://") {
                builder = builder.with_allow_http(true);
            }
            builder = builder.with_config(name.parse().map_err(failed)?, value);
        }
        let prefix = decoded(url.path().trim_matches('/'));
        Ok(Self {
            store: Arc::new(builder.build().map_err(failed)?),
            prefix: if prefix.is_empty() { prefix } else { prefix + "/" },
            waiter,
        })
    }

    /// The name of the object is the path as it stands. Hive's `%2F` stays three characters.
    fn object(&self, path: &str) -> Result<Path> {
        Path::parse(format!("{}{path}", self.prefix)).map_err(failed)
    }

    fn entry(&self, object: ObjectMeta) -> Entry {
        Entry {
            path: object
                .location
                .as_ref()
                .strip_prefix(&self.prefix)
                .unwrap_or_default()
                .into(),
            bytes: object.size,
            version: object.e_tag,
        }
    }
}

impl Place for Bucket {
    fn find(&self, path: &str) -> Result<Option<Entry>> {
        let object = self.object(path)?;
        self.waiter.wait(async {
            match self.store.head(&object).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(self.entry(found.map_err(failed)?))),
            }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let objects = self.store.list(Some(&self.object(folder)?));
        let mut entries: Vec<_> = self.waiter.wait(
            objects
                .map_ok(|object| self.entry(object))
                .map_err(failed)
                .try_collect(),
        )?;
        // Some programs mark a folder with an empty object of its name.
        entries.retain(|entry| entry.path.starts_with(folder) && entry.path.len() > folder.len());
        Ok(entries)
    }

    fn open(&self, file: &Entry) -> Result<Content> {
        let store = self.store.clone();
        let path = self.object(&file.path)?;
        let Entry { bytes, version, .. } = file.clone();
        let fetch = move |start| {
            get_range(
                store.clone(),
                path.clone(),
                version.clone(),
                start..bytes.min(start + RANGE_BYTES),
            )
        };
        let starts = futures::stream::iter((0..bytes).step_by(RANGE_BYTES as usize));
        Ok(self.waiter.content(starts.then(fetch).boxed()))
    }

    fn read_range(&self, file: &Entry, range: Range<u64>) -> Result<Option<Bytes>> {
        let request = get_range(
            self.store.clone(),
            self.object(&file.path)?,
            file.version.clone(),
            range,
        );
        self.waiter.wait(request).map(Some)
    }

    fn put(&self, path: &str, bytes: u64, content: &mut dyn Read) -> Result<()> {
        let part_bytes = s3::part_bytes(bytes);
        let mut writer = BufWriter::with_capacity(self.store.clone(), self.object(path)?, part_bytes as usize)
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
        let object = self.object(path)?;
        self.waiter.unstoppable().wait(async {
            match self.store.delete(&object).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                deleted => deleted.map_err(failed),
            }
        })
    }
}
