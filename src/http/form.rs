//! Multipart forms, a part at a time.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::body;
use crate::model::{Code, Error, Result};
use crate::transfer::Chunks;

/// The most that the parser may hold while it looks for the start of a part.
const FRAME_BYTES: usize = 4 << 20;

pub struct Parts {
    parser: multer::Multipart<'static>,
    unparsed: Arc<AtomicUsize>,
    /// The parser stops at the last boundary. The rest is read from here, since a digest is checked at the end.
    body: Arc<Mutex<Fuse<Chunks>>>,
}

pub struct FormPart {
    pub name: String,
    pub file_name: Option<String>,
    pub chunks: Chunks,
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Code::InvalidRequest.because(format!(
        "The multipart form cannot be read: {cause}. Send it as curl -F does."
    ))
}

fn explain(error: multer::Error) -> Error {
    match error {
        multer::Error::StreamReadFailed(cause) => Error::inside(&*cause).unwrap_or_else(|| Error::internal(cause)),
        other => unreadable(other),
    }
}

impl Parts {
    /// Gives the body back where it is no form.
    pub fn new(headers: &HeaderMap, body: Body) -> Result<Self, Body> {
        let boundary = headers
            .get(CONTENT_TYPE)
            .and_then(|media| multer::parse_boundary(media.to_str().ok()?).ok());
        let Some(boundary) = boundary else { return Err(body) };
        let body = Arc::new(Mutex::new(body::chunks(body).fuse()));
        let chunks = body.clone();
        let mut paused = false;
        let unparsed = Arc::<AtomicUsize>::default();
        let count = unparsed.clone();
        // The parser takes all that is ready before it looks at any, and refuses a form whose first bytes and
        // end arrive together. A pause after each chunk makes it look.
        let paced = futures::stream::poll_fn(move |cx| {
            if std::mem::take(&mut paused) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let chunk = std::task::ready!(chunks.lock().poll_next_unpin(cx));
            paused = true;
            let held = count.fetch_add(chunk.iter().flatten().map(bytes::Bytes::len).sum(), Relaxed);
            Poll::Ready(if held > FRAME_BYTES {
                Some(Err(unreadable("it has no boundary")))
            } else {
                chunk
            })
        });
        Ok(Self {
            parser: multer::Multipart::new(paced, boundary),
            unparsed,
            body,
        })
    }

    pub async fn next(&mut self) -> Result<Option<FormPart>> {
        let Some(field) = self.parser.next_field().await.map_err(explain)? else {
            body::small(futures::stream::poll_fn(|cx| self.body.lock().poll_next_unpin(cx))).await?;
            return Ok(None);
        };
        let unparsed = self.unparsed.clone();
        let name = field.name().unwrap_or_default().into();
        let file_name = field.file_name().map(String::from);
        let chunks = field
            .map_err(explain)
            .inspect(move |_| unparsed.store(0, Relaxed))
            .boxed();
        Ok(Some(FormPart {
            name,
            file_name,
            chunks,
        }))
    }
}

/// The body itself, or the one part of a form.
pub fn file(headers: &HeaderMap, body: Body) -> Chunks {
    let only = async |(mut parts, seen): (Parts, bool)| match parts.next().await? {
        Some(_) if seen => Err(Code::InvalidRequest
            .because("The form has more than one part. Send one file, with its options in the query.")),
        part => Ok(part.map(|part| (part.chunks, (parts, true)))),
    };
    match Parts::new(headers, body) {
        Ok(parts) => futures::stream::try_unfold((parts, false), only).try_flatten().boxed(),
        Err(body) => body::chunks(body),
    }
}
