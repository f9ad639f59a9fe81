//! The request headers that make a call safe to repeat or to race.

use axum::extract::Request;
use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use utoipa::IntoParams;

use crate::model::precondition::{Precondition, lists};
use crate::model::{Code, Result};

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes headers")]
pub struct Conditions {
    /// The write happens only if the dataset or view has this etag.
    #[param(nullable = false, rename = "If-Match")]
    if_match: Option<String>,
    /// With *, the write happens only if there is no such dataset or view.
    #[param(nullable = false, rename = "If-None-Match")]
    if_none_match: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes a header")]
pub struct Repeatable {
    /// For 7 days, the same key and request give the first answer again.
    #[param(nullable = false, min_length = 1, max_length = 255, rename = "Idempotency-Key")]
    idempotency_key: Option<String>,
}

pub fn precondition(headers: &HeaderMap) -> Precondition {
    let tags = |name: HeaderName| {
        let lines: Vec<_> = headers
            .get_all(name)
            .iter()
            .map(|line| String::from_utf8_lossy(line.as_bytes()))
            .collect();
        (!lines.is_empty()).then(|| lines.join(","))
    };
    Precondition {
        if_match: tags(IF_MATCH),
        if_none_match: tags(IF_NONE_MATCH),
    }
}

pub fn etag(etag: &str) -> [(HeaderName, String); 1] {
    [(ETAG, format!("\"{etag}\""))]
}

/// Holds the answer of a read against `If-Match`. Only the answer knows which version it was made of.
pub async fn check_if_match(request: Request, next: Next) -> Result<Response> {
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let asked = precondition(request.headers()).if_match.filter(|_| reads);
    let response = next.run(request).await;
    // By RFC 9110, section 13.2, it goes before `If-None-Match` and `Range`, and after any other failure.
    let status = response.status();
    let applies = status.is_success() || matches!(status, StatusCode::NOT_MODIFIED | StatusCode::RANGE_NOT_SATISFIABLE);
    let Some(tags) = asked.filter(|_| applies) else {
        return Ok(response);
    };
    let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok());
    let detail = match etag {
        _ if lists(&tags, etag.unwrap_or("*").trim_matches('"')) => None,
        Some(etag) => Some(format!(
            "The etag is now {etag}, which If-Match does not name. Read again from the start, with that etag."
        )),
        None => Some("This answer has no etag, so If-Match cannot hold. Leave it out.".to_owned()),
    };
    detail.map_or(Ok(response), |detail| Err(Code::PreconditionFailed.because(detail)))
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    match headers.get("idempotency-key").map(|key| key.to_str()) {
        None => Ok(None),
        Some(Ok(key)) if (1..=255).contains(&key.len()) => Ok(Some(key.into())),
        Some(_) => Err(Code::InvalidRequest.because("Give an Idempotency-Key of 1 to 255 ASCII characters.")),
    }
}
