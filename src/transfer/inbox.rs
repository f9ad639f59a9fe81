//! An upload's way from the network to the thread that reads it.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::future::RemoteHandle;
use futures::stream::Fuse;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::Chunks;
use crate::model::{Error, Result};
use crate::runtime::memory::{Grant, Need, Pool};
use crate::runtime::parallel::disk_io;
use crate::storage::{Scratch, Store};

/// A client is quick if it sends this much in [`HEAD_TIME`], which is about 2.5 MB a second.
const HEAD_BYTES: usize = 128 << 10;
const HEAD_TIME: Duration = Duration::from_millis(50);
/// So many uploads at once may hold [`HEAD_BYTES`] before they have a grant. Any more hold a short head.
const MAX_FULL_HEADS: usize = 64;
const SHORT_HEAD_BYTES: usize = 16 << 10;
/// One chunk may wait for its reader for each this many bytes of the upload's memory.
const GRANT_PER_CHUNK: usize = 2 << 20;
const MAX_CHUNKS_AHEAD: usize = 8;

/// A file that can be read without harm to others, and the memory to read it with.
pub struct Received {
    pub source: Box<dyn Read + Send>,
    pub grant: Grant,
}

pub struct Inbox<'a> {
    pub pool: &'a Pool,
    pub store: &'a Store,
    pub max_bytes: u64,
}

impl Inbox<'_> {
    /// A quick client's file is read as it comes, where memory for that is free now. Any other is received whole,
    /// and then waits its turn. `need` is given the file's length where that is known.
    pub async fn receive(&self, chunks: Chunks, need: impl Fn(Option<u64>) -> Need) -> Result<Received> {
        let mut chunks = chunks.fuse();
        let mut head = Head::empty();
        let is_quick = match tokio::time::timeout(HEAD_TIME, head.read(&mut chunks)).await {
            Ok(read) => read.map(|()| true)?,
            Err(_) => false,
        };
        let head = Bytes::from_owner(head);
        if chunks.is_done() {
            let grant = self.pool.grant_in_time(need(Some(head.len() as u64))).await?;
            return Ok(Received {
                source: Box::new(io::Cursor::new(head)),
                grant,
            });
        }
        if is_quick
            && let Some(mut grant) = self.pool.try_grant(need(None))
            && grant.may_wait_for_client()
        {
            let chunks_ahead = (grant.bytes() / GRANT_PER_CHUNK).clamp(1, MAX_CHUNKS_AHEAD);
            let source = Arriving::start(head, chunks, chunks_ahead);
            return Ok(Received {
                source: Box::new(source),
                grant,
            });
        }
        let (scratch, length) = self.write_to_disk(head, chunks).await?;
        let grant = self.pool.grant_in_time(need(Some(length))).await?;
        Ok(Received {
            source: Box::new(Arrived {
                file: scratch.reader()?,
                _scratch: scratch,
            }),
            grant,
        })
    }

    async fn write_to_disk(&self, head: Bytes, mut chunks: Fuse<Chunks>) -> Result<(Arc<Scratch>, u64)> {
        let scratch = Arc::new(self.store.scratch()?);
        let mut length = 0;
        let mut next = Some(head);
        while let Some(chunk) = next {
            length += chunk.len() as u64;
            if length > self.max_bytes {
                return Err(Error::upload_too_large(self.max_bytes));
            }
            let scratch = scratch.clone();
            disk_io(move || scratch.append(&chunk)).await?;
            next = chunks.try_next().await?;
        }
        Ok((scratch, length))
    }
}

/// The start of a file, which shows whether it is small and whether its client is quick.
struct Head {
    bytes: Vec<u8>,
    full_size: Option<SemaphorePermit<'static>>,
}

impl Head {
    fn empty() -> Self {
        static FULL_HEADS: Semaphore = Semaphore::const_new(MAX_FULL_HEADS);
        Self {
            bytes: Vec::new(),
            full_size: FULL_HEADS.try_acquire().ok(),
        }
    }

    async fn read(&mut self, chunks: &mut Fuse<Chunks>) -> Result<()> {
        let wanted = match self.full_size {
            Some(_) => HEAD_BYTES,
            None => SHORT_HEAD_BYTES,
        };
        while self.bytes.len() < wanted
            && let Some(chunk) = chunks.try_next().await?
        {
            self.bytes.extend_from_slice(&chunk);
        }
        Ok(())
    }
}

impl AsRef<[u8]> for Head {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A task receives ahead of the reader. So a form is parsed beside the reading, and a thread that reads seldom waits
/// for the connection to get a core.
struct Arriving {
    chunk: Bytes,
    /// The end is sent too, so that a task that stopped is never taken for the end of the file.
    ahead: mpsc::Receiver<Result<Option<Bytes>>>,
    end: Option<Result<()>>,
    runtime: Handle,
    /// To drop it is to stop the task.
    _receiving: RemoteHandle<()>,
}

async fn receive_ahead(mut chunks: Fuse<Chunks>, ahead: mpsc::Sender<Result<Option<Bytes>>>) {
    // It waits for several places at once, so that it is not woken for each chunk.
    while let Ok(places) = ahead.reserve_many(ahead.max_capacity().div_ceil(2)).await {
        for place in places {
            match chunks.try_next().await {
                Ok(Some(chunk)) => place.send(Ok(Some(chunk))),
                end => return place.send(end),
            }
        }
    }
}

impl Arriving {
    fn start(head: Bytes, chunks: Fuse<Chunks>, chunks_ahead: usize) -> Self {
        let (sender, ahead) = mpsc::channel(chunks_ahead);
        let (task, receiving) = receive_ahead(chunks, sender).remote_handle();
        tokio::spawn(task);
        Self {
            chunk: head,
            ahead,
            end: None,
            runtime: Handle::current(),
            _receiving: receiving,
        }
    }
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.end.is_none() {
            let next = self.runtime.block_on(self.ahead.recv());
            match next.unwrap_or_else(|| Err(Error::internal("an upload stopped being received"))) {
                Ok(Some(chunk)) => self.chunk = chunk,
                end => self.end = Some(end.map(drop)),
            }
        }
        if let Some(Err(error)) = &self.end {
            return Err(error.clone().into());
        }
        let count = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

struct Arrived {
    file: std::fs::File,
    /// It keeps the bytes counted against the quota.
    _scratch: Arc<Scratch>,
}

impl Read for Arrived {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;

    use super::*;
    use crate::model::Code;

    async fn read_all(chunks: Chunks, chunks_ahead: usize) -> Result<Vec<u8>> {
        let mut arriving = Arriving::start(Bytes::from_static(b"head"), chunks.fuse(), chunks_ahead);
        disk_io(move || {
            let mut all = Vec::new();
            arriving.read_to_end(&mut all)?;
            Ok(all)
        })
        .await
    }

    #[tokio::test]
    async fn chunks_that_are_received_ahead_keep_their_order() {
        let chunks = Vec::from_iter((0..50).map(|number| vec![number; usize::from(number % 3)]));
        for chunks_ahead in 1..=MAX_CHUNKS_AHEAD {
            let sent = stream::iter(chunks.clone()).map(|chunk| Ok(chunk.into()));
            assert_eq!(
                read_all(sent.boxed(), chunks_ahead).await.unwrap()[4..],
                chunks.concat()
            );
        }
    }

    #[tokio::test]
    async fn only_so_many_uploads_hold_a_full_head() {
        let mut heads = Vec::from_iter((0..=MAX_FULL_HEADS).map(|_| Head::empty()));
        for (position, bytes) in [(0, HEAD_BYTES), (MAX_FULL_HEADS, SHORT_HEAD_BYTES)] {
            let sent: Chunks = stream::repeat_with(|| Ok(Bytes::from_static(&[0; 1024]))).boxed();
            heads[position].read(&mut sent.fuse()).await.unwrap();
            assert_eq!(heads[position].bytes.len(), bytes);
        }
    }

    #[tokio::test]
    async fn a_body_that_fails_is_not_taken_for_a_whole_file() {
        let sent = stream::iter([
            Ok(Bytes::from_static(b"a")),
            Err(Code::RequestTimeout.because("Stalled.")),
        ]);
        assert_eq!(
            read_all(sent.boxed(), 4).await.unwrap_err().code(),
            Code::RequestTimeout
        );
    }

    #[tokio::test]
    async fn a_reader_that_ends_lets_go_of_a_client_that_sends_nothing() {
        let (mut client, chunks) = futures::channel::oneshot::channel();
        let chunks = stream::once(chunks.map(|chunk| Ok(chunk.unwrap())));
        drop(Arriving::start(Bytes::new(), chunks.boxed().fuse(), 4));
        client.cancellation().await;
    }
}
