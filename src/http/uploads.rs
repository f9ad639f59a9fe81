//! The routes that take a file for a dataset.

use axum::Extension;
use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{CONTENT_RANGE, CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum_extra::headers::{ContentLength, HeaderMapExt};

use super::answers::FileBytes;
use super::datasets::{DatasetView, shown};
use super::described::Reading;
use super::headers::{self, Conditions, Repeatable};
use super::params::Params;
use super::{App, Service, body, form};
use crate::access::Caller;
use crate::catalog::IdempotencyRecord;
use crate::datasets::{ByKey, KeyedMode, Upload, WriteOptions};
use crate::model::{Code, Error, Result, request};

/// What the boundaries and headers of a form may add to its file.
const FORM_FRAME_BYTES: u64 = 4096;

/// Checks all that can be checked before the body is asked for.
async fn upload(
    app: &Service,
    caller: &Caller,
    mut params: Params,
    headers: &HeaderMap,
    body: Body,
) -> Result<(WriteOptions, Upload)> {
    if headers.contains_key(CONTENT_RANGE) {
        return Err(Code::InvalidRequest.because(
            "This call takes a whole file, so Content-Range is refused. Leave out curl's -C, or resume with /v1/uploads.",
        ));
    }
    let terms = WriteOptions {
        workspace: caller.workspace.clone(),
        ttl: params.take("ttl", request::duration)?,
        precondition: headers::precondition(headers),
        idempotency_key: headers::idempotency_key(headers)?,
    };
    let resumable = params.text("upload")?;
    let options = params.read_options()?;
    options.format.map_or(Ok(()), |format| options.check_for(format))?;
    let is_form = headers
        .get(CONTENT_TYPE)
        .is_some_and(|media| media.as_bytes().starts_with(b"multipart/"));
    let max_length = app
        .datasets
        .max_upload()
        .saturating_add(if is_form { FORM_FRAME_BYTES } else { 0 });
    if headers
        .typed_get()
        .is_some_and(|ContentLength(length)| length > max_length)
    {
        return Err(Error::upload_too_large(app.datasets.max_upload()));
    }
    let Some(id) = resumable else {
        return Ok((
            terms,
            Upload {
                chunks: form::file(headers, body),
                options,
            },
        ));
    };
    if !body::is_empty(body).await? {
        return Err(Code::InvalidRequest.because("upload stands in the place of a body. Send one or the other."));
    }
    let chunks = app.uploads.read(&caller.workspace, &id).await?;
    Ok((terms, Upload { chunks, options }))
}

fn stored(IdempotencyRecord { dataset, is_new }: IdempotencyRecord) -> Response {
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    (
        status,
        [(LOCATION, format!("/v1/datasets/{}", dataset.id))],
        shown(dataset),
    )
        .into_response()
}

/// Upload a file as a new dataset
#[utoipa::path(post, path = "/v1/datasets", tag = "datasets", params(("name" = Option<String>, Query),
    ("name_from" = Option<String>, Query, description = "A file's name, of which a free name is made."), Reading, Conditions, Repeatable),
    request_body(content = Option<FileBytes>, content_type = "application/octet-stream"), responses((status = 201, description = "The dataset", body = DatasetView)))]
pub async fn create_dataset(
    app: App,
    caller: Extension<Caller>,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let name = params.text("name")?;
    let file_name = params.text("name_from")?;
    if name.is_some() && file_name.is_some() {
        return Err(Code::InvalidRequest.because("name_from stands in the place of name. Give one or the other."));
    }
    let (terms, upload) = upload(&app, &caller, params, &headers, body).await?;
    match file_name {
        Some(file_name) => app.datasets.create_from(&file_name, terms, upload).await.map(stored),
        None => app.datasets.create(name, terms, upload).await.map(stored),
    }
}

/// Upload a file under a name, in the place of any dataset that has it
#[utoipa::path(put, path = "/v1/datasets/{ref}", tag = "datasets", params(("ref" = String, Path, description = "The name", example = "users"), Reading, Conditions, Repeatable),
    request_body(content = Option<FileBytes>, content_type = "application/octet-stream"),
    responses((status = 201, description = "New", body = DatasetView), (status = 200, description = "Replaced, with a new id", body = DatasetView)))]
pub async fn put_dataset(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let (terms, upload) = upload(&app, &caller, params, &headers, body).await?;
    app.datasets.replace(name, terms, upload).await.map(stored)
}

fn by_key(mode: KeyedMode, by: Vec<String>) -> Result<ByKey> {
    if by.is_empty() || by.iter().any(String::is_empty) {
        return Err(Code::InvalidRequest.because("Name the key's columns, as in ?by=id or ?by=shop,day."));
    }
    Ok(ByKey { mode, by })
}

/// Append a file with the same columns, in any order, or write its rows by key
#[utoipa::path(post, path = "/v1/datasets/{ref}/rows", tag = "datasets", params(("ref" = String, Path),
    ("by" = Option<String>, Query, description = "The key's columns, separated by commas. The file's rows then replace those that have their keys."),
    Reading, Conditions, Repeatable),
    request_body(content = Option<FileBytes>, content_type = "application/octet-stream"), responses((status = 200, description = "The dataset", body = DatasetView)))]
pub async fn append_rows(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let by = params.texts("by");
    let key = (!by.is_empty()).then(|| by_key(KeyedMode::Upsert, by)).transpose()?;
    let (terms, upload) = upload(&app, &caller, params, &headers, body).await?;
    let record = match key {
        Some(key) => app.datasets.write_by_key(name, key, terms, upload).await?,
        None => app.datasets.append(name, terms, upload).await?,
    };
    Ok(shown(record.dataset))
}

/// Delete the rows that have a file's keys
#[utoipa::path(post, path = "/v1/datasets/{ref}/deletions", tag = "datasets", params(("ref" = String, Path),
    ("by" = String, Query, description = "The key's columns, separated by commas.", example = "id"), Reading, Conditions, Repeatable),
    request_body(content = Option<FileBytes>, content_type = "application/octet-stream"), responses((status = 200, description = "The dataset", body = DatasetView)))]
pub async fn delete_rows(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let key = by_key(KeyedMode::Delete, params.texts("by"))?;
    let (terms, upload) = upload(&app, &caller, params, &headers, body).await?;
    Ok(shown(
        app.datasets.write_by_key(name, key, terms, upload).await?.dataset,
    ))
}
