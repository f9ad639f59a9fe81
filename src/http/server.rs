//! Accepts connections until the server closes, and then lets open requests finish.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONNECTION;
use hyper_util::rt::TokioTimer;
use hyper_util::server::graceful::GracefulShutdown;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::either::Either;

use super::read_budget::ReadBudget;
use super::{Service, wire};
use crate::model::{Code, Error};
use crate::runtime::tls::{Accepted, Tls};

/// The most that a connection reads at once, and so the longest head of a request. Each chunk of an upload wakes
/// another thread, so smaller ones would be slower, and larger ones would add up over many connections.
const BUFFER_BYTES: usize = 256 << 10;
/// A connection may have a file open beside its socket: a result, or bytes that wait on the disk. As many again
/// are left for the work itself.
const FILES_PER_CONNECTION: u64 = 3;
const MAX_CONNECTIONS: u64 = 10_000;
/// Connections past the limit that are being told so. Any more wait to be accepted.
const MAX_REFUSALS: usize = 32;
const REFUSAL_TIME: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

fn max_connections() -> usize {
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (open_files / FILES_PER_CONNECTION).min(MAX_CONNECTIONS) as usize
}

fn configure(stream: &TcpStream, client_timeout: Duration) -> io::Result<()> {
    // The kernel then closes a connection whose client takes nothing of an answer for so long.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(stream).set_tcp_user_timeout(Some(client_timeout))?;
    stream.set_nodelay(true)
}

fn refusing_with(error: Error) -> Router {
    Router::new().fallback(async move || ([(CONNECTION, "close")], error))
}

/// Nothing where the handshake fails, or stalls.
async fn shake_hands(stream: TcpStream, tls: Option<&Tls>, service: &Service) -> Option<Accepted> {
    let Some(tls) = tls else {
        return Some(Either::Right(stream));
    };
    let handshake = tokio::time::timeout(service.client_timeout, tls.accept(stream));
    let accepted = service.closing.run_until_cancelled(handshake).await?.ok()?;
    accepted
        .inspect_err(|error| tracing::debug!(%error, "a handshake failed"))
        .ok()
}

pub async fn serve(listener: TcpListener, tls: Option<Tls>, service: Arc<Service>, grace: Duration) {
    let router = super::router(service.clone());
    let limit = max_connections();
    let busy = Code::Busy.because(format!(
        "The server has {limit} connections open. Try again shortly, or raise ulimit -n."
    ));
    let refusing = refusing_with(busy);
    let not_plain =
        refusing_with(Code::InvalidRequest.because("This server speaks HTTPS. Write https:// in its address."));
    let connections = Arc::new(Semaphore::new(limit + MAX_REFUSALS));
    let read_budget = ReadBudget::new(service.memory_limit);
    let open = GracefulShutdown::new();
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(service.client_timeout)
        .max_buf_size(BUFFER_BYTES)
        .max_header_size(BUFFER_BYTES);
    loop {
        let next = async { (connections.clone().acquire_owned().await, listener.accept().await) };
        let Some((place, accepted)) = service.closing.run_until_cancelled(next).await else {
            break;
        };
        let stream = match accepted.and_then(|(stream, _)| configure(&stream, service.client_timeout).map(|()| stream))
        {
            Ok(stream) => stream,
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let is_refused = connections.available_permits() < MAX_REFUSALS;
        let (routes, lifetime) = if is_refused {
            (&refusing, REFUSAL_TIME)
        } else {
            (&router, Duration::MAX)
        };
        let (routes, not_plain, watcher) = (routes.clone(), not_plain.clone(), open.watcher());
        let (http, tls, service) = (http.clone(), tls.clone(), service.clone());
        let limiter = read_budget.limiter();
        let connection = async move {
            let Some(stream) = shake_hands(stream, tls.as_ref(), &service).await else {
                return;
            };
            let lacks_tls = tls.is_some() && matches!(stream, Either::Right(_));
            let routes = if lacks_tls { not_plain } else { routes };
            _ = watcher.watch(wire::serve(&http, stream, limiter, routes)).await;
        };
        tokio::spawn(async move {
            _ = tokio::time::timeout(lifetime, connection).await;
            drop(place);
        });
    }
    drop(listener);
    _ = tokio::time::timeout(grace, open.shutdown()).await;
}
