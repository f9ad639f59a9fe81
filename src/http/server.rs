//! Accepts connections until the server closes, and then lets open requests finish.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use super::Service;

pub async fn serve(listener: TcpListener, service: Arc<Service>, grace: Duration) {
    let (router, open, mut http) =
        (super::router(service.clone()), GracefulShutdown::new(), hyper::server::conn::http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(service.patience);
    // Each chunk of an upload wakes another thread, so larger chunks make it quicker.
    http.max_buf_size(1 << 20).max_header_size(400 << 10);
    while let Some(accepted) = service.jobs.closing.run_until_cancelled(listener.accept()).await {
        match accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => drop(tokio::spawn(
                open.watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()))),
            )),
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
    drop(listener);
    _ = tokio::time::timeout(grace, open.shutdown()).await;
}
