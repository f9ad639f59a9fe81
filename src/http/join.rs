//! `POST /v1/join`: files or a job in, the result out, and nothing kept.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa::ToSchema;

use super::answers::{self, FileBytes, JsonRows};
use super::form::{FormPart, Parts};
use super::params::Params;
use super::{App, body};
use crate::access::Caller;
use crate::datasets::Datasets;
use crate::jobs::one_call::OneCall;
use crate::model::error::quoted;
use crate::model::spec::{JobSpec, JoinKind};
use crate::model::{Code, Result, limits, names};

const MAX_FIELD_BYTES: usize = 2 * limits::REQUEST_BYTES;
/// What a field is counted as beside its text, so that countless empty ones are refused too.
const FIELD_FRAME_BYTES: usize = 100;

/// Each file part is an input, in order, and its name is its alias. `ALIAS.OPTION` sets a read option, before
/// that file, and `output.OPTION` an output option. Every field may be a query parameter instead.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes a body")]
pub struct JoinForm {
    /// `id`, `k1,k2` or `dept_id=id`.
    #[schema(nullable = false)]
    on: Option<String>,
    /// Keys to match by likeness, spelled as `on`.
    #[schema(nullable = false)]
    fuzzy: Option<String>,
    #[schema(nullable = false)]
    r#type: Option<JoinKind>,
    #[schema(nullable = false)]
    format: Option<crate::model::output::Format>,
    #[schema(nullable = false)]
    keep_order: Option<bool>,
    /// A whole job body, in the place of `on` and `type`. Beside `sql` it holds the other fields, such as `params`.
    #[schema(nullable = false)]
    spec: Option<String>,
    /// One SELECT, in the place of `on` and `type`. Its tables are the files, by their aliases, and datasets. Send it
    /// as text: a file with this name is a table.
    #[schema(nullable = false)]
    sql: Option<String>,
    #[schema(nullable = false)]
    left: Option<FileBytes>,
    #[schema(nullable = false)]
    right: Option<FileBytes>,
    /// Any number of further inputs, each with its file's stem as its alias.
    #[schema(nullable = false)]
    #[serde(rename = "files[]")]
    files: Option<Vec<FileBytes>>,
}

/// A generated client cannot choose the names of its parts. No alias can have this one.
const LISTED_FILE: &str = "files[]";

/// Join files in one call, or look rows up
///
/// A job body in JSON is answered in JSON, unless its `output` says otherwise.
#[utoipa::path(post, path = "/v1/join", tag = "join", request_body(content((JoinForm = "multipart/form-data"), (JobSpec = "application/json"))),
    params(("format" = Option<crate::model::output::Format>, Query, nullable = false, description = "The result's format")),
    responses((status = 200, description = "The result", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*")),
        headers(("Joind-Warnings" = String, description = "The codes of any warnings")))))]
pub async fn join_files(
    app: App,
    caller: Extension<Caller>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let parts = match Parts::new(&headers, body) {
        Ok(parts) => parts,
        Err(body) => {
            let body = body::text(body).await?;
            if !body.trim_ascii_start().starts_with(b"{") {
                let detail = "The body must be a multipart form, as curl -F sends, or a job in JSON.";
                return Err(Code::InvalidRequest.because(detail));
            }
            return app
                .jobs
                .lookups
                .join(&caller.workspace, &body, &params.pairs)
                .await
                .map(answers::streamed);
        }
    };
    let mut call = OneCall::default();
    for (name, value) in &params.pairs {
        call.set(name, value)?;
    }
    if let Err(error) = read_form(parts, &mut call, &app.datasets).await {
        // A fault of an earlier file goes first.
        call.finish_reading().await?;
        return Err(error);
    }
    call.join(&app.jobs.inline, &caller.workspace)
        .await
        .map(answers::streamed)
}

async fn read_form(mut parts: Parts, call: &mut OneCall, datasets: &Arc<Datasets>) -> Result<()> {
    let mut field_bytes = 0;
    while let Some(FormPart {
        name,
        file_name,
        chunks,
    }) = parts.next().await?
    {
        if let Some(file_name) = file_name.filter(|_| !OneCall::is_field(&name)) {
            let alias = if name == LISTED_FILE {
                names::of_file(&file_name)
            } else {
                name
            };
            call.add_file(datasets, alias, chunks).await?;
            continue;
        }
        let value = String::from_utf8(body::small(chunks).await?)
            .map_err(|_| Code::InvalidRequest.because(format!("The field {} is not UTF-8.", quoted(&name))))?;
        field_bytes += name.len() + value.len() + FIELD_FRAME_BYTES;
        if field_bytes > MAX_FIELD_BYTES {
            return Err(Code::TooLarge.because("The form's fields are larger than 2 MiB together. Send fewer."));
        }
        call.set(&name, &value)?;
    }
    Ok(())
}
