//! What a job made: `/v1/jobs/{id}/result`, `/files`, `/rows`, `/report` and `/links`.

use std::ops::Range;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_NONE_MATCH, IF_RANGE, RANGE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::answers::{self, FileBytes, Link, List, PageRequest, RowPage};
use super::described::{Listing, Paging, Waiting};
use super::params::Params;
use crate::access::Caller;
use crate::jobs::Download;
use crate::model::report::Report;
use crate::model::{Code, Result, limits};

#[derive(Serialize, ToSchema)]
pub struct ResultFile {
    path: String,
    rows: u64,
    bytes: u64,
}

/// The one range that a header asks for. Any other form of it is ignored, as RFC 9110 allows.
fn range(header: &str, length: u64) -> Option<Range<u64>> {
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", last) => Some(length.saturating_sub(last.parse().ok()?)..length),
        (start, "") => Some(start.parse().ok()?..length),
        (start, end) => start
            .parse()
            .ok()
            .zip(end.parse::<u64>().ok())
            .filter(|(start, end)| start <= end)
            .map(|(start, end)| start..length.min(end.saturating_add(1))),
    }
}

fn send(download: &Download, headers: &HeaderMap) -> Response {
    let (tag, length, text) = (format!("\"{}\"", download.tag), download.length, |name| {
        headers.get(name).and_then(|value| value.to_str().ok())
    });
    if text(IF_NONE_MATCH).is_some_and(|tags| tags == "*" || tags.contains(&tag)) {
        return (StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response();
    }
    let asked = text(RANGE)
        .filter(|_| text(IF_RANGE).is_none_or(|known| known == tag))
        .and_then(|header| range(header, length));
    if asked.as_ref().is_some_and(Range::is_empty) {
        let error =
            Code::RangeNotSatisfiable.because(format!("The file has {length} bytes. Ask for a range within them."));
        return ([(CONTENT_RANGE, format!("bytes */{length}"))], error).into_response();
    }
    let partial =
        asked.as_ref().map(|range| [(CONTENT_RANGE, format!("bytes {}-{}/{length}", range.start, range.end - 1))]);
    let (status, range) = asked.map_or((StatusCode::OK, 0..length), |range| (StatusCode::PARTIAL_CONTENT, range));
    let own = [(ETAG, tag), (ACCEPT_RANGES, "bytes".into()), (CONTENT_LENGTH, (range.end - range.start).to_string())];
    (
        status,
        answers::attachment(&download.name, download.media_type),
        own,
        partial,
        Body::from_stream(download.bytes(range)),
    )
        .into_response()
}

/// Download a job's result
#[utoipa::path(get, path = "/v1/jobs/{id}/result", tag = "results", params(("id" = String, Path), Waiting),
    responses((status = 200, description = "The file, or a zip where it is partitioned", content((FileBytes = "application/octet-stream"), (FileBytes = "*/*"))),
        (status = 206, description = "The range that was asked for"), (status = 304, description = "The client has it already")))]
pub async fn get_result(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
    headers: HeaderMap,
) -> Result<Response> {
    let wait = params.wait()?;
    params.finish()?;
    let job = app.jobs.get(&caller.workspace, &id, wait).await?;
    Ok(send(&app.jobs.download(&job, None).await?, &headers))
}

/// List the files of a result
#[utoipa::path(get, path = "/v1/jobs/{id}/files", tag = "results", params(("id" = String, Path), Listing), responses((status = 200, description = "A page", body = List<ResultFile>)))]
pub async fn list_result_files(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
) -> Result<Json<List<ResultFile>>> {
    let (cursor, limit) = params.list(limits::PAGE_ROWS)?;
    params.finish()?;
    let (products, _) = app.jobs.products(&app.jobs.get(&caller.workspace, &id, Duration::ZERO).await?).await?;
    let (start, count) = (cursor.unwrap_or(0), products.files.len() as u64);
    let files = products.files.into_iter().skip(start as usize).take(limit as usize);
    let next = Some(start.saturating_add(limit.into())).filter(|next| *next < count);
    Ok(List::of(files.map(|file| ResultFile { path: file.path, rows: file.rows, bytes: file.bytes }), next))
}

/// Download one file of a result
#[utoipa::path(get, path = "/v1/jobs/{id}/files/{path}", tag = "results", params(("id" = String, Path), ("path" = String, Path, description = "As the list gives it")),
    responses((status = 200, description = "The file", content((FileBytes = "application/octet-stream"), (FileBytes = "*/*")))))]
pub async fn get_result_file(
    app: App,
    caller: Extension<Caller>,
    Path((id, path)): Path<(String, String)>,
    uri: axum::http::Uri,
    params: Params,
    headers: HeaderMap,
) -> Result<Response> {
    params.finish()?;
    let job = app.jobs.get(&caller.workspace, &id, Duration::ZERO).await?;
    // A path has escapes of its own, which a client may or may not have escaped again.
    let as_listed = uri.path().split_once("/files/").map(|(_, path)| path);
    let download = match app.jobs.download(&job, Some(&path)).await {
        Err(error) if error.code() == Code::NotFound => app.jobs.download(&job, as_listed).await?,
        found => found?,
    };
    Ok(send(&download, &headers))
}

/// Page through the first 100,000 rows of a result
#[utoipa::path(get, path = "/v1/jobs/{id}/rows", tag = "results", params(("id" = String, Path), Paging), responses((status = 200, description = "A page", body = RowPage)))]
pub async fn get_result_rows(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    params: Params,
) -> Result<Json<RowPage>> {
    let (page, job) = (PageRequest::new(params)?, app.jobs.get(&caller.workspace, &id, Duration::ZERO).await?);
    let (products, _hold) = app.jobs.products(&job).await?;
    let table = products.preview.unwrap_or_default();
    let mut page = page.of(&app, &table, table.rows()).await?;
    (page.total, page.available) = (job.result.map_or(0, |result| result.rows), Some(table.rows()));
    Ok(Json(page))
}

/// Get a job's match report
#[utoipa::path(get, path = "/v1/jobs/{id}/report", tag = "results", params(("id" = String, Path), Waiting), responses((status = 200, description = "One entry a join", body = Report)))]
pub async fn get_report(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
) -> Result<Json<Report>> {
    let wait = params.wait()?;
    params.finish()?;
    app.jobs.report(&app.jobs.get(&caller.workspace, &id, wait).await?).await.map(Json)
}

/// Make a signed address from which a browser can download a result
#[utoipa::path(post, path = "/v1/jobs/{id}/links", tag = "results", params(("id" = String, Path)), responses((status = 200, description = "The link", body = Link)))]
pub async fn create_result_link(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    params: Params,
) -> Result<Json<Link>> {
    params.finish()?;
    let job = app.jobs.get(&caller.workspace, &id, Duration::ZERO).await?;
    Ok(Link::to(&app, &caller, &format!("/v1/jobs/{}/result", job.id), &[]))
}
