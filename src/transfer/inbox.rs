//! An upload's way from the network to the thread that reads it.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;

use super::Chunks;
use crate::model::{Error, Result};
use crate::runtime::memory::{Grant, Need, Pool};
use crate::runtime::parallel::disk_io;
use crate::storage::{Scratch, Store};

/// A client is quick if it sends this much in [`HEAD_TIME`], which is about 2.5 MB a second.
const HEAD_BYTES: usize = 128 << 10;
const HEAD_TIME: Duration = Duration::from_millis(50);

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
        let mut head = Vec::new();
        let is_quick = match tokio::time::timeout(HEAD_TIME, read_head(&mut chunks, &mut head)).await {
            Ok(read) => read.map(|()| true)?,
            Err(_) => false,
        };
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
            let source = Arriving {
                chunk: head.into(),
                chunks,
                runtime: Handle::current(),
            };
            return Ok(Received {
                source: Box::new(source),
                grant,
            });
        }
        let (scratch, length) = self.write_to_disk(head.into(), chunks).await?;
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

async fn read_head(chunks: &mut Fuse<Chunks>, head: &mut Vec<u8>) -> Result<()> {
    while head.len() < HEAD_BYTES
        && let Some(chunk) = chunks.try_next().await?
    {
        head.extend_from_slice(&chunk);
    }
    Ok(())
}

struct Arriving {
    chunk: Bytes,
    chunks: Fuse<Chunks>,
    runtime: Handle,
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.chunks.try_next())? else {
                return Ok(0);
            };
            self.chunk = chunk;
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
