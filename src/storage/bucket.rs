//! Published files in an S3 bucket.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use uuid::Uuid;

use super::read_at;
use crate::model::{Code, Error, Result};

/// A request is slow, so a reader that goes on from where it was gets this much at once.
const WINDOW_BYTES: u64 = 4 << 20;
/// Large enough that a file of a terabyte stays under S3's 10,000 parts.
const PARTS: u64 = 9_000;

/// Waits for a request, from any thread.
fn wait<T: Send + 'static>(request: impl Future<Output = object_store::Result<T>> + Send + 'static) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
    let answer = futures::executor::block_on(RUNTIME.as_ref().map_err(Error::internal)?.spawn(request))
        .map_err(Error::internal)?;
    answer.map_err(|e| {
        Code::Unavailable
            .because(format!("The bucket did not answer as it should: {e}. Check --storage and the AWS variables."))
    })
}

#[derive(Clone)]
pub struct Bucket {
    store: Arc<AmazonS3>,
    prefix: Path,
}

impl Bucket {
    pub fn open(url: &str) -> Result<Self> {
        let (name, prefix) = url["s3://".len()..].split_once('/').unwrap_or((&url["s3://".len()..], ""));
        let retry = RetryConfig { retry_timeout: std::time::Duration::from_secs(30), ..RetryConfig::default() };
        let store =
            AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry).build().map_err(Error::internal)?;
        Ok(Self { store: Arc::new(store), prefix: prefix.into() })
    }

    fn place(&self, file: Uuid) -> (Arc<AmazonS3>, Path) {
        (self.store.clone(), self.prefix.clone().join(file.to_string()))
    }

    pub fn object(&self, file: Uuid) -> Object {
        let (store, path) = self.place(file);
        Object { store, path, windows: Mutex::default() }
    }

    pub fn upload(&self, id: Uuid, file: &File) -> Result<()> {
        let ((store, path), length) = (self.place(id), file.metadata()?.len());
        let size = (length / PARTS).max(8 << 20);
        if length <= size {
            let bytes = read_at(file, 0, length as usize)?;
            return wait(async move { store.put(&path, bytes.into()).await.map(drop) });
        }
        let mut upload = wait(async move { store.put_multipart(&path).await })?;
        let mut send =
            |offset| wait(upload.put_part(read_at(file, offset, size.min(length - offset) as usize)?.into()));
        let sent = (0..length).step_by(size as usize).try_for_each(&mut send);
        let whole = sent.is_ok();
        sent.and(wait(async move { if whole { upload.complete().await.map(drop) } else { upload.abort().await } }))
    }

    /// Returns the size that the file had.
    pub fn remove(&self, file: Uuid) -> Result<u64> {
        let (store, path) = self.place(file);
        wait(async move {
            match store.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(0),
                found => store.delete(&path).await.and(found).map(|found| found.size),
            }
        })
    }

    /// Removes everything under the prefix.
    #[cfg(feature = "cluster")]
    pub fn erase(&self) -> Result<()> {
        let paths = self.store.list(Some(&self.prefix)).map_ok(|object| object.location);
        wait(self.store.delete_stream(Box::pin(paths)).try_for_each(|_| std::future::ready(Ok(()))))
    }

    pub fn list(&self) -> Result<Vec<(Uuid, u64)>> {
        let found: Vec<_> = wait(self.store.list(Some(&self.prefix)).try_collect())?;
        Ok(found.iter().filter_map(|object| Some((object.location.filename()?.parse().ok()?, object.size))).collect())
    }
}

pub struct Object {
    store: Arc<AmazonS3>,
    path: Path,
    /// The last few stretches that were fetched, each with its offset.
    windows: Mutex<VecDeque<(u64, Bytes)>>,
}

impl Object {
    pub fn len(&self) -> Result<u64> {
        let (store, path) = (self.store.clone(), self.path.clone());
        wait(async move { Ok(store.head(&path).await?.size) })
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let (mut windows, end) = (self.windows.lock(), offset + length as u64);
        if !windows.iter().any(|(start, bytes)| *start <= offset && end <= start + bytes.len() as u64) {
            let goes_on = windows
                .iter()
                .any(|(start, bytes)| (*start..=start + bytes.len() as u64 + WINDOW_BYTES / 4).contains(&offset));
            let (store, path) = (self.store.clone(), self.path.clone());
            let range = offset..if goes_on { end.max(offset + WINDOW_BYTES) } else { end.max(offset + 1) };
            windows.push_front((offset, wait(async move { store.get_range(&path, range).await })?));
            windows.truncate(2);
        }
        let found = windows
            .iter()
            .find_map(|(start, bytes)| bytes.get(offset.checked_sub(*start)? as usize..(end - start) as usize));
        found
            .map(Bytes::copy_from_slice)
            .ok_or_else(|| Error::internal(format_args!("the stored file {} is cut short", self.path)))
    }
}
