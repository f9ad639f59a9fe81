//! Published files in an S3 bucket.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;
use uuid::Uuid;

use super::{Listed, s3};
use crate::model::{Code, Error, Result, names};
use crate::runtime::files::read_at;
use crate::runtime::stop::Stop;

/// A request is slow, so a reader that goes on from where it was gets this much at once.
const WINDOW_BYTES: u64 = 4 << 20;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Code::Unavailable.because(format!(
        "The bucket did not answer as it should: {cause}. Check --storage and the AWS variables."
    ))
}

/// Waits for a request, from any thread.
fn wait<T: Send + 'static>(request: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let task = RUNTIME.as_ref().map_err(Error::internal)?.spawn(request);
    futures::executor::block_on(task).map_err(Error::internal)?
}

#[derive(Clone)]
pub struct Bucket {
    client: Arc<s3::Client>,
    prefix: Path,
}

impl Bucket {
    pub fn open(url: &str) -> Result<Self> {
        let address = url.trim_start_matches("s3://");
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        let client = s3::Client::new(name, s3::server_settings(), usize::MAX, RETRY_TIMEOUT);
        Ok(Self {
            client: Arc::new(client.map_err(unavailable)?),
            prefix: prefix.into(),
        })
    }

    fn path(&self, file: Uuid) -> Path {
        self.prefix.clone().join(file.to_string())
    }

    pub fn object(&self, file: Uuid, stop: &Stop) -> Object {
        Object {
            stop: stop.clone(),
            file,
            store: self.client.store.clone(),
            path: self.path(file),
            windows: Mutex::default(),
        }
    }

    pub fn upload(&self, id: Uuid, file: &Arc<File>, stop: &Stop) -> Result<()> {
        let length = file.metadata()?.len();
        let part_bytes = s3::part_bytes(length);
        let mut writer = BufWriter::with_capacity(self.client.store.clone(), self.path(id), part_bytes as usize)
            .with_max_concurrency(1);
        let file = file.clone();
        let stop = stop.clone();
        wait(async move {
            let send = async {
                for offset in (0..length).step_by(part_bytes as usize) {
                    let part = tokio::task::block_in_place(|| {
                        read_at(&file, offset, part_bytes.min(length - offset) as usize)
                    })?;
                    writer.put(part.into()).await.map_err(unavailable)?;
                }
                Ok(())
            };
            if let Err(error) = stop.until_requested(send).await {
                // Parts that are not taken back stay in the bucket, unseen. No one has to wait for that.
                tokio::spawn(async move { writer.abort().await });
                return Err(error);
            }
            // The last step cannot be taken back. If it is not waited for, the next start finds the file a stray.
            let finish = tokio::spawn(async move { writer.shutdown().await.map_err(unavailable) });
            stop.until_requested(async { finish.await.map_err(Error::internal)? })
                .await
        })
    }

    /// A small object beside the files, if it is there.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let store = self.client.store.clone();
        let path = self.prefix.clone().join(name);
        wait(async move {
            let object = match store.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                found => found.map_err(unavailable)?,
            };
            Ok(Some(object.bytes().await.map_err(unavailable)?.to_vec()))
        })
    }

    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let store = self.client.store.clone();
        let path = self.prefix.clone().join(name);
        wait(async move { store.put(&path, bytes.into()).await.map(drop).map_err(unavailable) })
    }

    /// Returns the size that the file had.
    pub fn remove(&self, file: Uuid) -> Result<u64> {
        let client = self.client.clone();
        let path = self.path(file);
        wait(async move {
            let size = match client.store.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(0),
                found => found.map_err(unavailable)?.size,
            };
            client.delete(path.as_ref()).await.map_err(unavailable)?;
            Ok(size)
        })
    }

    /// The files whose names start with `start`.
    pub fn list(&self, start: &str) -> Result<Vec<Listed>> {
        let listed = |object: object_store::ObjectMeta| {
            let file = object.location.filename().and_then(names::as_id);
            std::future::ready(Ok(file.map(|file| Listed {
                file,
                bytes: object.size,
            })))
        };
        let objects = if start.is_empty() {
            self.client.store.list(Some(&self.prefix))
        } else {
            // S3 lists in the order of the names.
            let first = self.prefix.clone().join(start);
            let later = self.client.store.list_with_offset(Some(&self.prefix), &first);
            Box::pin(later.try_take_while(move |object| {
                std::future::ready(Ok(object.location.as_ref().starts_with(first.as_ref())))
            }))
        };
        wait(objects.map_err(unavailable).try_filter_map(listed).try_collect())
    }
}

/// A stretch of an object that was fetched.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

pub struct Object {
    file: Uuid,
    store: Arc<AmazonS3>,
    path: Path,
    stop: Stop,
    /// The last two, newest first: threads read a little out of order.
    windows: Mutex<VecDeque<Window>>,
}

fn explain(file: Uuid, error: object_store::Error) -> Error {
    match error {
        object_store::Error::NotFound { .. } => Error::damaged_file(file, "is missing"),
        other => unavailable(other),
    }
}

impl Object {
    fn request<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<T> {
        let file = self.file;
        let stop = self.stop.clone();
        wait(async move {
            stop.until_requested(async { request.await.map_err(|error| explain(file, error)) })
                .await
        })
    }

    pub fn len(&self) -> Result<u64> {
        let store = self.store.clone();
        let path = self.path.clone();
        Ok(self.request(async move { store.head(&path).await })?.size)
    }

    fn fetch(&self, start: u64, end: u64) -> Result<Window> {
        let store = self.store.clone();
        let path = self.path.clone();
        let bytes = self.request(async move { store.get_range(&path, start..end).await })?;
        Ok(Window { start, bytes })
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let end = offset + length as u64;
        let covers = |window: &&Window| window.start <= offset && end <= window.end();
        let mut windows = self.windows.lock();
        if !windows.iter().any(|window| covers(&window)) {
            let goes_on = windows
                .iter()
                .any(|window| (window.start..=window.end() + WINDOW_BYTES / 4).contains(&offset));
            let least_length = if goes_on { WINDOW_BYTES } else { 1 };
            windows.push_front(self.fetch(offset, end.max(offset + least_length))?);
            windows.truncate(2);
        }
        let window = windows
            .iter()
            .find(covers)
            .ok_or_else(|| Error::damaged_file(self.file, "is cut short"))?;
        // A copy, so that a few rows do not keep the whole window alive.
        Ok(Bytes::copy_from_slice(
            &window.bytes[(offset - window.start) as usize..][..length],
        ))
    }
}
