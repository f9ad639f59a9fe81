//! Carries bytes between clients and the threads that work on them, so that a slow client costs only itself.
//!
//! Work keeps its memory and its thread while it waits for a client only within a share of its pool. Past that,
//! the client's bytes wait in a file.

pub mod inbox;
pub mod outbox;
pub mod pacing;

use bytes::Bytes;
use futures::stream::BoxStream;

use crate::model::Result;

pub type Chunks = BoxStream<'static, Result<Bytes>>;
