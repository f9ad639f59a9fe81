//! The request headers that make a write safe to repeat or to race.

use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName};
use utoipa::IntoParams;

use crate::model::precondition::Precondition;
use crate::model::{Code, Result};

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes headers")]
pub struct Conditions {
    /// The write happens only if the dataset has this etag.
    #[param(nullable = false, rename = "If-Match")]
    if_match: Option<String>,
    /// With *, the write happens only if there is no such dataset.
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

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    match headers.get("idempotency-key").map(|key| key.to_str()) {
        None => Ok(None),
        Some(Ok(key)) if (1..=255).contains(&key.len()) => Ok(Some(key.into())),
        Some(_) => Err(Code::InvalidRequest.because("Give an Idempotency-Key of 1 to 255 ASCII characters.")),
    }
}
