//! Pages of rows. They are written as they are read, so that a large one is never whole in memory.

use std::io::Write;

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Service;
use super::params::Params;
use crate::datasets::PageRows;
use crate::files::Pinned;
use crate::formats::write::json::quote_numbers;
use crate::model::dataset::Table;
use crate::model::job::ColumnInfo;
use crate::model::{Error, Result, request};
use crate::transfer::outbox::Outgoing;

#[derive(ToSchema)]
#[schema(example = json!({"columns": [{"name": "id", "type": "integer"}], "rows": [[1], [2]], "total": 2, "next": null}))]
#[expect(dead_code, reason = "it only describes a body")]
pub struct RowPage {
    columns: Vec<ColumnInfo>,
    rows: Vec<Vec<serde_json::Value>>,
    total: u64,
    /// For a job: how many of its rows can be paged through.
    available: Option<u64>,
    /// The offset of the next page, or null.
    next: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Reject)]
pub struct RejectedRow {
    line: u64,
    reason: String,
    text: String,
}

pub struct PageRequest {
    offset: u64,
    limit: u64,
    quotes_numbers: bool,
}

/// Writes what `spell` makes of each row, as a JSON array, and returns the count of rows.
fn write_array(
    rows: PageRows,
    out: &mut (dyn Write + Send),
    spell: impl Fn(String) -> Result<String> + Sync,
) -> Result<u64> {
    let mut count = 0;
    out.write_all(b"[")?;
    rows(&mut |row| {
        out.write_all(if count == 0 { b"" } else { b"," })?;
        count += 1;
        Ok(out.write_all(spell(row)?.as_bytes())?)
    })?;
    out.write_all(b"]")?;
    Ok(count)
}

fn as_json(Outgoing { whole, chunks }: Outgoing) -> Response {
    let length = whole.map(|(_, length)| [(CONTENT_LENGTH, length)]);
    ([(CONTENT_TYPE, "application/json")], length, Body::from_stream(chunks)).into_response()
}

fn next_offset(offset: u64, count: u64, available: u64) -> Option<u64> {
    Some(offset.saturating_add(count)).filter(|next| *next < available)
}

impl PageRequest {
    pub fn new(mut params: Params) -> Result<Self> {
        let is_string = |name: &str, value: &str| match value {
            "string" | "number" => Ok(value == "string"),
            _ => Err(request::wrong_value(name, value, "string or number")),
        };
        let page = Self {
            offset: params.take("offset", request::count)?.unwrap_or(0),
            limit: params.limit(0, 100)?,
            quotes_numbers: params.take("numbers", is_string)? == Some(true),
        };
        params.finish()?;
        Ok(page)
    }

    /// `result_rows` is the count of a job's rows, of which `table` holds the first.
    pub async fn send(self, app: &Service, table: Pinned<Table>, result_rows: Option<u64>) -> Result<Response> {
        let Self {
            offset,
            limit,
            quotes_numbers,
        } = self;
        let columns = json!(ColumnInfo::list(&table.columns));
        let available = table.rows();
        let page = app
            .datasets
            .page(table, offset..offset.saturating_add(limit), move |rows, out| {
                write!(out, r#"{{"columns":{columns},"rows":"#)?;
                let count = write_array(rows, out, |row| {
                    Ok(if quotes_numbers { quote_numbers(&row) } else { row })
                })?;
                write!(out, r#","total":{}"#, result_rows.unwrap_or(available))?;
                if result_rows.is_some() {
                    write!(out, r#","available":{available}"#)?;
                }
                Ok(write!(
                    out,
                    r#","next":{}}}"#,
                    json!(next_offset(offset, count, available))
                )?)
            });
        page.await.map(as_json)
    }
}

pub async fn send_rejects(app: &Service, rejects: Pinned<Table>, offset: u64, limit: u64) -> Result<Response> {
    let available = rejects.rows();
    let as_object = |row: String| {
        serde_json::from_str::<RejectedRow>(&row)
            .and_then(|reject| serde_json::to_string(&reject))
            .map_err(Error::internal)
    };
    let page = app
        .datasets
        .page(rejects, offset..offset.saturating_add(limit), move |rows, out| {
            write!(out, r#"{{"items":"#)?;
            let count = write_array(rows, out, as_object)?;
            let cursor = next_offset(offset, count, available).map(|next| next.to_string());
            Ok(write!(out, r#","next":{}}}"#, json!(cursor))?)
        });
    page.await.map(as_json)
}
