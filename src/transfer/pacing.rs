//! Bounds what a download holds in memory, however slowly its client reads.
//!
//! The server would take a dozen chunks ahead of the socket. Here it gets the next only once it has let go of
//! all but one, and chunks are small until the client has taken many.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const CHUNKS_IN_FLIGHT: usize = 2;
const MIN_CHUNK_BYTES: usize = crate::storage::result::BLOCK_BYTES;
const MAX_CHUNK_BYTES: usize = 1 << 20;
/// A chunk is one part in this many of what the client has taken without a pause. The sockets' own buffers take
/// a few MB from a client that reads nothing.
const GROWTH_DIVISOR: usize = 128;
const PAUSE: Duration = Duration::from_millis(100);

pub struct Pacer {
    slots: Arc<Semaphore>,
    bytes_since_pause: usize,
}

/// Leave to send one chunk.
pub struct Turn {
    /// A power of two, so that reads keep to the blocks of a stored result.
    pub max_bytes: usize,
    slot: OwnedSemaphorePermit,
}

struct InFlight {
    bytes: Bytes,
    _slot: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for InFlight {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Default for Pacer {
    fn default() -> Self {
        Self {
            slots: Arc::new(Semaphore::new(CHUNKS_IN_FLIGHT)),
            bytes_since_pause: 0,
        }
    }
}

impl Pacer {
    pub async fn next_turn(&mut self) -> Turn {
        let asked = Instant::now();
        let slot = self
            .slots
            .clone()
            .acquire_owned()
            .await
            .expect("the semaphore is never closed");
        if asked.elapsed() > PAUSE {
            self.bytes_since_pause = 0;
        }
        let earned = (self.bytes_since_pause / GROWTH_DIVISOR).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        Turn {
            max_bytes: 1 << earned.ilog2(),
            slot,
        }
    }

    /// The chunk to hand to the server. The turn ends when that drops it.
    pub fn send(&mut self, turn: Turn, bytes: Bytes) -> Bytes {
        self.bytes_since_pause += bytes.len();
        Bytes::from_owner(InFlight {
            bytes,
            _slot: turn.slot,
        })
    }
}
