//! Logs, metrics and health.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::HeaderValue;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tracing::Instrument;
use uuid::Uuid;

use super::{App, problem};
use crate::engine::index_cache::IndexCache;
use crate::model::{Code, Error, Result};
use crate::runtime::memory::{Cache, Pool};
use crate::storage::Store;

/// The target of the line that is logged for each request.
pub const REQUEST_LOG_TARGET: &str = module_path!();

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    pools: Vec<Pool>,
    store: Arc<Store>,
    index_cache: Arc<IndexCache>,
}

impl Metrics {
    pub fn new(pools: Vec<Pool>, store: Arc<Store>, index_cache: Arc<IndexCache>) -> Self {
        Self {
            requests: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            pools,
            store,
            index_cache,
        }
    }
}

/// A random UUID. One system call gives the bytes of many.
fn new_request_id() -> Uuid {
    thread_local! {
        static UNUSED: RefCell<Vec<[u8; 16]>> = const { RefCell::new(Vec::new()) };
    }
    let random = UNUSED.with_borrow_mut(|unused| {
        if unused.is_empty() {
            let mut fresh = vec![[0_u8; 16]; 64];
            getrandom::fill(fresh.as_flattened_mut()).ok()?;
            *unused = fresh;
        }
        unused.pop()
    });
    random.map_or_else(Uuid::new_v4, |bytes| {
        uuid::Builder::from_random_bytes(bytes).into_uuid()
    })
}

/// Gives each request an id, and logs and counts it. The query is never logged, since it may hold a signature.
pub async fn observe(app: App, request: Request, next: Next) -> Response {
    let is_plain = |id: &&str| {
        (1..=128).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    let given = request
        .headers()
        .get("x-request-id")
        .and_then(|id| id.to_str().ok())
        .filter(is_plain);
    let id = given.map_or_else(|| new_request_id().to_string(), String::from);
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("other", MatchedPath::as_str)
        .to_owned();
    let method = request.method().to_string();
    let path = request.uri().path().to_owned();
    let start = Instant::now();
    let span = tracing::info_span!("request", request_id = id);
    let mut response = problem::explain(request, next).instrument(span.clone()).await;
    let status = response.status().as_u16();
    let seconds = start.elapsed().as_secs_f64();
    if status >= 400 || !matches!(&path[..], "/healthz" | "/readyz") {
        span.in_scope(|| tracing::info!(method, path, status, seconds, "request answered"));
    }
    app.metrics
        .seconds
        .get_or_create(&vec![("route", route.clone())])
        .observe(seconds);
    app.metrics
        .requests
        .get_or_create(&vec![("route", route), ("status", status.to_string())])
        .inc();
    response.headers_mut().extend(
        HeaderValue::from_str(&id)
            .ok()
            .map(|id| (axum::http::HeaderName::from_static("x-request-id"), id)),
    );
    response
        .headers_mut()
        .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "monitoring", responses((status = 200, description = "Alive", body = String)))]
pub async fn get_health() -> &'static str {
    "ok\n"
}

/// Whether the server takes work
#[utoipa::path(get, path = "/readyz", tag = "monitoring", responses((status = 200, description = "Ready", body = String)))]
pub async fn get_readiness(app: App) -> Result<&'static str> {
    if app.closing.is_cancelled() {
        return Err(Code::Unavailable.because("The server is stopping. Try again once it has started."));
    }
    // This asks the catalog.
    app.access.is_open().await.map_err(problem::for_strangers)?;
    Ok("ok\n")
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "monitoring", responses((status = 200, description = "The metrics", body = String)))]
pub async fn get_metrics(app: App) -> Result<Response> {
    let mut registry = Registry::with_prefix("joind");
    let in_all_pools = |bytes: fn(&Pool) -> usize| app.metrics.pools.iter().map(bytes).sum::<usize>() as i64;
    registry.register("http_requests", "Requests answered", app.metrics.requests.clone());
    registry.register(
        "http_request_duration_seconds",
        "Time until the answer starts",
        app.metrics.seconds.clone(),
    );
    registry.register("jobs_finished", "Jobs that have ended", app.jobs.queue.outcomes());
    let index_cache = &app.metrics.index_cache;
    registry.register("index_hits", "Uses of a kept index", index_cache.hits.clone());
    registry.register(
        "index_builds",
        "Indexes that were built and kept",
        index_cache.builds.clone(),
    );
    registry.register(
        "index_updates",
        "Times that a kept index was brought up to date without a rebuild",
        index_cache.updates.clone(),
    );
    let prepared = &app.jobs.view_calls.prepared;
    registry.register(
        "prepared_binds",
        "Plans that were made for lookups through views",
        prepared.binds.clone(),
    );
    registry.register(
        "prepared_answers",
        "Calls that such plans answered",
        prepared.answers.clone(),
    );
    for (name, help, value) in [
        (
            "index_bytes",
            "Memory that kept indexes take",
            index_cache.bytes() as i64,
        ),
        ("jobs_queued", "Jobs that wait", app.jobs.queue.count_queued().await?),
        ("jobs_running", "Jobs that run", app.jobs.queue.count_running() as i64),
        (
            "memory_reserved_bytes",
            "Memory that jobs and uploads have been given",
            in_all_pools(Pool::used),
        ),
        (
            "memory_limit_bytes",
            "Memory that they can be given",
            in_all_pools(Pool::size),
        ),
        (
            "storage_bytes",
            "Datasets, results and spill files",
            app.metrics.store.quota().used() as i64,
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Error::internal)?;
    Ok((
        [(
            "content-type",
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
        .into_response())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn request_ids_are_random_uuids_that_never_repeat() {
        let ids: HashSet<Uuid> = (0..200).map(|_| new_request_id()).collect();
        assert_eq!(ids.len(), 200);
        assert!(ids.iter().all(|id| id.get_version_num() == 4));
    }
}
