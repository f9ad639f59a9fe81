//! The forms of answer that several routes share.

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Service;
use super::params::Params;
use crate::access::Caller;
use crate::formats::write::json::quote_numbers;
use crate::jobs::Streamed;
use crate::model::dataset::Table;
use crate::model::job::ColumnInfo;
use crate::model::output::OutputSpec;
use crate::model::{Error, Result, Warning, names, request};

/// The bytes of a file.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct FileBytes(#[expect(dead_code, reason = "it only describes a body")] Vec<u8>);

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// The cursor of the next page, or null.
    pub next: Option<String>,
}

impl<T> List<T> {
    pub fn of(items: impl IntoIterator<Item = T>, next: Option<u64>) -> axum::Json<Self> {
        axum::Json(Self { items: items.into_iter().collect(), next: next.map(|next| next.to_string()) })
    }
}

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"columns": [{"name": "id", "type": "integer"}], "rows": [[1], [2]], "total": 2, "next": null}))]
pub struct RowPage {
    columns: Vec<ColumnInfo>,
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    rows: Vec<Box<RawValue>>,
    pub total: u64,
    /// For a job: how many of its rows can be paged through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available: Option<u64>,
    /// The offset of the next page, or null.
    next: Option<u64>,
}

pub struct PageRequest {
    offset: u64,
    limit: u64,
    quoted: bool,
}

impl PageRequest {
    pub fn new(mut params: Params) -> Result<Self> {
        let style = |name: &str, value: &str| {
            matches!(value, "string" | "number")
                .then(|| value == "string")
                .ok_or_else(|| request::wrong_value(name, value, "string or number"))
        };
        let page = Self {
            offset: params.take("offset", request::count)?.unwrap_or(0),
            limit: params.limit(0, 100)?,
            quoted: params.take("numbers", style)? == Some(true),
        };
        params.finish().map(|()| page)
    }

    /// A page of the first `available` rows of a table whose files are held.
    pub async fn of(self, app: &Service, table: &Table, available: u64) -> Result<RowPage> {
        let rows = app
            .datasets
            .page(table.clone(), self.offset, self.limit.min(available.saturating_sub(self.offset)))
            .await?;
        let next = Some(self.offset.saturating_add(rows.len() as u64)).filter(|next| *next < available);
        let rows = rows.into_iter().map(|row| {
            RawValue::from_string(if self.quoted { quote_numbers(&row) } else { row }).map_err(Error::internal)
        });
        Ok(RowPage {
            columns: ColumnInfo::list(&table.columns),
            rows: rows.collect::<Result<_>>()?,
            total: table.rows(),
            available: None,
            next,
        })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Link {
    /// A path on this server that needs no key.
    url: String,
    expires_at: DateTime<Utc>,
}

impl Link {
    pub fn to(app: &Service, caller: &Caller, path: &str, query: &[(String, String)]) -> axum::Json<Self> {
        let (token, expires_at) = app.access.sign(caller, path);
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .append_pair(super::guard::TOKEN, &token)
            .finish();
        axum::Json(Self { url: format!("{path}?{query}"), expires_at })
    }
}

/// `name` is made of ids, dataset names and extensions, none of which needs escaping.
pub fn attachment(name: &str, media_type: &str) -> [(axum::http::HeaderName, String); 2] {
    [(CONTENT_TYPE, media_type.into()), (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))]
}

/// A result that is sent as it is made. `earlier` are warnings from before it ran.
pub fn streamed(result: Streamed, stem: &str, output: &OutputSpec, earlier: &[Warning]) -> Response {
    let codes: indexmap::IndexSet<_> =
        earlier.iter().chain(&result.warnings).map(|warning| names::word(warning.code)).collect();
    let warnings = (!codes.is_empty()).then(|| [("joind-warnings", Vec::from_iter(codes).join(", "))]);
    let ((extension, media_type), length) =
        (output.download_type(), result.length.map(|length| [(CONTENT_LENGTH, length)]));
    (attachment(&format!("{stem}.{extension}"), media_type), warnings, length, Body::from_stream(result.bytes))
        .into_response()
}
