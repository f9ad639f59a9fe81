//! Bounds what all connections together hold in read buffers.
//!
//! hyper doubles a connection's buffer whenever a read fills it, reads ahead of the handler, and may keep the buffer
//! until the connection closes. So only some connections read at full size, and the others in small pieces.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Just under a power of two, so that it never fills hyper's buffer of that size.
const SMALL_READ_BYTES: usize = 30 << 10;
/// A connection that reads at full size holds about 1 MiB. There may be one for each this many bytes of the limit.
const LIMIT_PER_LARGE_READER: usize = 32 << 20;
const MIN_LARGE_READERS: usize = 8;

#[derive(Clone)]
pub struct ReadBudget(Arc<Semaphore>);

/// One connection's use of the budget.
pub struct ReadLimiter {
    budget: ReadBudget,
    large_reads: Option<OwnedSemaphorePermit>,
}

impl ReadBudget {
    pub fn new(memory_limit: usize) -> Self {
        let large_readers = (memory_limit / LIMIT_PER_LARGE_READER).max(MIN_LARGE_READERS);
        Self(Arc::new(Semaphore::new(large_readers)))
    }

    pub fn limiter(&self) -> ReadLimiter {
        ReadLimiter {
            budget: self.clone(),
            large_reads: None,
        }
    }
}

impl ReadLimiter {
    pub fn poll_read(
        &mut self,
        stream: Pin<&mut impl AsyncRead>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let is_large = buffer.remaining() > SMALL_READ_BYTES;
        if is_large && self.large_reads.is_none() {
            self.large_reads = self.budget.0.clone().try_acquire_owned().ok();
        }
        if !is_large || self.large_reads.is_some() {
            return stream.poll_read(cx, buffer);
        }
        let mut piece = ReadBuf::new(buffer.initialize_unfilled_to(SMALL_READ_BYTES));
        ready!(stream.poll_read(cx, &mut piece))?;
        let count = piece.filled().len();
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    const LARGE: usize = 4 * SMALL_READ_BYTES;

    fn read(limiter: &mut ReadLimiter, room: usize) -> usize {
        let mut bytes = vec![0; room];
        let mut buffer = ReadBuf::new(&mut bytes);
        let mut cx = Context::from_waker(Waker::noop());
        let polled = limiter.poll_read(Pin::new(&mut tokio::io::repeat(1)), &mut cx, &mut buffer);
        assert!(polled.is_ready() && buffer.filled().iter().all(|byte| *byte == 1));
        buffer.filled().len()
    }

    #[test]
    fn connections_past_the_budget_read_small_pieces_until_another_closes() {
        let budget = ReadBudget::new(0);
        let mut late = budget.limiter();
        assert_eq!(read(&mut late, 100), 100);
        let mut others = Vec::from_iter((0..MIN_LARGE_READERS).map(|_| budget.limiter()));
        assert!(others.iter_mut().all(|other| read(other, LARGE) == LARGE));
        assert_eq!(read(&mut late, LARGE), SMALL_READ_BYTES);
        others.pop();
        assert_eq!(read(&mut late, LARGE), LARGE);
    }
}
