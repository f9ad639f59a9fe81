//! The way of an answer that is made on the spot, from the thread that writes it to the network.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::Chunks;
use super::pacing::Pacer;
use crate::model::{Result, Warning};
use crate::runtime::memory::Grant;
use crate::runtime::parallel::{disk_io, guarded, off_thread};
use crate::runtime::stop::{Stop, StopOnDrop};
use crate::storage::{Scratch, Store};

/// The bytes that may wait in memory. So much is made before the answer starts, so that most failures are still
/// answers of their own.
const QUEUE_BYTES: usize = 1 << 20;
/// So little may stay in memory after the work has ended.
const LEFTOVER_BYTES: usize = 32 << 10;
/// A client is slow once it has kept the work waiting for this long at a stretch, or for this much longer in all
/// than the work itself has taken.
const SLOW_WAIT: Duration = Duration::from_millis(100);

/// An answer that has started.
pub struct Outgoing {
    /// The work's warnings and the answer's length, if it has ended already.
    pub whole: Option<(Vec<Warning>, u64)>,
    /// Ends with an error where the work fails on the way. Dropping it stops the work.
    pub chunks: Chunks,
}

#[derive(Default)]
struct Shared {
    state: Mutex<OutboxState>,
    has_room: Condvar,
    has_news: Notify,
}

#[derive(Default)]
struct OutboxState {
    /// What is not yet sent is all in `queue`, or once there is an `overflow`, all in that.
    queue: std::collections::VecDeque<Bytes>,
    queued_bytes: usize,
    overflow: Option<Overflow>,
    written_bytes: u64,
    end: Option<Result<Vec<Warning>>>,
}

struct Overflow {
    file: Arc<Scratch>,
    unsent: std::ops::Range<u64>,
}

/// Where the work writes its answer.
struct Writer {
    shared: Arc<Shared>,
    store: Arc<Store>,
    grant: Grant,
    stop: Stop,
    started: Instant,
    waited: Duration,
}

impl Writer {
    /// Waits until at most `bytes` are in memory, by the client's reading or by a move to the disk.
    fn make_room(&mut self, state: &mut MutexGuard<OutboxState>, bytes: usize) -> Result<()> {
        while state.queued_bytes > bytes {
            let before = Instant::now();
            let has_stalled = self.shared.has_room.wait_for(state, SLOW_WAIT).timed_out();
            self.stop.check()?;
            self.waited += before.elapsed();
            let worked = self.started.elapsed().saturating_sub(self.waited);
            if (has_stalled || self.waited > worked + SLOW_WAIT) && !self.grant.may_wait_for_client() {
                let file = Arc::new(self.store.scratch()?);
                state.queue.iter().try_for_each(|chunk| file.append(chunk).map(drop))?;
                state.overflow = Some(Overflow {
                    file,
                    unsent: 0..state.queued_bytes as u64,
                });
                state.queue = Default::default();
                state.queued_bytes = 0;
            }
        }
        Ok(())
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.stop.check()?;
        let shared = self.shared.clone();
        let chunk = Bytes::copy_from_slice(bytes);
        let mut state = shared.state.lock();
        self.make_room(&mut state, QUEUE_BYTES)?;
        if let Some(file) = state.overflow.as_ref().map(|overflow| overflow.file.clone()) {
            MutexGuard::unlocked(&mut state, || file.append(bytes))?;
        }
        match &mut state.overflow {
            Some(overflow) => overflow.unsent.end += bytes.len() as u64,
            None => {
                state.queued_bytes += bytes.len();
                state.queue.push_back(chunk);
            }
        }
        state.written_bytes += bytes.len() as u64;
        shared.has_news.notify_one();
        Ok(())
    }

    fn finish(mut self, end: Result<Vec<Warning>>) {
        let shared = self.shared.clone();
        let mut state = shared.state.lock();
        let has_failed = end.is_err();
        state.end = Some(end);
        shared.has_news.notify_one();
        if !has_failed && let Err(error) = self.make_room(&mut state, LEFTOVER_BYTES) {
            state.end = Some(Err(error));
        }
        if let Some(Err(_)) = state.end {
            state.queue.clear();
        }
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(QUEUE_BYTES / 2)];
        self.push(piece)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `work` on a thread of its own, and returns once it has ended or written enough to start the answer.
pub async fn send(
    store: Arc<Store>,
    grant: Grant,
    stop: Stop,
    work: impl FnOnce(&mut (dyn Write + Send)) -> Result<Vec<Warning>> + Send + 'static,
) -> Result<Outgoing> {
    let shared = Arc::<Shared>::default();
    let reader = Reader {
        shared: shared.clone(),
        pacer: Pacer::default(),
        _stop: stop.on_drop(),
    };
    let mut writer = Writer {
        shared: shared.clone(),
        store,
        grant,
        stop,
        started: Instant::now(),
        waited: Duration::ZERO,
    };
    tokio::spawn(off_thread(move || {
        let end = guarded(|| {
            let mut buffered = io::BufWriter::with_capacity(LEFTOVER_BYTES, &mut writer);
            let warnings = work(&mut buffered)?;
            buffered.flush()?;
            Ok(warnings)
        });
        writer.finish(end);
        Ok(())
    }));
    let whole = loop {
        shared.has_news.notified().await;
        let state = shared.state.lock();
        match &state.end {
            Some(end) => break Some((end.clone()?, state.written_bytes)),
            None if state.written_bytes > QUEUE_BYTES as u64 => break None,
            None => {}
        }
    };
    let next = async |mut reader: Reader| Ok(reader.next().await?.map(|chunk| (chunk, reader)));
    Ok(Outgoing {
        whole,
        chunks: futures::stream::try_unfold(reader, next).boxed(),
    })
}

struct Reader {
    shared: Arc<Shared>,
    pacer: Pacer,
    _stop: StopOnDrop,
}

enum Next {
    InMemory(Bytes),
    OnDisk(Arc<Scratch>, u64, usize),
    NotYet,
    End,
}

impl OutboxState {
    fn take(&mut self, max_bytes: usize) -> Result<Next> {
        if let Some(Err(error)) = &self.end {
            return Err(error.clone());
        }
        if let Some(Overflow { file, unsent }) = self.overflow.as_mut().filter(|overflow| !overflow.unsent.is_empty()) {
            let offset = unsent.start;
            unsent.start = unsent.end.min(offset + max_bytes as u64);
            return Ok(Next::OnDisk(file.clone(), offset, (unsent.start - offset) as usize));
        }
        let chunk = match self.queue.front_mut() {
            None if self.end.is_some() => return Ok(Next::End),
            None => return Ok(Next::NotYet),
            // A part is copied, so that it does not keep the whole alive for a client that stalls.
            Some(first) if first.len() > max_bytes => {
                let part = BytesMut::from(&first[..max_bytes]).freeze();
                first.advance(max_bytes);
                part
            }
            Some(_) => self.queue.pop_front().unwrap_or_default(),
        };
        self.queued_bytes -= chunk.len();
        Ok(Next::InMemory(chunk))
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let turn = self.pacer.next_turn().await;
        let chunk = loop {
            let next = self.shared.state.lock().take(turn.max_bytes)?;
            match next {
                Next::InMemory(chunk) => break chunk,
                Next::OnDisk(file, offset, length) => {
                    break disk_io(move || file.read(offset, length)).await?.into();
                }
                Next::NotYet => self.shared.has_news.notified().await,
                Next::End => return Ok(None),
            }
        };
        self.shared.has_room.notify_one();
        Ok(Some(self.pacer.send(turn, chunk)))
    }
}
