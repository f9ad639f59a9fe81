//! `/v1/uploads`: tus 1.0.0, with creation, termination and expiration.

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Request};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use chrono::DateTime;

use super::answers::FileBytes;
use super::{App, body};
use crate::access::Caller;
use crate::catalog::UploadRow;
use crate::model::{Code, Result, request};

const VERSION: &str = "1.0.0";
const MEDIA_TYPE: &str = "application/offset+octet-stream";
/// The same, for generators that know only plain bytes.
const GENERATED_MEDIA_TYPE: &str = "application/octet-stream; tus=offset";
const MAX_METADATA_BYTES: usize = 4096;

/// A client that cannot send `PATCH` or `DELETE` names the method in a header.
pub fn override_method<B>(request: &mut Request<B>) {
    let is_of_tus = request.uri().path().split('/').take(3).eq(["", "v1", "uploads"]);
    let named = request.headers().get("x-http-method-override").filter(|_| is_of_tus);
    if let Some(method) = named.and_then(|name| Method::from_bytes(&name.as_bytes().to_ascii_uppercase()).ok()) {
        *request.method_mut() = method;
    }
}

/// Every request but `OPTIONS` names the protocol's version, and every answer does.
pub async fn check_version(request: Request, next: Next) -> Response {
    let is_named = request
        .headers()
        .get("tus-resumable")
        .is_some_and(|version| version == VERSION);
    let mut response = if is_named || request.method() == Method::OPTIONS {
        next.run(request).await
    } else {
        let error = Code::PreconditionFailed.because("This route speaks tus 1.0.0. Send Tus-Resumable: 1.0.0.");
        ([("tus-version", VERSION)], error).into_response()
    };
    response
        .headers_mut()
        .insert("tus-resumable", HeaderValue::from_static(VERSION));
    response
}

fn count(headers: &HeaderMap, name: &str) -> Result<u64> {
    request::count(
        name,
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default(),
    )
}

fn state(row: &UploadRow) -> [(&'static str, String); 2] {
    let expiry = DateTime::from_timestamp_millis(row.expires_at).unwrap_or_default();
    [
        ("upload-offset", row.received.to_string()),
        ("upload-expires", expiry.format("%a, %d %b %Y %H:%M:%S GMT").to_string()),
    ]
}

/// What the server supports of tus
#[utoipa::path(options, path = "/v1/uploads", tag = "uploads", responses((status = 204, description = "In the Tus- headers")))]
pub async fn describe_uploads(app: App) -> Response {
    let headers = [
        ("tus-version", VERSION),
        ("tus-extension", "creation,termination,expiration"),
    ];
    (
        StatusCode::NO_CONTENT,
        headers,
        [("tus-max-size", app.uploads.max_bytes().to_string())],
    )
        .into_response()
}

/// Start a resumable upload
#[utoipa::path(post, path = "/v1/uploads", tag = "uploads",
    params(("Tus-Resumable" = String, Header, example = "1.0.0"), ("Upload-Length" = u64, Header), ("Upload-Metadata" = Option<String>, Header, nullable = false)),
    responses((status = 201, description = "The upload", headers(("Location" = String)))))]
pub async fn create_upload(app: App, caller: Extension<Caller>, headers: HeaderMap) -> Result<Response> {
    let metadata = match headers.get("upload-metadata").map(HeaderValue::to_str) {
        None | Some(Ok("")) => None,
        Some(Ok(text)) if text.len() <= MAX_METADATA_BYTES => Some(text.into()),
        _ => return Err(Code::InvalidRequest.because("Upload-Metadata has at most 4,096 bytes of ASCII. Shorten it.")),
    };
    let row = app
        .uploads
        .create(&caller.workspace, count(&headers, "Upload-Length")?, metadata)
        .await?;
    Ok((
        StatusCode::CREATED,
        [(LOCATION, format!("/v1/uploads/{}", row.id))],
        state(&row),
    )
        .into_response())
}

/// How much of an upload has come
#[utoipa::path(head, path = "/v1/uploads/{id}", tag = "uploads", params(("id" = String, Path), ("Tus-Resumable" = String, Header, example = "1.0.0")),
    responses((status = 200, description = "In the headers", headers(("Upload-Offset" = u64), ("Upload-Length" = u64)))))]
pub async fn get_upload(app: App, caller: Extension<Caller>, Path(id): Path<String>) -> Result<Response> {
    let row = app.uploads.get(&caller.workspace, &id).await?;
    let length = [("upload-length", row.length.to_string())];
    let metadata = row.metadata.clone().map(|metadata| [("upload-metadata", metadata)]);
    Ok((state(&row), length, metadata, [(CACHE_CONTROL, "no-store")], ()).into_response())
}

/// Send more of an upload
///
/// tus's own media type, `application/offset+octet-stream`, is taken too.
#[utoipa::path(patch, path = "/v1/uploads/{id}", tag = "uploads",
    params(("id" = String, Path), ("Tus-Resumable" = String, Header, example = "1.0.0"), ("Upload-Offset" = u64, Header)),
    request_body(content = FileBytes, content_type = "application/octet-stream; tus=offset"),
    responses((status = 204, description = "Stored", headers(("Upload-Offset" = u64)))))]
pub async fn continue_upload(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    if headers
        .get(CONTENT_TYPE)
        .is_none_or(|media| media != MEDIA_TYPE && media != GENERATED_MEDIA_TYPE)
    {
        return Err(Code::UnsupportedMediaType.because(format!("Send the bytes with Content-Type: {MEDIA_TYPE}.")));
    }
    let offset = count(&headers, "Upload-Offset")?;
    let has_digest = headers.contains_key("content-digest");
    let row = app
        .uploads
        .append(&caller.workspace, &id, offset, body::chunks(body), has_digest)
        .await?;
    Ok((StatusCode::NO_CONTENT, state(&row)).into_response())
}

/// Remove an upload
#[utoipa::path(delete, path = "/v1/uploads/{id}", tag = "uploads", params(("id" = String, Path), ("Tus-Resumable" = String, Header, example = "1.0.0")),
    responses((status = 204, description = "Deleted")))]
pub async fn delete_upload(app: App, caller: Extension<Caller>, Path(id): Path<String>) -> Result<StatusCode> {
    app.uploads
        .delete(&caller.workspace, &id)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
