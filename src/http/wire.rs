//! One connection, between its socket and the router.
//!
//! hyper itself refuses a request whose head is too large or malformed, with a status and no body, and has no hook for
//! that. So whatever it writes while the router has no answer on the way is replaced by a problem document.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::{Request, Response, StatusCode};
use bytes::Bytes;
use futures::future::BoxFuture;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1::{Builder, Connection};
use hyper::service::Service;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::body::LINGER;
use super::problem::PROBLEM;
use super::read_budget::ReadLimiter;
use super::tus;
use crate::model::Code;

pub fn serve<S>(
    http: &Builder,
    stream: S,
    limiter: ReadLimiter,
    router: Router,
) -> Connection<TokioIo<Socket<S>>, Routes>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let answers = Arc::<Mutex<Answers>>::default();
    let socket = Socket {
        stream: Some(stream),
        limiter,
        refusal: None,
        answers: answers.clone(),
    };
    let router = TowerToHyperService::new(router);
    http.serve_connection(TokioIo::new(socket), Routes { router, answers })
}

/// The router's answers that are on the way.
#[derive(Default)]
struct Answers {
    /// Those that are being made, or whose bodies hyper still holds.
    open: usize,
    /// hyper may still have the end of one in its buffer. It flushes the socket only once that is empty.
    is_unflushed: bool,
}

pub struct Routes {
    router: TowerToHyperService<Router>,
    answers: Arc<Mutex<Answers>>,
}

impl Service<Request<Incoming>> for Routes {
    type Response = Response<OpenAnswer>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<OpenAnswer>, Infallible>>;

    fn call(&self, mut request: Request<Incoming>) -> Self::Future {
        // The router's layers run after it has chosen a handler by the method.
        tus::override_method(&mut request);
        let mut answer = OpenAnswer::new(self.answers.clone());
        let response = self.router.call(request);
        Box::pin(async move {
            let Ok(response) = response.await;
            let (parts, body) = response.into_parts();
            answer.body = body;
            Ok(Response::from_parts(parts, answer))
        })
    }
}

/// A body, which counts among the open answers until it is dropped.
pub struct OpenAnswer {
    body: Body,
    answers: Arc<Mutex<Answers>>,
}

impl OpenAnswer {
    fn new(answers: Arc<Mutex<Answers>>) -> Self {
        answers.lock().open += 1;
        Self {
            body: Body::empty(),
            answers,
        }
    }
}

impl Drop for OpenAnswer {
    fn drop(&mut self) {
        let mut answers = self.answers.lock();
        answers.open -= 1;
        answers.is_unflushed = true;
    }
}

impl HttpBody for OpenAnswer {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.get_mut().body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// The whole answer that stands in the place of hyper's own, if `written` starts with one.
fn refusal_for(written: &[u8]) -> Option<String> {
    let status = StatusCode::from_bytes(written.split(|byte| *byte == b' ').nth(1)?).ok()?;
    let mut error = match status {
        StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => Code::TooLarge
            .because("The request's headers are larger than 256 KiB, or more than 100. Send fewer or shorter ones."),
        StatusCode::URI_TOO_LONG => {
            Code::TooLarge.because("The address is longer than 65,534 bytes. Shorten its path or its query.")
        }
        StatusCode::BAD_REQUEST => Code::InvalidRequest
            .because("The request is not valid HTTP/1.1. Check its headers, and escape any spaces in its address."),
        _ => return None,
    };
    error.0.status = status.as_u16();
    let problem = serde_json::to_string(&error.0).ok()?;
    let date = httpdate::fmt_http_date(std::time::SystemTime::now());
    Some(format!(
        "HTTP/1.1 {status}\r\ncontent-type: {PROBLEM}\r\ncontent-length: {}\r\nconnection: close\r\n\
         date: {date}\r\n\r\n{problem}",
        problem.len()
    ))
}

/// A socket that is closed with bytes unread is reset, and its client would not get to see the answer.
async fn refuse(mut stream: impl AsyncRead + AsyncWrite + Unpin, answer: String) -> io::Result<()> {
    stream.write_all(answer.as_bytes()).await?;
    stream.shutdown().await?;
    _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    Ok(())
}

pub struct Socket<S> {
    /// Nothing once the refusal has it.
    stream: Option<S>,
    limiter: ReadLimiter,
    /// Runs when hyper shuts the socket down, which follows on its own answer.
    refusal: Option<BoxFuture<'static, io::Result<()>>>,
    answers: Arc<Mutex<Answers>>,
}

impl<S> Socket<S> {
    fn has_no_answer(&self) -> bool {
        let answers = self.answers.lock();
        answers.open == 0 && !answers.is_unflushed
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        match &mut this.stream {
            Some(stream) => this.limiter.poll_read(Pin::new(stream), cx, buffer),
            None => Poll::Ready(Ok(())),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> AsyncWrite for Socket<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if this.has_no_answer()
            && let Some(answer) = slices.first().and_then(|head| refusal_for(head))
            && let Some(stream) = this.stream.take()
        {
            this.refusal = Some(Box::pin(refuse(stream, answer)));
        }
        match &mut this.stream {
            Some(stream) => Pin::new(stream).poll_write_vectored(cx, slices),
            None => Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum())),
        }
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.as_ref().is_some_and(S::is_write_vectored)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        this.answers.lock().is_unflushed = false;
        match &mut this.stream {
            Some(stream) => Pin::new(stream).poll_flush(cx),
            None => Poll::Ready(Ok(())),
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if let Some(refusal) = &mut this.refusal {
            let sent = ready!(refusal.as_mut().poll(cx));
            this.refusal = None;
            return Poll::Ready(sent);
        }
        match &mut this.stream {
            Some(stream) => Pin::new(stream).poll_shutdown(cx),
            None => Poll::Ready(Ok(())),
        }
    }
}
