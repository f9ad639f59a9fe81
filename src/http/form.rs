//! Multipart forms, a part at a time.
//!
//! A part's data is handed on in the chunks that it came in. `multer` would copy each, so it parses only the headers.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt};
use memchr::memmem::{self, Finder};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::body;
use crate::model::{Code, Error, Result};
use crate::transfer::Chunks;

/// The most that is held while the start of a part is looked for.
const FRAME_BYTES: usize = 4 << 20;

pub struct Parts {
    /// A part holds the lock until it is dropped.
    form: Arc<Mutex<FormBody>>,
    /// What goes before the next part. Only the first needs no line end before its boundary.
    opening: Vec<u8>,
}

pub struct FormPart {
    pub name: String,
    pub file_name: Option<String>,
    pub chunks: Chunks,
}

struct FormBody {
    chunks: Chunks,
    /// Received, and not yet handed on.
    unread: Bytes,
    /// A line end, two dashes and the boundary, which has no carriage return.
    delimiter: Finder<'static>,
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Code::InvalidRequest.because(format!(
        "The multipart form cannot be read: {cause}. Send it as curl -F does."
    ))
}

impl FormBody {
    /// False at the body's end.
    async fn read_more(&mut self) -> Result<bool> {
        let Some(chunk) = self.chunks.try_next().await? else {
            return Ok(false);
        };
        self.unread = if self.unread.is_empty() {
            chunk
        } else {
            let mut both = BytesMut::from(std::mem::take(&mut self.unread));
            both.extend_from_slice(&chunk);
            both.freeze()
        };
        Ok(true)
    }

    /// All up to the end of the next `mark`.
    async fn take_through(&mut self, mark: &[u8]) -> Result<Bytes> {
        let mut searched = 0;
        loop {
            if let Some(distance) = memmem::find(&self.unread[searched..], mark) {
                return Ok(self.unread.split_to(searched + distance + mark.len()));
            }
            if self.unread.len() > FRAME_BYTES {
                return Err(unreadable("it has no boundary"));
            }
            searched = self.unread.len().saturating_sub(mark.len());
            if !self.read_more().await? {
                return Err(unreadable(multer::Error::IncompleteStream));
            }
        }
    }

    /// How many of the unread bytes are certain to lie before the next delimiter.
    fn data_bytes(&self) -> usize {
        self.delimiter.find(&self.unread).unwrap_or_else(|| {
            let delimiter = self.delimiter.needle();
            let tail = self.unread.len().saturating_sub(delimiter.len());
            memchr::memrchr(b'\r', &self.unread[tail..])
                .map(|distance| tail + distance)
                .filter(|start| delimiter.starts_with(&self.unread[*start..]))
                .unwrap_or(self.unread.len())
        })
    }

    /// More of the part called `name`, or nothing at its end.
    async fn next_data(&mut self, name: Option<&str>) -> Result<Option<Bytes>> {
        loop {
            let length = self.data_bytes();
            if length > 0 {
                return Ok(Some(self.unread.split_to(length)));
            }
            if self.unread.starts_with(self.delimiter.needle()) {
                return Ok(None);
            }
            if !self.read_more().await? {
                let field_name = name.map(String::from);
                return Err(unreadable(multer::Error::IncompleteFieldData { field_name }));
            }
        }
    }
}

/// The name and the file's name in what lies between a boundary and its part's data.
async fn parse_headers(head: Vec<u8>) -> Result<(Option<String>, Option<String>)> {
    let form = [b"--B".as_slice(), head.as_slice()].concat();
    let mut parser = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(form)]), "B");
    let field = parser.next_field().await.map_err(unreadable)?;
    let field = field.ok_or_else(|| unreadable(multer::Error::IncompleteHeaders))?;
    Ok((field.name().map(String::from), field.file_name().map(String::from)))
}

impl Parts {
    /// Gives the body back where it is no form.
    pub fn new(headers: &HeaderMap, body: Body) -> Result<Self, Body> {
        let boundary = headers
            .get(CONTENT_TYPE)
            .and_then(|media| multer::parse_boundary(media.to_str().ok()?).ok());
        let Some(boundary) = boundary else { return Err(body) };
        let form = FormBody {
            chunks: body::chunks(body).fuse().boxed(),
            unread: Bytes::new(),
            delimiter: Finder::new(&format!("\r\n--{boundary}")).into_owned(),
        };
        Ok(Self {
            form: Arc::new(Mutex::new(form)),
            opening: format!("--{boundary}").into_bytes(),
        })
    }

    /// It waits until the part before has been dropped.
    pub async fn next(&mut self) -> Result<Option<FormPart>> {
        let mut form = self.form.clone().lock_owned().await;
        form.take_through(&self.opening).await?;
        self.opening = form.delimiter.needle().to_vec();
        while form.unread.len() < 2 && form.read_more().await? {}
        if form.unread.starts_with(b"--") {
            // A digest is checked at the body's end.
            let epilogue = std::mem::replace(&mut form.chunks, futures::stream::empty().boxed());
            body::small(epilogue).await?;
            return Ok(None);
        }
        let mut head = form.take_through(b"\r\n").await?.to_vec();
        let headers = form.take_through(b"\r\n\r\n").await?;
        head.extend_from_slice(&headers);
        let (name, file_name) = parse_headers(head).await?;
        let next = async |(mut form, name): (OwnedMutexGuard<FormBody>, Option<String>)| {
            let data = form.next_data(name.as_deref()).await?;
            Ok::<_, Error>(data.map(|data| (data, (form, name))))
        };
        Ok(Some(FormPart {
            name: name.clone().unwrap_or_default(),
            file_name,
            chunks: futures::stream::try_unfold((form, name), next).boxed(),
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

#[cfg(test)]
mod tests {
    use super::*;

    const FORM: &str = "preamble\n--cut \r\nContent-Disposition: form-data; name=empty\r\n\r\n\r\n\
        --cut\r\nContent-Disposition: form-data; name=a; filename=\"a.csv\"\r\n\r\n--cut\r\r\n--cu\r\n\r\n-\r\r\n\
        --cut--";

    fn parts(chunks: Vec<Bytes>) -> Parts {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, "multipart/form-data; boundary=cut".parse().unwrap())]);
        let chunks = futures::stream::iter(chunks.into_iter().map(Ok::<_, Infallible>));
        Parts::new(&headers, Body::from_stream(chunks)).unwrap()
    }

    async fn read(form: &str, chunk_bytes: usize) -> Result<Vec<String>> {
        let mut parts = parts(Vec::from_iter(
            form.as_bytes().chunks(chunk_bytes).map(Bytes::copy_from_slice),
        ));
        let mut found = Vec::new();
        while let Some(part) = parts.next().await? {
            found.push(part.name);
            found.extend(part.file_name);
            found.push(String::from_utf8(body::small(part.chunks).await?).unwrap());
        }
        Ok(found)
    }

    #[tokio::test]
    async fn parts_are_the_same_wherever_the_chunks_end() {
        for chunk_bytes in 1..=FORM.len() {
            assert_eq!(
                read(FORM, chunk_bytes).await.unwrap(),
                ["empty", "", "a", "a.csv", "--cut\r\r\n--cu\r\n\r\n-\r"]
            );
        }
    }

    #[tokio::test]
    async fn a_form_that_is_cut_short_anywhere_is_refused() {
        for length in 0..FORM.len() {
            let error = read(&FORM[..length], 7).await.unwrap_err();
            assert_eq!(error.code(), Code::InvalidRequest, "{length}");
        }
    }

    #[tokio::test]
    async fn a_body_without_a_boundary_is_not_held_whole() {
        let error = read(&"x".repeat(2 * FRAME_BYTES), 1 << 20).await.unwrap_err();
        assert!(error.to_string().contains("no boundary"), "{error}");
    }

    #[tokio::test]
    async fn data_is_handed_on_without_a_copy() {
        let head = Bytes::from_static(b"--cut\r\nContent-Disposition: form-data; name=a\r\n\r\n");
        let data = Bytes::from_static(b"id\r\n1");
        let mut part = parts(vec![head, data.clone()]).next().await.unwrap().unwrap();
        assert_eq!(part.chunks.try_next().await.unwrap().unwrap().as_ptr(), data.as_ptr());
    }
}
