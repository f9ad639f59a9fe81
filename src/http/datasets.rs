//! `/v1/datasets`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::answers::{self, FileBytes, Link, List, PageRequest, RowPage};
use super::described::{Listing, Paging, Reading, Writing};
use super::params::Params;
use super::{App, Service, body, form};
use crate::access::Caller;
use crate::catalog::Expect;
use crate::datasets::Upload;
use crate::model::dataset;
use crate::model::job::ColumnInfo;
use crate::model::read_options::ReadUsed;
use crate::model::report::LikelyKeys;
use crate::model::spec::JobSpec;
use crate::model::{Code, Error, Result, Warning, request};

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"id": "6f1c1e0e-8d0a-4a57-9a0e-3c5d1f2b7a10", "name": "users", "created_at": "2026-01-31T09:30:00Z",
    "expires_at": null, "rows": 6, "bytes": 96, "rejected_rows": 0, "columns": [{"name": "id", "type": "integer", "nulls": 0}],
    "read": {"format": "csv", "delimiter": ",", "header": true}, "warnings": []}))]
pub struct Dataset {
    id: Uuid,
    name: Option<String>,
    created_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
    rows: u64,
    /// As stored.
    bytes: u64,
    rejected_rows: u64,
    columns: Vec<ColumnInfo>,
    read: ReadUsed,
    warnings: Vec<Warning>,
}

impl From<dataset::Dataset> for Dataset {
    fn from(
        dataset::Dataset { id, name, created_at, expires_at, table, rejects, read, warnings }: dataset::Dataset,
    ) -> Self {
        let columns = ColumnInfo::list(&table.columns)
            .into_iter()
            .zip(table.nulls())
            .map(|(column, nulls)| ColumnInfo { nulls: Some(nulls), ..column });
        Self {
            id,
            name,
            created_at,
            expires_at,
            rows: table.rows(),
            bytes: table.bytes(),
            rejected_rows: rejects.rows(),
            columns: columns.collect(),
            read,
            warnings,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Reject {
    line: u64,
    reason: String,
    text: String,
}

/// Checks all that can be checked before the body is asked for.
fn upload(
    app: &Service,
    mut params: Params,
    headers: &HeaderMap,
    body: Body,
) -> Result<(Option<std::time::Duration>, Upload)> {
    let (ttl, length) = (params.take("ttl", request::duration)?, body::stated_length(headers));
    let options = params.read_options()?;
    options.format.map_or(Ok(()), |format| options.check_for(format))?;
    // A form's frame is no part of its file.
    let frame = if headers.get("content-type").is_some_and(|media| media.as_bytes().starts_with(b"multipart/")) {
        4096
    } else {
        0
    };
    if length.is_some_and(|length| length > app.datasets.max_upload.saturating_add(frame)) {
        return Err(Error::upload_too_large(app.datasets.max_upload));
    }
    Ok((ttl, Upload { source: body::Blocking::new(form::file(headers, body)), length, options }))
}

fn stored((dataset, replaced): (dataset::Dataset, bool)) -> Response {
    let status = if replaced { StatusCode::OK } else { StatusCode::CREATED };
    (status, [(LOCATION, format!("/v1/datasets/{}", dataset.id))], Json(Dataset::from(dataset))).into_response()
}

/// Upload a file as a new dataset
#[utoipa::path(post, path = "/v1/datasets", tag = "datasets", params(("name" = Option<String>, Query), Reading),
    request_body(content = FileBytes, content_type = "application/octet-stream"), responses((status = 201, description = "The dataset", body = Dataset)))]
pub async fn create_dataset(
    app: App,
    caller: Extension<Caller>,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let name = params.text("name")?;
    let (ttl, upload) = upload(&app, params, &headers, body)?;
    app.datasets.create(&caller.workspace, name, Expect::Nothing, ttl, upload).await.map(stored)
}

/// Upload a file under a name, in the place of any dataset that has it
#[utoipa::path(put, path = "/v1/datasets/{ref}", tag = "datasets", params(("ref" = String, Path, description = "The name", example = "users"), Reading),
    request_body(content = FileBytes, content_type = "application/octet-stream"),
    responses((status = 201, description = "New", body = Dataset), (status = 200, description = "Replaced, with a new id", body = Dataset)))]
pub async fn put_dataset(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let (ttl, upload) = upload(&app, params, &headers, body)?;
    app.datasets.create(&caller.workspace, Some(name), Expect::Anything, ttl, upload).await.map(stored)
}

/// Append a file with the same columns, in any order
#[utoipa::path(post, path = "/v1/datasets/{ref}/rows", tag = "datasets", params(("ref" = String, Path), Reading),
    request_body(content = FileBytes, content_type = "application/octet-stream"), responses((status = 200, description = "The dataset", body = Dataset)))]
pub async fn append_rows(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Dataset>> {
    let (ttl, upload) = upload(&app, params, &headers, body)?;
    Ok(Json(app.datasets.append(&caller.workspace, &name, ttl, upload).await?.into()))
}

/// List datasets, newest first
#[utoipa::path(get, path = "/v1/datasets", tag = "datasets", params(Listing), responses((status = 200, description = "A page", body = List<Dataset>)))]
pub async fn list_datasets(app: App, caller: Extension<Caller>, mut params: Params) -> Result<Json<List<Dataset>>> {
    let (cursor, limit) = params.list(100)?;
    params.finish()?;
    let page = app.datasets.list(&caller.workspace, cursor, limit).await?;
    Ok(List::of(page.items.into_iter().map(Dataset::from), page.next))
}

/// Get a dataset by its id or name
#[utoipa::path(get, path = "/v1/datasets/{ref}", tag = "datasets", params(("ref" = String, Path)), responses((status = 200, description = "The dataset", body = Dataset)))]
pub async fn get_dataset(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<Json<Dataset>> {
    params.finish()?;
    Ok(Json(app.datasets.get(&caller.workspace, &name).await?.dataset.into()))
}

/// Delete a dataset
#[utoipa::path(delete, path = "/v1/datasets/{ref}", tag = "datasets", params(("ref" = String, Path)), responses((status = 204, description = "Deleted")))]
pub async fn delete_dataset(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<StatusCode> {
    params.finish()?;
    app.datasets.delete(&caller.workspace, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Page through a dataset's rows
#[utoipa::path(get, path = "/v1/datasets/{ref}/rows", tag = "datasets", params(("ref" = String, Path), Paging), responses((status = 200, description = "A page", body = RowPage)))]
pub async fn get_dataset_rows(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<Json<RowPage>> {
    let (page, held) = (PageRequest::new(params)?, app.datasets.get(&caller.workspace, &name).await?);
    page.of(&app, &held.dataset.table, held.dataset.table.rows()).await.map(Json)
}

/// Download a dataset in any format
#[utoipa::path(get, path = "/v1/datasets/{ref}/content", tag = "datasets", params(("ref" = String, Path), Writing),
    responses((status = 200, description = "The file", content((FileBytes = "application/octet-stream"), (FileBytes = "*/*")))))]
pub async fn get_dataset_content(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<Response> {
    let (output, mut held) = (params.output()?, app.datasets.get(&caller.workspace, &name).await?);
    let stem = held.dataset.name.replace("dataset".into()).unwrap_or_else(|| held.dataset.id.to_string());
    let spec = JobSpec { output, ..JobSpec::reading("dataset") };
    let prepared = app.jobs.prepare(&caller.workspace, &spec, &[Arc::new(held)]).await?;
    Ok(answers::streamed(app.jobs.stream(prepared, false).await?, &stem, &spec.output, &[]))
}

/// List the rows that `on_bad_row=skip` left out
#[utoipa::path(get, path = "/v1/datasets/{ref}/rejects", tag = "datasets", params(("ref" = String, Path), Listing),
    responses((status = 200, description = "A page, in the order of the file", body = List<Reject>)))]
pub async fn list_rejects(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
) -> Result<Json<List<Reject>>> {
    let (cursor, limit) = params.list(100)?;
    params.finish()?;
    let (held, offset) = (app.datasets.get(&caller.workspace, &name).await?, cursor.unwrap_or(0));
    let rows = app.datasets.page(held.dataset.rejects.clone(), offset, limit.into()).await?;
    let next = Some(offset.saturating_add(rows.len() as u64)).filter(|next| *next < held.dataset.rejects.rows());
    Ok(List::of(
        rows.iter().map(|row| serde_json::from_str(row).map_err(Error::internal)).collect::<Result<Vec<_>>>()?,
        next,
    ))
}

/// Rank the likely keys of two datasets by their values
#[utoipa::path(get, path = "/v1/datasets/{ref}/keys", tag = "datasets", params(("ref" = String, Path), ("with" = String, Query, description = "The right dataset")),
    responses((status = 200, description = "The best first", body = LikelyKeys)))]
pub async fn list_likely_keys(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
) -> Result<Json<LikelyKeys>> {
    let other = params.text("with")?;
    params.finish()?;
    let other = other.ok_or_else(|| Code::InvalidRequest.because("Name the other dataset, as in ?with=customers."))?;
    app.datasets.likely_keys(&caller.workspace, &name, &other).await.map(Json)
}

/// Make a signed address from which a browser can download a dataset
#[utoipa::path(post, path = "/v1/datasets/{ref}/links", tag = "datasets", params(("ref" = String, Path), Writing), responses((status = 200, description = "The link", body = Link)))]
pub async fn create_dataset_link(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<Json<Link>> {
    let query = params.pairs.clone();
    params.output()?.check()?;
    let id = app.datasets.get(&caller.workspace, &name).await?.dataset.id;
    Ok(Link::to(&app, &caller, &format!("/v1/datasets/{id}/content"), &query))
}
