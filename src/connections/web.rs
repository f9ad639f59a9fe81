//! A prefix on a web server, which is only read. No redirect leaves the prefix.

use std::io::Read;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use reqwest::header::{CONTENT_LENGTH, ETAG, IF_MATCH, RANGE};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use url::Url;

use super::address::{Address, decoded};
use super::place::{Entry, Place, Waiter, failed};
use crate::formats::read::Content;
use crate::model::error::quoted;
use crate::model::{Error, Result};

const MAX_REDIRECTS: usize = 10;
/// For connecting, and for each wait for more bytes.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Web {
    client: Client,
    prefix: Url,
    waiter: Waiter,
}

/// The steps of a path, as a server that decodes it would see them.
fn steps(url: &Url) -> Vec<String> {
    let path = decoded(url.path());
    path.split(['/', '\\'])
        .filter(|step| !step.is_empty())
        .map(String::from)
        .collect()
}

fn is_within(prefix: &Url, url: &Url) -> bool {
    let path = steps(url);
    url.origin() == prefix.origin()
        && path.starts_with(&steps(prefix))
        && !path.iter().any(|step| step.starts_with(".."))
}

fn request_failed(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    failed(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
}

impl Web {
    pub fn new(address: &Address, waiter: Waiter) -> Result<Self> {
        let prefix = address.url().clone();
        let allowed = prefix.clone();
        let follow = move |attempt: Attempt| match is_within(&allowed, attempt.url()) {
            true if attempt.previous().len() <= MAX_REDIRECTS => attempt.follow(),
            true => attempt.error("there are too many redirects"),
            false => attempt.error("it leaves the connection's prefix"),
        };
        let client = Client::builder()
            .redirect(Policy::custom(follow))
            .referer(false)
            .connect_timeout(TIMEOUT)
            .read_timeout(TIMEOUT);
        Ok(Self {
            client: client.build().map_err(request_failed)?,
            prefix,
            waiter,
        })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.prefix.clone();
        if let Ok(mut steps) = url.path_segments_mut() {
            steps.pop_if_empty().extend(path.split('/'));
        }
        self.client.request(method, url)
    }

    fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.waiter.wait(async { request.send().await.map_err(request_failed) })
    }

    fn get(&self, file: &Entry, range: Option<&Range<u64>>) -> Result<Response> {
        let mut request = self.request(Method::GET, &file.path);
        if let Some((range, version)) = range.zip(file.version.as_ref()) {
            request = request
                .header(RANGE, format!("bytes={}-{}", range.start, range.end - 1))
                .header(IF_MATCH, version);
        }
        let response = self.send(request)?;
        if !response.status().is_success() {
            return Err(failed(format_args!(
                "The server answers {} for {}",
                response.status(),
                quoted(&file.path)
            )));
        }
        Ok(response)
    }
}

impl Place for Web {
    /// A server that does not answer `HEAD` may still have the file, so only `GET` says that it has not.
    fn find(&self, path: &str) -> Result<Option<Entry>> {
        let response = self.send(self.request(Method::HEAD, path))?;
        let header = |name| {
            response
                .headers()
                .get(name)
                .filter(|_| response.status().is_success())?
                .to_str()
                .ok()
        };
        Ok(Some(Entry {
            path: path.into(),
            bytes: header(CONTENT_LENGTH)
                .and_then(|length| length.parse().ok())
                .unwrap_or(0),
            version: header(ETAG).filter(|etag| !etag.starts_with("W/")).map(String::from),
        }))
    }

    fn list(&self, _: &str) -> Result<Vec<Entry>> {
        Err(failed("A web server lists no folders"))
    }

    fn open(&self, file: &Entry) -> Result<Content> {
        let next = async |mut response: Response| {
            Ok(response
                .chunk()
                .await
                .map_err(request_failed)?
                .map(|chunk| (chunk, response)))
        };
        Ok(self
            .waiter
            .content(futures::stream::try_unfold(self.get(file, None)?, next).boxed()))
    }

    /// Without an ETag, two ranges might be of two versions of the file.
    fn read_range(&self, file: &Entry, range: Range<u64>) -> Result<Option<Bytes>> {
        if file.version.is_none() {
            return Ok(None);
        }
        let response = self.get(file, Some(&range))?;
        if response.status() != StatusCode::PARTIAL_CONTENT
            || response.content_length() != Some(range.end - range.start)
        {
            return Ok(None);
        }
        self.waiter
            .wait(async { response.bytes().await.map(Some).map_err(request_failed) })
    }

    fn put(&self, _: &str, _: u64, _: &mut dyn Read) -> Result<()> {
        Err(failed("A web server is never written to"))
    }

    fn remove(&self, _: &str) -> Result<()> {
        Err(failed("A web server is never written to"))
    }
}
