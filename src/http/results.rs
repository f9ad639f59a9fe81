//! What a job made: `/v1/jobs/{id}/result`, `/content`, `/unmatched`, `/files`, `/rows`, `/report` and `/links`.

use std::ops::{Bound, Range};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use axum_extra::TypedHeader;
use axum_extra::headers::{
    AcceptRanges, ContentLength, ContentRange, ETag, HeaderMapExt, IfNoneMatch, IfRange, Range as RangeHeader,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::answers::{self, FileBytes, JsonRows, List};
use super::described::{Linking, Listing, Naming, Paging, Unmatching, Waiting, Writing};
use super::links::{self, Link};
use super::pages::{PageRequest, RowPage};
use super::params::Params;
use crate::access::Caller;
use crate::jobs::Download;
use crate::model::report::{Report, Unmatched};
use crate::model::side::Side;
use crate::model::{Code, Error, Result, limits, request};

#[derive(Serialize, ToSchema)]
#[schema(as = ResultFile)]
pub struct ResultFileView {
    path: String,
    rows: u64,
    bytes: u64,
}

/// The one range that the headers ask for. Any other form of them is ignored, as RFC 9110 allows.
fn asked_range(headers: &HeaderMap, etag: &ETag, length: u64) -> Option<Range<u64>> {
    if headers
        .typed_get::<IfRange>()
        .is_some_and(|known| known.is_modified(Some(etag), None))
    {
        return None;
    }
    // Given the true length, the library would drop a suffix that is longer than the file, which means all of it.
    let ranges: Vec<_> = headers
        .typed_get::<RangeHeader>()?
        .satisfiable_ranges(u64::MAX)
        .collect();
    match ranges[..] {
        [(Bound::Included(start), Bound::Included(last))] if start <= last => {
            Some(start..length.min(last.saturating_add(1)))
        }
        [(Bound::Included(start), Bound::Unbounded)] if start > u64::MAX / 2 => {
            Some(length.saturating_sub(u64::MAX - start)..length)
        }
        [(Bound::Included(start), Bound::Unbounded)] => Some(start..length),
        _ => None,
    }
}

async fn send(download: Download, headers: &HeaderMap) -> Result<Response> {
    let etag: ETag = format!("\"{}\"", download.etag).parse().map_err(Error::internal)?;
    if headers
        .typed_get::<IfNoneMatch>()
        .is_some_and(|known| !known.precondition_passes(&etag))
    {
        return Ok((StatusCode::NOT_MODIFIED, TypedHeader(etag)).into_response());
    }
    let length = download.length;
    let (status, range, content_range) = match asked_range(headers, &etag, length) {
        None => (StatusCode::OK, 0..length, None),
        Some(range) if range.is_empty() => {
            let error =
                Code::RangeNotSatisfiable.because(format!("The file has {length} bytes. Ask for a range within them."));
            let unsatisfied = ContentRange::unsatisfied_bytes(length);
            return Ok((TypedHeader(etag), TypedHeader(unsatisfied), error).into_response());
        }
        Some(range) => (
            StatusCode::PARTIAL_CONTENT,
            range.clone(),
            ContentRange::bytes(range, length).ok(),
        ),
    };
    let described = (
        answers::attachment(&download.name, download.media_type),
        TypedHeader(etag),
        TypedHeader(AcceptRanges::bytes()),
        TypedHeader(ContentLength(range.end - range.start)),
        content_range.map(TypedHeader),
    );
    Ok((status, described, Body::from_stream(download.chunks(range).await?)).into_response())
}

/// Download a job's result
#[utoipa::path(get, path = "/v1/jobs/{id}/result", tag = "results", params(("id" = String, Path), Waiting, Naming),
    responses((status = 200, description = "The file, or a zip where it is partitioned", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*"))),
        (status = 206, description = "The range that was asked for"), (status = 304, description = "The client has it already")))]
pub async fn get_result(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
    headers: HeaderMap,
) -> Result<Response> {
    let wait = params.wait()?;
    let stem = params.file_stem()?;
    params.finish()?;
    let job = app.jobs.queue.get(&caller.workspace, &id, wait).await?;
    let mut download = app.jobs.results.download(&job, None).await?;
    if let Some(stem) = stem {
        download.name = download.name.replace(&job.id.to_string(), &stem);
    }
    send(download, &headers).await
}

/// Download a job's rows in any format
///
/// A result of more than 100,000 rows needs `keep_inputs`.
#[utoipa::path(get, path = "/v1/jobs/{id}/content", tag = "results", params(("id" = String, Path), Naming, Writing),
    responses((status = 200, description = "The file", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*")))))]
pub async fn get_result_content(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
) -> Result<Response> {
    let stem = params.file_stem()?;
    let output = params.output()?;
    let job = app.jobs.queue.get(&caller.workspace, &id, Duration::ZERO).await?;
    Ok(answers::streamed_as(app.jobs.exports.result(&job, output).await?, stem))
}

/// Nothing where neither `join` nor `side` is given.
fn unmatched(params: &mut Params) -> Result<Option<Unmatched>> {
    let join = params.take("join", request::count)?;
    let side = params.take("side", request::choice)?;
    Ok((join.is_some() || side.is_some()).then_some(Unmatched {
        join: join.unwrap_or(0) as usize,
        side: side.unwrap_or(Side::Left),
    }))
}

/// Download the rows that a job's report counts as unmatched
#[utoipa::path(get, path = "/v1/jobs/{id}/unmatched", tag = "results", params(("id" = String, Path), Unmatching, Naming, Writing),
    responses((status = 200, description = "The file", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*")))))]
pub async fn get_unmatched_rows(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
) -> Result<Response> {
    let which = unmatched(&mut params)?.unwrap_or(Unmatched {
        join: 0,
        side: Side::Left,
    });
    let stem = params.file_stem()?;
    let output = params.output()?;
    let job = app.jobs.queue.get(&caller.workspace, &id, Duration::ZERO).await?;
    let rows = app.jobs.exports.unmatched(&job, which, output).await?;
    Ok(answers::streamed_as(rows, stem))
}

/// List the files of a result
#[utoipa::path(get, path = "/v1/jobs/{id}/files", tag = "results", params(("id" = String, Path), Listing), responses((status = 200, description = "A page", body = List<ResultFileView>)))]
pub async fn list_result_files(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
) -> Result<Json<List<ResultFileView>>> {
    let (cursor, limit) = params.list(limits::PAGE_ROWS)?;
    params.finish()?;
    let files = app
        .jobs
        .results
        .list_files(&app.jobs.queue.get(&caller.workspace, &id, Duration::ZERO).await?)
        .await?;
    let start = cursor.unwrap_or(0);
    let count = files.len() as u64;
    let files = files.into_iter().skip(start as usize).take(limit as usize);
    let next = Some(start.saturating_add(limit.into())).filter(|next| *next < count);
    Ok(List::of(
        files.map(|file| ResultFileView {
            path: file.path,
            rows: file.rows,
            bytes: file.bytes,
        }),
        next,
    ))
}

/// Download one file of a result
#[utoipa::path(get, path = "/v1/jobs/{id}/files/{path}", tag = "results", params(("id" = String, Path), ("path" = String, Path, description = "As the list gives it")),
    responses((status = 200, description = "The file", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*")))))]
pub async fn get_result_file(
    app: App,
    caller: Extension<Caller>,
    Path((id, path)): Path<(String, String)>,
    uri: axum::http::Uri,
    params: Params,
    headers: HeaderMap,
) -> Result<Response> {
    params.finish()?;
    let job = app.jobs.queue.get(&caller.workspace, &id, Duration::ZERO).await?;
    // A path has escapes of its own, which a client may or may not have escaped again.
    let as_listed = uri.path().split_once("/files/").map(|(_, path)| path);
    let download = match app.jobs.results.download(&job, Some(&path)).await {
        Err(error) if error.code() == Code::NotFound => app.jobs.results.download(&job, as_listed).await?,
        found => found?,
    };
    send(download, &headers).await
}

/// Page through the first 100,000 rows of a result
#[utoipa::path(get, path = "/v1/jobs/{id}/rows", tag = "results", params(("id" = String, Path), Paging), responses((status = 200, description = "A page", body = RowPage)))]
pub async fn get_result_rows(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    params: Params,
) -> Result<Response> {
    let request = PageRequest::new(params)?;
    let job = app.jobs.queue.get(&caller.workspace, &id, Duration::ZERO).await?;
    request
        .send(
            &app,
            app.jobs.results.preview(&job).await?,
            Some(job.result.map_or(0, |result| result.rows)),
        )
        .await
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
    app.jobs
        .results
        .report(&app.jobs.queue.get(&caller.workspace, &id, wait).await?)
        .await
        .map(Json)
}

/// Make a signed address from which a browser can download a result
///
/// With `join` or `side` it leads to `/unmatched`, with an output option to `/content`, and else to `/result`.
#[utoipa::path(post, path = "/v1/jobs/{id}/links", tag = "results", params(("id" = String, Path), Linking, Unmatching, Naming, Writing),
    responses((status = 200, description = "The link", body = Link)))]
pub async fn create_result_link(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
) -> Result<Json<Link>> {
    let ttl = params.take("ttl", links::ttl)?;
    let query = params.pairs.clone();
    params.file_stem()?;
    let route = match unmatched(&mut params)? {
        Some(_) => "unmatched",
        None if params.pairs.is_empty() => "result",
        None => "content",
    };
    params.output()?.check()?;
    let job = app.jobs.queue.get(&caller.workspace, &id, Duration::ZERO).await?;
    let path = format!("/v1/jobs/{}/{route}", job.id);
    Ok(Link::to(&app.access, &caller, &path, &query, ttl))
}
