//! `/v1/datasets`, but for uploads.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::answers::{self, FileBytes, JsonRows, List};
use super::described::{Linking, Listing, Paging, Writing};
use super::headers::{self, Conditions};
use super::links::{self, Link};
use super::pages::{self, PageRequest, RejectedRow, RowPage};
use super::params::Params;
use super::{App, body};
use crate::access::Caller;
use crate::catalog::{DatasetRow, Part};
use crate::datasets::Changes;
use crate::model::dataset::{Dataset, Table};
use crate::model::error::{Problem, quoted};
use crate::model::job::ColumnInfo;
use crate::model::read_options::{ReadOptions, ReadUsed};
use crate::model::report::LikelyKeys;
use crate::model::{Code, Result, Warning, request};

#[derive(Serialize, ToSchema)]
#[schema(as = Dataset, example = json!({"id": "6f1c1e0e-8d0a-4a57-9a0e-3c5d1f2b7a10", "name": "users",
    "etag": "0b6f3a1d5c2e4f7a8b9c0d1e2f3a4b5c", "created_at": "2026-01-31T09:30:00Z", "expires_at": null, "rows": 6,
    "bytes": 96, "rejected_rows": 0, "columns": [{"name": "id", "type": "integer", "nulls": 0}],
    "read": {"format": "csv", "delimiter": ",", "header": true}, "warnings": []}))]
pub struct DatasetView {
    id: Uuid,
    name: Option<String>,
    /// With `name_from`: the file's name without its endings, in any script. A rename removes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    /// Every write changes it.
    etag: String,
    created_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
    rows: u64,
    /// As stored, less the share of rows that were replaced or deleted by key.
    bytes: u64,
    rejected_rows: u64,
    columns: Vec<ColumnInfo>,
    read: ReadUsed,
    warnings: Vec<Warning>,
    /// In a list, for a dataset that cannot be read. Only its id, name and etag then mean anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
}

impl From<Dataset> for DatasetView {
    fn from(dataset: Dataset) -> Self {
        let Dataset {
            id,
            name,
            title,
            etag,
            created_at,
            expires_at,
            columns,
            nulls,
            rows,
            bytes,
            rejected_rows,
            read,
            warnings,
            conventions: _,
            is_reviewed: _,
        } = dataset;
        let with_nulls = |(column, nulls)| ColumnInfo {
            nulls: Some(nulls),
            ..column
        };
        let columns = ColumnInfo::list(&columns)
            .into_iter()
            .zip(nulls)
            .map(with_nulls)
            .collect();
        Self {
            id,
            name,
            title,
            etag,
            created_at,
            expires_at,
            rows,
            bytes,
            rejected_rows,
            columns,
            read,
            warnings,
            error: None,
        }
    }
}

impl From<DatasetRow> for DatasetView {
    fn from(row: DatasetRow) -> Self {
        row.decode().map(Self::from).unwrap_or_else(|error| Self {
            id: row.version.id.parse().unwrap_or_default(),
            etag: row.version.etag,
            created_at: DateTime::UNIX_EPOCH,
            error: Some(*error.0),
            ..Dataset::new(row.name, &Table::default()).into()
        })
    }
}

pub fn shown(dataset: Dataset) -> Response {
    (headers::etag(&dataset.etag), Json(DatasetView::from(dataset))).into_response()
}

/// A field that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DatasetChanges {
    /// null leaves it without a name.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    name: Option<Option<String>>,
    /// It expires after this time from now, such as 7d. null keeps it for good.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    ttl: Option<Option<String>>,
    /// Reads the stored cells again, which settles a doubt. It takes type.COLUMN, decimal.COLUMN, date_format.COLUMN
    /// and null, which may be a list.
    read: Option<BTreeMap<String, serde_json::Value>>,
}

fn rereading_options(given: &BTreeMap<String, serde_json::Value>) -> Result<ReadOptions> {
    let is_of_cells = |name: &&String| {
        *name == "null"
            || ["type.", "decimal.", "date_format."]
                .iter()
                .any(|start| name.starts_with(start))
    };
    if let Some(name) = given.keys().find(|name| !is_of_cells(name)) {
        return Err(Code::InvalidRequest.because(format!(
            "read takes type.COLUMN, decimal.COLUMN, date_format.COLUMN and null. For {}, upload the file again.",
            quoted(name)
        )));
    }
    ReadOptions::of_json(given)
}

/// Tells a field that is null from one that is left out.
fn present<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(source).map(Some)
}

/// List datasets, newest first
#[utoipa::path(get, path = "/v1/datasets", tag = "datasets", params(Listing), responses((status = 200, description = "A page", body = List<DatasetView>)))]
pub async fn list_datasets(app: App, caller: Extension<Caller>, mut params: Params) -> Result<Json<List<DatasetView>>> {
    let (cursor, limit) = params.list(100)?;
    params.finish()?;
    let page = app.datasets.list(&caller.workspace, cursor, limit).await?;
    Ok(List::of(page.items.into_iter().map(DatasetView::from), page.next))
}

/// Get a dataset by its id or name
#[utoipa::path(get, path = "/v1/datasets/{ref}", tag = "datasets", params(("ref" = String, Path)), responses((status = 200, description = "The dataset", body = DatasetView)))]
pub async fn get_dataset(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<Response> {
    params.finish()?;
    app.datasets.get(&caller.workspace, &name).await.map(shown)
}

/// Rename a dataset, change when it expires, or settle a doubt
#[utoipa::path(patch, path = "/v1/datasets/{ref}", tag = "datasets", params(("ref" = String, Path), Conditions),
    request_body = DatasetChanges, responses((status = 200, description = "The dataset", body = DatasetView)))]
pub async fn change_dataset(
    app: App,
    caller: Extension<Caller>,
    Path(reference): Path<String>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    params.finish()?;
    let DatasetChanges { name, ttl, read } = request::typed(body::json(body).await?)?;
    let duration = |ttl: Option<String>| {
        ttl.map(|ttl| request::duration("ttl", &ttl).map_err(|error| error.at("/ttl")))
            .transpose()
    };
    let changes = Changes {
        name,
        ttl: ttl.map(duration).transpose()?,
        read: (read
            .filter(|read| !read.is_empty())
            .as_ref()
            .map(rereading_options)
            .transpose())
        .map_err(|error| error.at("/read"))?,
    };
    app.datasets
        .change(
            &caller.workspace,
            &reference,
            &headers::precondition(&headers),
            &changes,
        )
        .await
        .map(shown)
}

/// Delete a dataset
#[utoipa::path(delete, path = "/v1/datasets/{ref}", tag = "datasets", params(("ref" = String, Path), Conditions), responses((status = 204, description = "Deleted")))]
pub async fn delete_dataset(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode> {
    params.finish()?;
    let precondition = headers::precondition(&headers);
    if let Err(refusal) = body::expect_none(&headers, body).await {
        let dataset = app.datasets.get(&caller.workspace, &name).await?;
        precondition.check(&name, Some(&dataset.etag))?;
        return Err(refusal);
    }
    app.datasets.delete(&caller.workspace, &name, &precondition).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Page through a dataset's rows
#[utoipa::path(get, path = "/v1/datasets/{ref}/rows", tag = "datasets", params(("ref" = String, Path), Paging), responses((status = 200, description = "A page", body = RowPage)))]
pub async fn get_dataset_rows(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<Response> {
    let request = PageRequest::new(params)?;
    let (rows, etag) = app
        .datasets
        .table_and_etag(&caller.workspace, &name, Part::Rows)
        .await?;
    let page = request.send(&app, rows, None).await?;
    Ok((headers::etag(&etag), page).into_response())
}

/// Download a dataset in any format
#[utoipa::path(get, path = "/v1/datasets/{ref}/content", tag = "datasets", params(("ref" = String, Path), Writing),
    responses((status = 200, description = "The file", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*")))))]
pub async fn get_dataset_content(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Result<Response> {
    let (file, etag) = app
        .jobs
        .exports
        .dataset(&caller.workspace, &name, params.output()?)
        .await?;
    Ok((etag.as_deref().map(headers::etag), answers::streamed(file)).into_response())
}

/// List the rows that `on_bad_row=skip` left out
#[utoipa::path(get, path = "/v1/datasets/{ref}/rejects", tag = "datasets", params(("ref" = String, Path), Listing),
    responses((status = 200, description = "A page, in the order of the file", body = List<RejectedRow>)))]
pub async fn list_rejects(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
) -> Result<Response> {
    let (cursor, limit) = params.list(100)?;
    params.finish()?;
    let (rejects, etag) = app
        .datasets
        .table_and_etag(&caller.workspace, &name, Part::Rejects)
        .await?;
    let page = pages::send_rejects(&app, rejects, cursor.unwrap_or(0), limit.into()).await?;
    Ok((headers::etag(&etag), page).into_response())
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
    app.datasets
        .likely_keys(&caller.workspace, &name, &other)
        .await
        .map(Json)
}

/// Make a signed address from which a browser can download a dataset
#[utoipa::path(post, path = "/v1/datasets/{ref}/links", tag = "datasets", params(("ref" = String, Path), Linking, Writing), responses((status = 200, description = "The link", body = Link)))]
pub async fn create_dataset_link(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
) -> Result<Json<Link>> {
    let ttl = params.take("ttl", links::ttl)?;
    let query = params.pairs.clone();
    params.output()?.check()?;
    let id = app.datasets.get(&caller.workspace, &name).await?.id;
    let path = format!("/v1/datasets/{id}/content");
    Ok(Link::to(&app.access, &caller, &path, &query, ttl))
}
