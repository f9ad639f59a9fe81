//! What a folder, a bucket and a web server have in common. All of it blocks, so it is for threads of their own.

use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::runtime::Handle;

use crate::formats::read::Content;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result};
use crate::runtime::stop::Stop;

/// Ends the hidden name that a file in a folder has until it is whole.
pub const UNFINISHED: &str = ".unfinished";
const MAX_CAUSE_CHARS: usize = 500;

/// A file, by its path within the connection.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Entry {
    pub path: String,
    pub bytes: u64,
    /// Says that two requests get the same bytes.
    pub version: Option<String>,
}

pub trait Place: Send + Sync {
    /// Nothing where there is no such file.
    fn find(&self, path: &str) -> Result<Option<Entry>>;

    /// The files in a folder and below it, in any order. None where there is no such folder.
    fn list(&self, folder: &str) -> Result<Vec<Entry>>;

    /// The names of the files and folders in a folder. Nothing where there is no such folder.
    fn names(&self, _folder: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// A path that is in the folders which this one leads to.
    fn without_links(&self, path: &str) -> String {
        path.into()
    }

    fn open(&self, file: &Entry) -> Result<Content>;

    /// As [`Place::open`], for a place whose doubts about a file the options can settle.
    fn open_with(&self, file: &Entry, _options: &ReadOptions) -> Result<Content> {
        self.open(file)
    }

    fn stream(&self, file: &Entry) -> Result<Box<dyn Read + Send>> {
        Ok(match self.open(file)? {
            Content::Stream(bytes) | Content::Encoded(bytes, _) => bytes,
            Content::File(file) => Box::new(file),
        })
    }

    /// Nothing where it costs no more to open the whole.
    fn read_range(&self, file: &Entry, range: Range<u64>) -> Result<Option<Bytes>>;

    /// The file appears whole, or not at all.
    fn put(&self, path: &str, bytes: u64, content: &mut dyn Read) -> Result<()>;

    fn remove(&self, path: &str) -> Result<()>;
}

/// What another system said, as the start of a sentence. It is cut between words, so a secret is whole or gone.
pub fn clipped(cause: impl Display) -> String {
    let cause = cause.to_string();
    let kept = match cause.char_indices().nth(MAX_CAUSE_CHARS) {
        Some((end, _)) => cause[..end].trim_end_matches(|c: char| !c.is_whitespace()),
        None => cause.as_str(),
    };
    kept.trim_end().trim_end_matches('.').to_owned()
}

/// A failure that may pass.
pub fn failed(cause: impl Display) -> Error {
    Code::ConnectionFailed.because(format!(
        "{}. Check the job and that place, and submit the job again.",
        clipped(cause)
    ))
}

/// A failure that the same job would meet again.
pub fn denied(cause: impl Display) -> Error {
    Code::ConnectionFailed.because(format!(
        "{}. Correct the job, the connection or that place.",
        clipped(cause)
    ))
}

/// Waits for the network from any thread, until the work is stopped.
#[derive(Clone)]
pub struct Waiter {
    runtime: Handle,
    pub stop: Stop,
}

impl Waiter {
    pub fn new(stop: &Stop) -> Self {
        Self {
            runtime: Handle::current(),
            stop: stop.clone(),
        }
    }

    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(self.stop.until_requested(work))
    }

    /// For what must be tried although the work has been stopped.
    pub(super) fn unstoppable(&self) -> Self {
        Self {
            runtime: self.runtime.clone(),
            stop: Stop::default(),
        }
    }

    /// The items of a stream, of which the next is fetched while one is worked on.
    pub(super) fn prefetched<T: Send + 'static>(
        &self,
        mut items: BoxStream<'static, Result<T>>,
    ) -> impl Iterator<Item = Result<T>> + use<T> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        self.runtime.spawn(async move {
            let forward = async {
                while let Some(item) = items.next().await {
                    _ = sender.send(Some(item)).await;
                }
                _ = sender.send(None).await;
            };
            tokio::select! {
                () = forward => {}
                () = sender.closed() => {}
            }
        });
        let waiter = self.clone();
        // Only the mark at the end says that a stream is whole.
        let next = move || {
            let item = waiter.wait(async { receiver.recv().await.ok_or_else(|| failed("The transfer broke off")) });
            item.unwrap_or_else(|error| Some(Err(error)))
        };
        std::iter::from_fn(next).fuse()
    }

    pub(super) fn content(&self, chunks: BoxStream<'static, Result<Bytes>>) -> Content {
        Content::Stream(Box::new(ChunkReader::new(self.prefetched(chunks))))
    }
}

/// Chunks of bytes as one stream.
pub struct ChunkReader<I> {
    chunks: I,
    current: Bytes,
}

impl<I> ChunkReader<I> {
    pub fn new(chunks: I) -> Self {
        Self {
            chunks,
            current: Bytes::new(),
        }
    }
}

impl<I: Iterator<Item = Result<Bytes>>> Read for ChunkReader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.current = chunk?;
        }
        (&mut self.current).reader().read(buffer)
    }
}
