//! The forms of answer that several routes share.

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::jobs::Streamed;
use crate::model::names;

/// The header with the codes of a result's warnings.
pub const WARNINGS: &str = "joind-warnings";

/// The bytes of a file.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct FileBytes(#[expect(dead_code, reason = "it only describes a body")] Vec<u8>);

/// A file in the format `json`: an object for each row.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Vec<Object>)]
pub struct JsonRows(#[expect(dead_code, reason = "it only describes a body")] Vec<serde_json::Value>);

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// The cursor of the next page, or null.
    pub next: Option<String>,
}

impl<T> List<T> {
    pub fn of(items: impl IntoIterator<Item = T>, next: Option<u64>) -> axum::Json<Self> {
        axum::Json(Self {
            items: items.into_iter().collect(),
            next: next.map(|next| next.to_string()),
        })
    }
}

/// `name` is made of ids, dataset names and extensions, none of which needs escaping.
pub fn attachment(name: &str, media_type: &str) -> [(axum::http::HeaderName, String); 2] {
    [
        (CONTENT_TYPE, media_type.into()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ]
}

/// A result that is sent as it is made.
pub fn streamed(
    Streamed {
        stem,
        output,
        warnings,
        length,
        chunks,
    }: Streamed,
) -> Response {
    let codes: indexmap::IndexSet<_> = warnings.iter().map(|warning| names::word(warning.code)).collect();
    let warnings = (!codes.is_empty()).then(|| [(WARNINGS, Vec::from_iter(codes).join(", "))]);
    let (extension, media_type) = output.download_type();
    let length = length.map(|length| [(CONTENT_LENGTH, length)]);
    (
        attachment(&format!("{stem}.{extension}"), media_type),
        warnings,
        length,
        Body::from_stream(chunks),
    )
        .into_response()
}

/// The same, under the name that the client has asked for, if any.
pub fn streamed_as(file: Streamed, stem: Option<String>) -> Response {
    streamed(Streamed {
        stem: stem.unwrap_or(file.stem),
        ..file
    })
}
