//! Request bodies: watched for stalls and digests, and read as JSON or as chunks, or refused.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{MatchedPath, Request};
use axum::http::header::{CONTENT_LENGTH, EXPECT};
use axum::http::{HeaderMap, Method};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use sha2::digest::DynDigest;
use tokio::runtime::Handle;
use utoipa::openapi::Paths;

use crate::model::{Code, Error, Result, limits, request};
use crate::transfer::Chunks;

/// How long the rest of a refused request is read, so that its client gets to see the answer.
pub const LINGER: Duration = Duration::from_secs(10);

/// A hasher, and what it must come to.
type Digest = (Box<dyn DynDigest + Send>, Vec<u8>);

struct Watched {
    chunks: Option<BodyDataStream>,
    /// The client waits for `100 Continue`, which the first read sends.
    waits: bool,
    timeout: Duration,
    digest: Option<Digest>,
    /// Where there is a digest, the last chunk is handed on only once that has been checked.
    held: Bytes,
}

impl Watched {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        // The chunks stay in place, since an upload's reader may fail during the wait, and the rest is then read.
        let Some(chunks) = &mut self.chunks else {
            return Ok(None);
        };
        self.waits = false;
        let next = tokio::time::timeout(self.timeout, chunks.try_next()).await;
        if !matches!(next, Ok(Ok(Some(_)))) {
            self.chunks = None;
        }
        let stalled = |_| {
            Code::RequestTimeout.because("The client stopped sending, so nothing was kept. Send the request again.")
        };
        let cut =
            |_| Code::InvalidRequest.because("The body ended before it was whole, so nothing was kept. Send it again.");
        let Some(chunk) = next.map_err(stalled)?.map_err(cut)? else {
            return match self
                .digest
                .take()
                .map(|(hasher, expected)| *hasher.finalize() == expected)
            {
                Some(false) => {
                    Err(Code::BadFile
                        .because("The body does not have the Content-Digest that was sent. Send it again."))
                }
                verified => Ok(verified.map(|_| std::mem::take(&mut self.held))),
            };
        };
        let Some((hasher, _)) = &mut self.digest else {
            return Ok(Some(chunk));
        };
        hasher.update(&chunk);
        Ok(Some(std::mem::replace(&mut self.held, chunk)))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if !self.waits
            && let Some(chunks) = self.chunks.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async { tokio::time::timeout(LINGER, chunks.try_for_each(async |_| Ok(()))).await });
        }
    }
}

fn digest(headers: &HeaderMap) -> Result<Option<Digest>> {
    let Some(header) = headers.get("content-digest") else {
        return Ok(None);
    };
    let known = |member: &str| {
        let (name, value) = member.trim().split_once('=')?;
        let hasher: Box<dyn DynDigest + Send> = match name.to_ascii_lowercase().as_str() {
            "sha-256" => Box::<sha2::Sha256>::default(),
            "sha-512" => Box::<sha2::Sha512>::default(),
            _ => return None,
        };
        Some((hasher, BASE64_STANDARD.decode(value.trim_matches(':')).ok()?))
    };
    let found = header.to_str().unwrap_or_default().split(',').find_map(known);
    found.map(Some).ok_or_else(|| {
        Code::InvalidRequest.because("Content-Digest cannot be checked. Send sha-256=:BASE64: or sha-512=:BASE64:.")
    })
}

pub fn watch(request: Request, timeout: Duration) -> Result<Request> {
    if request.body().is_end_stream() {
        return Ok(request);
    }
    let (parts, body) = request.into_parts();
    let waits = parts.headers.contains_key(EXPECT);
    let mut watched = Watched {
        chunks: Some(body.into_data_stream()),
        waits,
        timeout,
        digest: None,
        held: Bytes::new(),
    };
    watched.digest = digest(&parts.headers)?;
    let chunks = futures::stream::try_unfold(watched, async |mut watched| {
        Ok::<_, Error>(watched.next().await?.map(|chunk| (chunk, watched)))
    });
    Ok(Request::from_parts(parts, Body::from_stream(chunks)))
}

/// Whether the route has this method, and reads no body with it. The routes that are not described serve files.
fn takes_no_body(described: &Paths, route: &str, method: &Method) -> bool {
    let Some(item) = described.paths.get(route) else {
        return matches!(*method, Method::GET | Method::HEAD);
    };
    let operation = match *method {
        Method::GET => item.get.as_ref(),
        Method::HEAD => item.head.as_ref().or(item.get.as_ref()),
        Method::POST => item.post.as_ref(),
        Method::PUT => item.put.as_ref(),
        Method::PATCH => item.patch.as_ref(),
        Method::DELETE => item.delete.as_ref(),
        Method::OPTIONS => item.options.as_ref(),
        _ => None,
    };
    operation.is_some_and(|operation| operation.request_body.is_none())
}

/// Refuses a body that the route would not read, since its client counts on what that says.
pub async fn refuse_unread(described: &Paths, request: Request) -> Result<Request> {
    let is_unread = |route: &MatchedPath| {
        // This one's handler refuses a body itself, since a failed condition is told first.
        let deletes_dataset = request.method() == Method::DELETE && route.as_str() == "/v1/datasets/{ref}";
        !deletes_dataset && takes_no_body(described, route.as_str(), request.method())
    };
    if request.body().is_end_stream() || !request.extensions().get().is_some_and(is_unread) {
        return Ok(request);
    }
    let (parts, body) = request.into_parts();
    expect_none(&parts.headers, body).await?;
    Ok(Request::from_parts(parts, Body::empty()))
}

pub async fn expect_none(headers: &HeaderMap, body: Body) -> Result<()> {
    // Some clients send no body as no chunks.
    if headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0") || !is_empty(body).await? {
        return Err(Code::InvalidRequest
            .because("This call takes no body. Leave it out, and give any options in the query, as /docs shows."));
    }
    Ok(())
}

pub async fn is_empty(body: Body) -> Result<bool> {
    let mut chunks = chunks(body);
    while let Some(chunk) = chunks.try_next().await? {
        if !chunk.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn chunks(body: Body) -> Chunks {
    body.into_data_stream().map_err(Error::unexpected).boxed()
}

/// All of a body or a form field that is not a file.
pub async fn small(mut chunks: impl Stream<Item = Result<Bytes>> + Unpin) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limits::REQUEST_BYTES {
            return Err(Code::TooLarge
                .because("The request is larger than 1 MiB. Upload long lists as datasets, and join them."));
        }
    }
    Ok(bytes)
}

/// The text of a job.
pub async fn text(body: Body) -> Result<Vec<u8>> {
    small(chunks(body)).await
}

pub async fn json(body: Body) -> Result<serde_json::Value> {
    request::json(&small(chunks(body)).await?)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_body_that_is_refused_while_a_chunk_is_awaited_is_still_read() {
        let (client, sent) = futures::channel::mpsc::unbounded::<std::io::Result<Bytes>>();
        let mut watched = Watched {
            chunks: Some(Body::from_stream(sent).into_data_stream()),
            waits: false,
            timeout: LINGER,
            digest: None,
            held: Bytes::new(),
        };
        assert!(watched.next().now_or_never().is_none());
        drop(watched);
        assert!(!client.is_closed());
    }
}
