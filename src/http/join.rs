//! `POST /v1/join`: files in, the result out, and nothing kept.

use axum::Extension;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa::ToSchema;

use super::answers::{self, FileBytes};
use super::form::{FormPart, Parts};
use super::params::Params;
use super::{App, body};
use crate::access::Caller;
use crate::jobs::one_call::OneCall;
use crate::model::error::quoted;
use crate::model::spec::JoinKind;
use crate::model::{Code, Result, limits};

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
    /// A whole job body, in the place of `on` and `type`.
    #[schema(nullable = false)]
    spec: Option<String>,
    left: FileBytes,
    right: FileBytes,
}

/// Join files in one call
#[utoipa::path(post, path = "/v1/join", tag = "join", request_body(content = JoinForm, content_type = "multipart/form-data"),
    responses((status = 200, description = "The result", content((FileBytes = "application/octet-stream"), (FileBytes = "*/*")),
        headers(("Joind-Warnings" = String, description = "The codes of any warnings")))))]
pub async fn join_files(
    app: App,
    caller: Extension<Caller>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let mut call = OneCall::default();
    for (name, value) in &params.pairs {
        call.set(name, value)?;
    }
    let no_form = |_| Code::InvalidRequest.because("The body must be a multipart form, as curl -F sends.");
    let mut parts = Parts::new(&headers, body).map_err(no_form)?;
    let mut field_bytes = 0;
    while let Some(FormPart {
        name,
        has_file_name,
        chunks,
    }) = parts.next().await?
    {
        if has_file_name && !OneCall::is_field(&name) {
            app.jobs.add_file(&mut call, name, chunks).await?;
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
    app.jobs
        .join_files(&caller.workspace, call)
        .await
        .map(answers::streamed)
}
