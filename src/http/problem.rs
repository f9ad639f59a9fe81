//! Every error as a problem document.

use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::model::error::quoted;
use crate::model::{Code, Error};

pub const PROBLEM: &str = "application/problem+json";

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if matches!(self.code(), Code::Internal | Code::StorageDamaged) {
            tracing::error!(error = %self, "request failed");
        }
        let advice = match self.code() {
            Code::QueueFull | Code::Busy | Code::JobNotFinished | Code::Unavailable => Some([(RETRY_AFTER, "1")]),
            Code::Unauthorized => Some([(WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        let status = StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let cause = Extension(self.clone());
        (status, advice, cause, [(CONTENT_TYPE, PROBLEM)], axum::Json(self.0)).into_response()
    }
}

/// The error as it may be sent without a key. Any detail may name datasets, columns, values or places of the server,
/// so only those are kept whose codes never do. The log has the others.
pub fn for_strangers(error: Error) -> Error {
    let detail = match error.code() {
        Code::Unauthorized
        | Code::Forbidden
        | Code::JobNotFinished
        | Code::ResultExpired
        | Code::RangeNotSatisfiable => return error,
        Code::InvalidRequest => "The link does not take this parameter, value or body. Use it as it was given.",
        Code::NotFound => "What the link leads to is not there. Ask for a new link.",
        Code::PreconditionFailed => "The file does not have the etag that If-Match names. Leave that header out.",
        Code::Busy | Code::Unavailable => "The server cannot answer now. Try again shortly.",
        _ => "The cause is not shown without a key. The server's log has it, under this answer's X-Request-Id.",
    };
    withheld(&error, detail)
}

/// The error of running a view, as it may be sent to a key for views. Only what that key has sent is explained.
pub fn for_view_keys(error: Error) -> Error {
    let is_of_params = (error.0.pointer.as_deref()).is_some_and(|pointer| pointer.starts_with("/params"));
    match error.code() {
        Code::Forbidden => error,
        Code::InvalidRequest if is_of_params => error,
        _ => withheld(
            &error,
            "The cause is not shown to a key for views. The server's log has it, under this answer's X-Request-Id.",
        ),
    }
}

fn withheld(error: &Error, detail: &'static str) -> Error {
    tracing::info!(%error, "the cause of an error is withheld");
    let mut shown = error.code().because(detail);
    shown.0.status = error.0.status;
    shown
}

/// The answer as it may be sent without a key.
pub fn withhold_cause(mut response: Response) -> Response {
    match response.extensions_mut().remove::<Error>() {
        Some(error) => with_error(response, &for_strangers(error)),
        None => response,
    }
}

/// Keeps the answer's other headers, such as `Allow` and `Retry-After`.
fn with_error(response: Response, error: &Error) -> Response {
    let (mut parts, _) = response.into_parts();
    parts.status = StatusCode::from_u16(error.0.status).unwrap_or(parts.status);
    parts.headers.remove(CONTENT_LENGTH);
    parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static(PROBLEM));
    Response::from_parts(parts, Body::from(serde_json::to_vec(&error.0).unwrap_or_default()))
}

/// Gives the router's own errors the same form.
pub async fn explain(request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let uri = request.uri().clone();
    let response = next.run(request).await;
    if response.status().as_u16() < 400
        || response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|media| media == PROBLEM)
    {
        return response;
    }
    let path = quoted(uri.path());
    let error = match response.status() {
        StatusCode::NOT_FOUND => Code::NotFound.because(format!("There is nothing at {path}. /docs lists the routes.")),
        StatusCode::METHOD_NOT_ALLOWED => Code::MethodNotAllowed.because(format!(
            "{path} does not take {method}. The Allow header says what it takes."
        )),
        status if status.is_client_error() => {
            Code::InvalidRequest.because(format!("{path} cannot be read. Escape it as UTF-8."))
        }
        status => Error::internal(status),
    };
    with_error(response, &error)
}
