//! Tells whether the body that a web server sends with 200 is the file, and all of it.

use std::io::{self, Cursor, Read};

use encoding_rs::Encoding;
use memchr::memmem;
use mime::Mime;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, ETAG, TRANSFER_ENCODING};
use reqwest::{Response, Version};

use super::place::{Entry, failed};
use crate::formats::read::Content;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Result};

/// How much of a body shows what it is.
const START_BYTES: u64 = 1024;

/// What an answer's headers say of its body.
pub struct Served {
    media: Option<Mime>,
    /// What `HEAD` said of its length, where that is of the same bytes. Else 0.
    least_bytes: u64,
    /// It ends where the connection is closed, so a cut looks like its end.
    is_unframed: bool,
}

impl Served {
    pub fn of(response: &Response, file: &Entry) -> Self {
        let header = |name| response.headers().get(name)?.to_str().ok();
        let has_length = response.content_length().is_some();
        let is_same_version = file.version.is_some() && file.version.as_deref() == header(ETAG);
        let is_as_announced = (is_same_version || !has_length) && header(CONTENT_ENCODING).is_none();
        Self {
            media: header(CONTENT_TYPE).and_then(|media| media.parse().ok()),
            least_bytes: if is_as_announced { file.bytes } else { 0 },
            is_unframed: !has_length && header(TRANSFER_ENCODING).is_none() && response.version() < Version::HTTP_2,
        }
    }

    /// Some servers add their default to every type, archives too. And what they call ASCII is often UTF-8, where
    /// WHATWG would read windows-1252.
    fn charset(&self) -> Option<&'static Encoding> {
        let media = self.media.as_ref()?;
        let is_text = ["text/", "csv", "json", "excel"]
            .iter()
            .any(|word| media.essence_str().contains(word));
        let label = media.get_param(mime::CHARSET)?.as_str().to_ascii_lowercase();
        Encoding::for_label_no_replacement(label.as_bytes()).filter(|_| is_text && !label.ends_with("ascii"))
    }

    /// Scripts call all that they send HTML, tables too. So the type alone does not decide.
    fn is_page(&self, start: &[u8], options: &ReadOptions) -> bool {
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
        let start = start.trim_ascii().to_ascii_lowercase();
        let has = |text: &str| memmem::find(&start, text.as_bytes()).is_some();
        let is_called_html = self
            .media
            .as_ref()
            .is_some_and(|media| media.essence_str().contains("html"));
        if start.starts_with(b"<") {
            return is_called_html || has("<html") || has("<!doctype html");
        }
        is_called_html && options.format.is_none() && (has("<") || !has("\n"))
    }

    pub fn content(self, mut body: impl Read + Send + 'static, options: &ReadOptions) -> Result<Content> {
        let mut start = Vec::new();
        body.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        if self.is_page(&start, options) {
            return Err(Code::ConnectionFailed.because(
                "The server sends a web page, such as one to sign in, and not the file. Check the path and the \
                 connection's credentials. If it is a table that the server calls HTML, pass format in read.",
            ));
        }
        // Compressed and typed files show by themselves whether they are whole.
        let is_text = start.iter().all(|byte| *byte >= b'\t');
        let whole = Box::new(WholeBody {
            bytes: Cursor::new(start).chain(body),
            missing_bytes: self.least_bytes,
            needs_line_end: self.is_unframed && self.least_bytes == 0 && is_text && options.expect_rows.is_none(),
            last_byte: b'\n',
        });
        Ok(match self.charset() {
            Some(charset) => Content::Encoded(whole, charset),
            None => Content::Stream(whole),
        })
    }
}

/// Fails in the place of an end that comes too early.
struct WholeBody<R> {
    bytes: R,
    missing_bytes: u64,
    /// Nothing but its last byte shows whether it is whole.
    needs_line_end: bool,
    last_byte: u8,
}

impl<R> WholeBody<R> {
    fn check_end(&self) -> Result<()> {
        if self.missing_bytes > 0 {
            return Err(failed(
                "The transfer ended before the length that the server had stated",
            ));
        }
        // JSON needs no line end, and its reader knows where it is cut.
        if self.needs_line_end && !b"\n\r]}".contains(&self.last_byte) {
            return Err(Code::ConnectionFailed.because(
                "The server states no length, and the file ends within a line, so it may be cut. Submit the job \
                 again. If the file is whole, pass expect_rows in read.",
            ));
        }
        Ok(())
    }
}

impl<R: Read> Read for WholeBody<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.missing_bytes = self.missing_bytes.saturating_sub(count as u64);
        match buffer[..count].last() {
            Some(byte) => self.last_byte = *byte,
            None if buffer.is_empty() => {}
            None => self.check_end()?,
        }
        Ok(count)
    }
}
