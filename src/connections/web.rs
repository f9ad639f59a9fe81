//! A prefix on a web server, which is only read. No redirect leaves the prefix, and only 200 is the file.

use std::io::Read;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::StreamExt;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_MATCH, RANGE, RETRY_AFTER};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use url::Url;

use super::address::{Address, decoded};
use super::place::{ChunkReader, Entry, Place, Waiter, denied, failed};
use super::served::Served;
use crate::formats::read::Content;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Error, Result};

pub const USER_AGENT: &str = concat!("joind/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 10;
/// For connecting, and for each wait for more bytes.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How often one request is sent again where the server asks for that, and the longest wait before it.
const MAX_RETRIES: usize = 3;
const MAX_RETRY_WAIT: Duration = Duration::from_secs(60);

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
    let cause = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    if error.is_redirect() {
        denied(cause)
    } else {
        failed(cause)
    }
}

/// How long the server asks its client to wait, in seconds or until a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = value.parse::<u64>() {
        return Some(Duration::from_secs(seconds));
    }
    let time = httpdate::parse_http_date(value).ok()?;
    Some(time.duration_since(SystemTime::now()).unwrap_or_default())
}

fn not_the_file(response: &Response, file: &Entry) -> Error {
    let status = response.status();
    let cause = format!("The server answers {status} for {}", quoted(&file.path));
    match status {
        StatusCode::REQUEST_TIMEOUT | StatusCode::PRECONDITION_FAILED | StatusCode::TOO_MANY_REQUESTS => failed(cause),
        _ if status.is_client_error() => denied(cause),
        _ => failed(cause),
    }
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
            .user_agent(USER_AGENT)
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
        // Lengths and ranges are then those of the file itself.
        self.client.request(method, url).header(ACCEPT_ENCODING, "identity")
    }

    /// Sends the request again where the server has the file later, and says when.
    fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        self.waiter.wait(async {
            let mut retries = 0;
            loop {
                let response = request().send().await.map_err(request_failed)?;
                let status = response.status();
                let is_put_off = matches!(
                    status,
                    StatusCode::ACCEPTED | StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
                );
                let Some(wait) = retry_after(&response).filter(|_| is_put_off) else {
                    return Ok(response);
                };
                if retries == MAX_RETRIES || wait > MAX_RETRY_WAIT {
                    return Err(failed(format_args!(
                        "The server answers {status}, and asks to wait another {} s",
                        wait.as_secs()
                    )));
                }
                drop(response);
                tokio::time::sleep(wait).await;
                retries += 1;
            }
        })
    }
}

impl Place for Web {
    /// A server that does not answer `HEAD` may still have the file, so only `GET` says that it has not.
    fn find(&self, path: &str) -> Result<Option<Entry>> {
        let response = self.send(|| self.request(Method::HEAD, path))?;
        let header = |name| {
            response
                .headers()
                .get(name)
                .filter(|_| response.status() == StatusCode::OK)?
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
        self.open_with(file, &ReadOptions::default())
    }

    fn open_with(&self, file: &Entry, options: &ReadOptions) -> Result<Content> {
        let response = self.send(|| self.request(Method::GET, &file.path))?;
        if response.status() != StatusCode::OK {
            return Err(not_the_file(&response, file));
        }
        let served = Served::of(&response, file);
        let next = async |mut response: Response| {
            Ok(response
                .chunk()
                .await
                .map_err(request_failed)?
                .map(|chunk| (chunk, response)))
        };
        let chunks = futures::stream::try_unfold(response, next).boxed();
        served.content(ChunkReader::new(self.waiter.prefetched(chunks)), options)
    }

    /// Without an ETag, two ranges might be of two versions of the file.
    fn read_range(&self, file: &Entry, range: Range<u64>) -> Result<Option<Bytes>> {
        let Some(version) = &file.version else {
            return Ok(None);
        };
        let span = format!("{}-{}", range.start, range.end - 1);
        let response = self.send(|| {
            self.request(Method::GET, &file.path)
                .header(RANGE, format!("bytes={span}"))
                .header(IF_MATCH, version)
        })?;
        if !response.status().is_success() {
            return Err(not_the_file(&response, file));
        }
        let is_elsewhere = response
            .headers()
            .get(CONTENT_RANGE)
            .is_some_and(|sent| !sent.as_bytes().starts_with(format!("bytes {span}/").as_bytes()));
        if response.status() != StatusCode::PARTIAL_CONTENT
            || is_elsewhere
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
